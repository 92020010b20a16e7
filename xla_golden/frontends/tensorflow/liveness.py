"""The parts of a program that its results depend on: in its HLO module, and in its graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.protos import proto
from xla_golden.protos.lowered import Lowered

#: A computation, one of its instructions, and a path into that one's tuple; empty for all of it.
_Need = tuple[int, int, tuple[int, ...]]
#: Their results are known while lowering, and so is whatever is computed from those alone.
_READ_ONLY_SHAPES = frozenset(
    "OnesLike Rank Shape ShapeN Size TensorArraySizeV3 TensorListElementShape TensorListLength "
    "VarIsInitializedOp VariableShape ZerosLike".split()
)


def live_instructions(module: proto.Module) -> list[proto.Instruction]:
    """Those that a result depends on, followed element by element through calls and loops."""
    walk = _Walk(module)
    seen: set[_Need] = set()
    pending = [walk.root(module.entry_computation_id, ())]
    while pending:
        if (need := pending.pop()) not in seen:
            seen.add(need)
            pending.extend(walk.causes(need))
    return [walk.instructions[key] for key in sorted({need[:2] for need in seen})]


class _Walk:
    def __init__(self, module: proto.Module) -> None:
        self.instructions = {
            (c.id, each.id): each for c in module.computations for each in c.instructions
        }
        self._roots = {c.id: c.root_id for c in module.computations}
        # By computation: what its live callers pass to it, and which parts of that it reads.
        self._passed: dict[int, set[tuple[int, tuple[int, ...]]]] = defaultdict(set)
        self._read: dict[int, set[tuple[int, tuple[int, ...]]]] = defaultdict(set)

    def root(self, computation: int, path: tuple[int, ...]) -> _Need:
        return computation, self._roots[computation], path

    def causes(self, need: _Need) -> Iterator[_Need]:
        here, number, path = need
        each = self.instructions[here, number]
        operands, called = tuple(each.operand_ids), each.called_computation_ids
        match each.opcode:
            case "tuple" if path:
                yield here, operands[path[0]], path[1:]
            case "get-tuple-element":
                yield here, operands[0], (each.tuple_index, *path)
            case "parameter":
                self._read[here].add((each.parameter_number, path))
                for caller, arguments in self._passed[here]:
                    yield caller, arguments[each.parameter_number], path
            case "call":
                yield from self._enter(called[0], path, here, operands)
            case "conditional":
                yield here, operands[0], ()
                for branch, operand in zip(called, operands[1:], strict=True):
                    yield from self._enter(branch, path, here, (operand,))
            case "while":
                # The body and the condition read the loop's own value from the trip before.
                yield here, operands[0], path
                yield from self._enter(called[0], path, here, (number,))
                yield from self._enter(called[1], (), here, (number,))
            case _:
                yield from ((here, operand, ()) for operand in operands)
                yield from (self.root(computation, ()) for computation in called)

    def _enter(
        self, callee: int, path: tuple[int, ...], caller: int, arguments: tuple[int, ...]
    ) -> Iterator[_Need]:
        self._passed[callee].add((caller, arguments))
        yield self.root(callee, path)
        for position, part in self._read[callee]:
            yield caller, arguments[position], part


def live_ops(trace: Trace, lowered: Lowered) -> set[str]:
    """The types of the outermost graph's ops between a parameter of the module and a result.

    A call, a loop or a conditional is one op here.
    """
    graph = trace.function.graph
    slots = dict(zip([*trace.input_names, *trace.capture_names], graph.inputs, strict=True))
    updated = {slots[name].op for name in lowered.aliases.values()}
    varying, fed, writes = {slots[name].op for name in lowered.parameters}, set(), []
    for op in graph.get_operations():  # operands come first
        sources = {tensor.op for tensor in op.inputs}
        if sources & varying:
            fed.add(op)
            if op.type not in _READ_ONLY_SHAPES:
                varying.add(op)
        if sources & updated and not op.outputs:
            writes.append(op)
    # The function wraps each result in an Identity of its own.
    results = [tensor.op.inputs[0].op for tensor in graph.outputs if tensor.op.inputs]
    return {op.type for op in _ancestors([*results, *writes]) & fed}


def _ancestors(pending: list[Any]) -> set[Any]:
    found = set()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            if op.type not in _READ_ONLY_SHAPES:  # the values behind a shape are not used
                pending.extend(tensor.op for tensor in op.inputs)
    return found
