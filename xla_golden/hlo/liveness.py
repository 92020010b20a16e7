"""Finds the temporary arrays that are live when most memory is in use, in a scheduled module.

It follows the order of the instructions. XLA also reuses buffers in place, and pads them, so the
sum is near that of XLA's own assignment, and not the same.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from xla_golden.hlo.counting import bytes_of
from xla_golden.hlo.module import Computation, Instruction, Module
from xla_golden.hlo.syntax import elements

#: Their results are their operands' buffers.
_PASSING_ON = frozenset(("add-dependency", "bitcast", "opt-barrier", "tuple", "while"))
_CALLS = frozenset(("call", "conditional", "while"))
#: Ops that only bring a value into its place, and so do not say what it is.
_PLACING = re.compile(
    r"(^|/)(broadcast_in_dim|convert_element_type|dynamic_update_slice|reshape|squeeze|transpose"
    r"|sharding_constraint|while|body|closed_call|)$"
)
_MOST_STEPS_BACK = 12


@dataclass(eq=False)
class Buffer:
    shape: str
    #: The op that computed its values.
    maker: Instruction


def at_peak(module: Module) -> list[Buffer]:
    peaks: dict[str, list[Buffer]] = {}
    wanted = {module.entry}
    for name, computation in reversed(list(module.computations.items())):
        calls = (e for e in computation.instructions.values() if e.opcode in _CALLS)
        wanted.update(n for each in calls for n in each.callees() if name in wanted)
    for name in (name for name in module.computations if name in wanted):  # callees first
        peaks[name] = _peak_of(module, module.computations[name], peaks)
    return peaks[module.entry]


def _peak_of(
    module: Module, computation: Computation, peaks: dict[str, list[Buffer]]
) -> list[Buffer]:
    """Parameters and results are the caller's, so they are left out."""
    held: dict[str, list[Buffer | None]] = {}
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    steps = list(computation.instructions.values())
    for time, each in enumerate(steps):
        given = [buffer for name in each.inputs() for buffer in held[name]]
        held[each.name] = _buffers(module, computation, each, given)
        for buffer in filter(None, (*given, *held[each.name])):
            first.setdefault(buffer, time)
            last[buffer] = time
    for result in filter(None, held[computation.root]):
        first.pop(result, None)
    changes = [0] * (len(steps) + 1)
    for buffer, time in first.items():
        changes[time] += bytes_of(buffer.shape)
        changes[last[buffer] + 1] -= bytes_of(buffer.shape)
    live, best = 0, (-1, 0, list[Buffer]())
    for time, each in enumerate(steps):
        live += changes[time]
        inside = max(
            (peaks[n] for n in each.callees() if each.opcode in _CALLS), key=_sum, default=[]
        )
        if live + _sum(inside) > best[0]:
            best = live + _sum(inside), time, inside
    return [*best[2], *(each for each, time in first.items() if time <= best[1] <= last[each])]


def _buffers(
    module: Module, computation: Computation, each: Instruction, given: list[Buffer | None]
) -> list[Buffer | None]:
    """Returns one for each array in the instruction's result. None stands for the caller's."""
    arrays = _arrays(each.shape)
    if each.opcode in ("parameter", "constant"):
        return [None] * len(arrays)
    if each.opcode == "get-tuple-element":
        before = elements(computation.instructions[each.inputs()[0]].shape)[
            : int(each.attribute("index") or 0)
        ]
        start = sum(len(_arrays(shape)) for shape in before)
        return given[start : start + len(arrays)]
    if each.opcode == "while":
        _name_after_writers(module, each, given)
    if each.opcode in _PASSING_ON:
        return given[: len(arrays)]
    if _root(module, each).opcode == "dynamic-update-slice":
        shapes = (computation.instructions[name].shape for name in each.inputs())
        leaves = [array for shape in shapes for array in _arrays(shape)]
        if same := [
            b for b, e in zip(given, leaves, strict=False) if bytes_of(e) == bytes_of(each.shape)
        ]:
            return same[:1]
    maker = _maker(module, computation, each)
    return [Buffer(shape, maker) for shape in arrays]


def _name_after_writers(module: Module, loop: Instruction, given: Sequence[Buffer | None]) -> None:
    """An array that a loop fills starts as zeros, which say nothing of it."""
    body = module.computations[dict(loop.calls)["body"][0]]
    results = body.instructions[body.root]
    if results.opcode == "tuple" and len(results.operands) == len(given):
        for buffer, name in zip(given, results.inputs(), strict=True):
            if buffer and (writer := body.instructions[name]).opcode != "get-tuple-element":
                maker = _maker(module, body, writer)
                buffer.maker = loop if _PLACING.search(maker.origin) else maker


def _maker(module: Module, computation: Computation, start: Instruction) -> Instruction:
    each, callers = start, list[tuple[Computation, Instruction]]()
    for _ in range(_MOST_STEPS_BACK):
        if each.opcode == "fusion":
            callers.append((computation, each))
            computation = module.computations[each.callees()[0]]
            each = computation.instructions[computation.root]
        elif each.opcode == "parameter" and callers:
            computation, fusion = callers.pop()
            each = computation.instructions[fusion.inputs()[int(each.literal)]]
        elif not each.operands or each.opcode == "get-tuple-element":
            break
        elif _PLACING.search(each.origin):
            each = computation.instructions[each.inputs()[each.opcode == "dynamic-update-slice"]]
        else:
            return each
    return start


def _root(module: Module, each: Instruction) -> Instruction:
    if each.opcode != "fusion":
        return each
    body = module.computations[each.callees()[0]]
    root = body.instructions[body.root]
    while root.opcode in ("bitcast", "convert"):
        root = body.instructions[root.inputs()[0]]
    return root


def _arrays(shape: str) -> list[str]:
    return [a for each in elements(shape) for a in _arrays(each)] if shape[0] == "(" else [shape]


def _sum(buffers: Sequence[Buffer]) -> int:
    return sum(bytes_of(each.shape) for each in buffers)
