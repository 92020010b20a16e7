"""Makes the exceptions of a program's callbacks into further results of its module.

HLO has no exceptions. So a number goes along through every call, branch and loop: 0, or the place
of the first exception in a list, counted from 1.
"""

import itertools
from collections.abc import Sequence

from xla_golden.errors import NoReferenceError
from xla_golden.protos import proto
from xla_golden.protos.proto import Editor, Instruction

#: The custom call that raises. Its operand is that number, as a float32.
RAISE_TARGET = "xla_golden.raise"


def with_exceptions_as_results(serialized: bytes, count: int) -> bytes:
    """Gives the module one more result for each of `count` exceptions: whether it was raised."""
    module = proto.load(serialized)
    was_bare = proto.type_name(module.host_program_shape.result) != "TUPLE"
    threader, ids = _Threader(proto.load(serialized), count), itertools.count(1)
    for computation in module.computations:
        Editor(computation, ids).rebuild(threader.visit, threader.root)
        root = next(each for each in computation.instructions if each.id == computation.root_id)
        computation.program_shape.result.CopyFrom(root.shape)
        for number, parameter in enumerate(proto.parameters(computation)):
            computation.program_shape.parameters[number].CopyFrom(parameter.shape)
    module.host_program_shape.result.CopyFrom(proto.entry(module).program_shape.result)
    for alias in module.input_output_alias.entries if was_bare else ():
        alias.output_shape_index.append(0)
    proto.renumber(module)
    return proto.dump(module)


class _Threader:
    def __init__(self, module: proto.Module, count: int) -> None:
        self._count, self._entry = count, module.entry_computation_id
        #: The computations that pass the number on, each with an instruction that calls it.
        self._callers: dict[int, Instruction] = {}
        #: By computation, the number so far.
        self._numbers: dict[int, Instruction] = {}
        raising: set[int] = set()
        for computation in module.computations:  # callees come first
            for each in computation.instructions:
                if calls := raising.intersection(each.called_computation_ids):
                    self._callers |= dict.fromkeys(each.called_computation_ids, each)
                    if each.opcode == "while" and each.called_computation_ids[1] in calls:
                        raise NoReferenceError("a callback raises in the condition of a loop")
                if calls or each.custom_call_target == RAISE_TARGET:
                    raising.add(computation.id)

    def visit(self, editor: Editor, each: Instruction) -> Instruction | None:
        operands, caller = editor.operands(each), self._callers.get(editor.original.id)
        if each.custom_call_target == RAISE_TARGET:
            self._note(editor, operands[0])
            return operands[0]
        is_loop_state = each.opcode == "parameter" and caller and caller.opcode == "while"
        if not is_loop_state and self._callers.keys().isdisjoint(each.called_computation_ids):
            return None
        if each.opcode == "while":
            operands = [editor.tuple([*operands, self._number(editor)])]
        both = editor.copy(each, operands)
        both.ClearField("sharding")
        both.shape.CopyFrom(proto.tuple_shape([each.shape, editor.constant(0).shape]))
        value, number = editor.elements(both)
        self._note(editor, number)
        return value

    def root(self, editor: Editor) -> Instruction:
        here, value = editor.original.id, editor.replacement(editor.original.root_id)
        if here == self._entry:
            results = editor.elements(value) if proto.type_name(value.shape) == "TUPLE" else [value]
            return editor.tuple([*results, *self._equals(editor, range(1, self._count + 1))])
        if (caller := self._callers.get(here)) is None:
            return value
        if caller.opcode == "while" and here == caller.called_computation_ids[1]:  # its condition
            return editor.add("and", value.shape, [value, *self._equals(editor, [0])])
        return editor.tuple([value, self._number(editor)])

    def _number(self, editor: Editor) -> Instruction:
        return self._numbers.get(editor.original.id) or editor.constant(0)

    def _note(self, editor: Editor, number: Instruction) -> None:
        """Keeps an earlier exception, since the program would have stopped there."""
        choices = [*self._equals(editor, [0]), number, self._number(editor)]
        self._numbers[editor.original.id] = editor.add("select", number.shape, choices)

    def _equals(self, editor: Editor, wanted: Sequence[int]) -> list[Instruction]:
        shape = {"element_type": proto.element_type("PRED"), "layout": {}}
        pairs = ([self._number(editor), editor.constant(each)] for each in wanted)
        return [editor.add("compare", shape, pair, comparison_direction="EQ") for pair in pairs]
