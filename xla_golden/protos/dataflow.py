"""Which values depend on instructions of some kind, followed through tuples, calls and loops."""

import re
from collections.abc import Callable, Sequence

from xla_golden.protos import proto

#: A flag for a whole value, or one for each element of a tuple.
Taint = bool | tuple["Taint", ...]
Source = Callable[[proto.Instruction, Sequence[proto.Instruction]], bool]

#: Opcodes that pass elements on without computing with them.
MOVES = frozenset(
    "broadcast call concatenate conditional constant copy dynamic-reshape dynamic-slice "
    "dynamic-update-slice gather get-tuple-element opt-barrier pad parameter reshape reverse "
    "select set-dimension-size slice transpose tuple while".split()
)
_KEEP_THE_SIGN_OF_ZERO = MOVES | {"abs", "ceil", "convert", "divide", "floor", "multiply", "negate"}
_RANDOM_OP = re.compile(r"Stateless(?!If|While|Case)|Stateful(?!Partitioned)|Rng")


def dependent_results(
    module: proto.Module, is_source: Source, is_barrier: Source = lambda *_: False
) -> list[bool]:
    """For each result, whether a source can reach it without passing a barrier."""
    computations = {computation.id: computation for computation in module.computations}
    memo: dict[tuple[int, tuple[Taint, ...]], Taint] = {}

    def call(number: int, *arguments: Taint) -> Taint:
        if (number, arguments) not in memo:
            taints: dict[int, Taint] = {}
            by_id = {each.id: each for each in computations[number].instructions}
            for each in by_id.values():
                if each.opcode == "parameter":
                    taints[each.id] = bool(arguments) and arguments[each.parameter_number]
                elif is_barrier(each, operands := [by_id[i] for i in each.operand_ids]):
                    taints[each.id] = False
                else:
                    source = is_source(each, operands)
                    plumbing = each.opcode in ("tuple", "get-tuple-element", "call", "while")
                    passed = flow(each, [taints[i] for i in each.operand_ids])
                    taints[each.id] = (source and not plumbing) or passed
            memo[number, arguments] = taints[computations[number].root_id]
        return memo[number, arguments]

    def flow(instruction: proto.Instruction, operands: list[Taint]) -> Taint:
        called = instruction.called_computation_ids
        match instruction.opcode:
            case "tuple":
                return tuple(operands)
            case "get-tuple-element":
                return _element(operands[0], instruction.tuple_index)
            case "call":
                return call(called[0], *operands)
            case "conditional":
                merged: Taint = _any(operands[0])
                for branch, operand in zip(called, operands[1:], strict=True):
                    merged = _merge(merged, call(branch, operand))
                return merged
            case "while":
                state = operands[0]
                while (after := _merge(state, call(called[0], state))) != state:
                    state = after
                return _merge(state, _any(call(called[1], state)))
        return _any((*operands, *(call(number) for number in called)))

    root = call(module.entry_computation_id)
    return [_any(_element(root, i)) for i in range(len(proto.result_shapes(module)))]


def computed_with(computation: proto.Computation) -> set[int]:
    """The instructions whose values are computed with, and not only passed on to a result."""
    found: set[int] = set()
    for each in reversed(computation.instructions):
        if each.opcode not in MOVES or each.called_computation_ids or each.id in found:
            found.update(each.operand_ids)
    return found


def random_results(module: proto.Module) -> list[bool]:
    """The results that depend on a random op, whose stream differs between eager and XLA."""
    return dependent_results(
        module,
        lambda each, _: (
            each.opcode == "rng-bit-generator" or bool(_RANDOM_OP.match(each.metadata.op_type))
        ),
    )


def signed_zero_results(module: proto.Module) -> list[bool]:
    """The real results in which no legitimate rewrite can change the sign of a zero.

    `x + 0` may become `x`, `max(0, -0)` may be either, and `mask * x` may become a select.
    """

    def blurs(each: proto.Instruction, operands: Sequence[proto.Instruction]) -> bool:
        if each.opcode == "convert" and proto.type_name(operands[0].shape) == "PRED":
            return True
        name = proto.type_name(each.shape)
        computes = proto.is_inexact(each.shape) or name == "TUPLE"
        return name.startswith("C") or (computes and each.opcode not in _KEEP_THE_SIGN_OF_ZERO)

    return [not blurred for blurred in dependent_results(module, blurs)]


def _any(taint: Taint) -> bool:
    return any(map(_any, taint)) if isinstance(taint, tuple) else taint


def _element(taint: Taint, index: int) -> Taint:
    return taint[index] if isinstance(taint, tuple) else taint


def _merge(a: Taint, b: Taint) -> Taint:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return tuple(map(_merge, a, b))
    return True if a is True or b is True else a or b
