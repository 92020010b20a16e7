"""Follows a value in a module back to where it came from, through tuples, calls and fusions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xla_golden.protos import array_literals, proto
from xla_golden.protos.proto import Instruction

#: Their result has the elements of their one operand, perhaps repeated or in another order.
REARRANGING = frozenset("bitcast broadcast convert copy reshape reverse slice transpose".split())


class Value(NamedTuple):
    """An instruction's result, or a part of it."""

    instruction: int
    #: Its place in the instruction's nested tuples.
    path: tuple[int, ...] = ()
    #: The calls through which it was reached, innermost last. If none, any caller may be meant.
    calls: tuple[int, ...] = ()


class Flow:
    def __init__(self, module: proto.Module) -> None:
        self.computations = {each.id: each for each in module.computations}
        self.instructions = {each.id: each for each in proto.instructions(module)}
        self._homes = {e.id: c.id for c in module.computations for e in c.instructions}
        self._entry = module.entry_computation_id
        self._callers = defaultdict(list)
        for each in self.instructions.values():
            for number in each.called_computation_ids:
                self._callers[number].append(each)

    def instruction(self, value: Value) -> Instruction:
        return self.instructions[value.instruction]

    def shape(self, value: Value) -> proto.Shape:
        shape = self.instruction(value).shape
        for index in value.path:
            shape = shape.tuple_shapes[index]
        return shape

    def operands(self, value: Value) -> list[Value]:
        return [Value(number, (), value.calls) for number in self.instruction(value).operand_ids]

    def root(self, computation: int) -> Instruction:
        return self.instructions[self.computations[computation].root_id]

    def entry_parameter(self, value: Value) -> int | None:
        each = self.instruction(value)
        is_one = each.opcode == "parameter" and self._homes[each.id] == self._entry
        return each.parameter_number if is_one else None

    def sources(self, value: Value) -> list[Value]:
        """Returns what a tuple, call, branch or loop passes on as this value; else nothing.

        A loop's state is taken to be what it starts with.
        """
        each, operands = self.instruction(value), self.operands(value)
        called, path = each.called_computation_ids, value.path
        match each.opcode:
            case "tuple" if path:
                return [operands[path[0]]._replace(path=path[1:])]
            case "get-tuple-element":
                return [operands[0]._replace(path=(each.tuple_index, *path))]
            case "while" | "opt-barrier" | "copy" | "domain" | "add-dependency":
                return [operands[0]._replace(path=path)]
            case "call" | "fusion" | "conditional" | "map":
                return [Value(self.root(n).id, path, (*value.calls, each.id)) for n in called]
            case "parameter":
                return list(self._arguments(value))
        return []

    def origin(self, value: Value) -> Value:
        """Goes back while the value is only passed on or rearranged. It stops at a loop's state."""
        while True:
            each = self.instruction(value)
            in_loop = each.opcode == "while" or (
                each.opcode == "parameter"
                and any(e.opcode == "while" for e in self._callers[self._homes[each.id]])
            )
            earlier = self.sources(value)
            if not earlier and each.opcode in REARRANGING:
                earlier = self.operands(value)
            if in_loop or len(earlier) != 1:
                return value
            value = earlier[0]

    def constant(self, value: Value) -> float | None:
        """Returns the one finite real number that all the value's elements are, if there is one."""
        each = self.instruction(self.origin(value))
        if each.opcode != "constant" or not proto.type_name(each.shape).startswith(_PLAIN_TYPES):
            return None
        values = array_literals.read(each.literal).astype(np.float64)
        same = values.size and np.isfinite(values.flat[0]) and (values == values.flat[0]).all()
        return float(values.flat[0]) if same else None

    def _arguments(self, value: Value) -> Iterator[Value]:
        each, home = self.instruction(value), self._homes[value.instruction]
        for caller in [self.instructions[value.calls[-1]]] if value.calls else self._callers[home]:
            if caller.opcode in ("call", "fusion", "while", "map"):
                position = each.parameter_number
            elif caller.opcode == "conditional":
                position = 1 + list(caller.called_computation_ids).index(home)
            else:
                continue
            yield Value(caller.operand_ids[position], value.path, value.calls[:-1])


_PLAIN_TYPES = ("BF16", "F16", "F32", "F64", "S8", "S16", "S32", "S64", "U8", "U16", "U32", "U64")
