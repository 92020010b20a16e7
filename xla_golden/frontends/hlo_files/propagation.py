"""Carries the needs of a module's ops back to its parameters.

It is a guess, and proves nothing: `record` reports an output that turns out all NaN or constant.
"""

import heapq
import itertools
import math
from collections import defaultdict
from dataclasses import replace

from xla_golden.frontends.hlo_files.flow import REARRANGING, Flow, Value
from xla_golden.frontends.hlo_files.needs import (
    Distinct,
    Need,
    Needs,
    Rows,
    Summed,
    Within,
    needs_of,
)
from xla_golden.protos import proto

#: Further back than so many arithmetic ops, a guess does more harm than good.
_MOST_OPS = 8
#: For the ops whose elements are, or lie between, those of some operands: which operands.
_PASSING = {
    **dict.fromkeys(REARRANGING, slice(1)),
    **dict.fromkeys("dynamic-slice gather floor ceil reduce-precision real".split(), slice(1)),
    **dict.fromkeys("round-nearest-afz round-nearest-even set-dimension-size".split(), slice(1)),
    **dict.fromkeys("all-gather all-reduce all-to-all reduce-scatter".split(), slice(1)),
    "concatenate": slice(None),
    "pad": slice(2),
    "dynamic-update-slice": slice(2),
    "select": slice(1, 3),
    "clamp": slice(1, 2),
}


def parameter_needs(module: proto.Module) -> dict[int, list[Need]]:
    """Returns each parameter's needs by its number, those of the nearest ops first."""
    flow, order = Flow(module), itertools.count()
    pending = [
        (0, next(order), value, need)
        for each in flow.instructions.values()
        for value, need in needs_of(flow, each)
    ]
    found, seen = defaultdict(list), set()
    while pending:
        distance, _, value, need = heapq.heappop(pending)
        if (value, need) in seen or distance > _MOST_OPS:
            continue
        seen.add((value, need))
        if (number := flow.entry_parameter(value)) is not None:
            found[number].append(need)
        passed = [(0, *each) for each in _passed_on(flow, value, need)]
        if not passed and isinstance(need, Within) and _is_real_number(flow.shape(value)):
            passed = [(1, *each) for each in _solved(flow, value, need)]
        for further, source, its_need in passed:
            heapq.heappush(pending, (distance + further, next(order), source, its_need))
    return found


def _is_real_number(shape: proto.Shape) -> bool:
    return not proto.type_name(shape).startswith(("C", "PRED", "T"))


def _passed_on(flow: Flow, value: Value, need: Need) -> Needs:
    """Through the ops that compute nothing."""
    if sources := flow.sources(value):
        yield from ((source, need) for source in sources)
        return
    each, operands = flow.instruction(value), flow.operands(value)
    sizes = list(each.shape.dimensions)
    if isinstance(need, Rows) and each.opcode not in _PASSING:
        yield value, Within(0, min(need.highs))
    if isinstance(need, Within) and each.opcode == "clamp" and _is_met_by(flow, operands[0], need):
        return
    column = 0
    for operand in operands[_PASSING.get(each.opcode, slice(0))]:
        own = list(flow.shape(operand).dimensions)
        if isinstance(need, Within | Distinct) or (
            isinstance(need, Summed) and each.opcode != "broadcast"
        ):
            yield operand, need
        elif not isinstance(need, Rows):
            yield from [(operand, need)] if own == sizes else []
        elif len(need.highs) > 1 and each.opcode == "concatenate" and own[:-1] == sizes[:-1]:
            columns = slice(column, column := column + own[-1])
            yield operand, replace(need, highs=need.highs[columns], strides=need.strides[columns])
        elif math.prod(own) == math.prod(sizes) and (
            len(need.highs) == 1 or own[-1:] == sizes[-1:]
        ):
            yield operand, need
        else:
            yield operand, Within(0, min(need.highs))


def _is_met_by(flow: Flow, floor: Value, need: Within) -> bool:
    """Whether a constant lower bound is enough, as in `log(max(x, 1e-7))`."""
    constant = flow.constant(floor)
    return need.high == math.inf and constant is not None and constant >= need.low


def _solved(flow: Flow, value: Value, need: Within) -> Needs:
    """Through arithmetic: `log(2 - x)` needs an `x` below 2."""
    each, operands = flow.instruction(value), flow.operands(value)
    low, high = need.low, need.high
    positive = low >= 0 and high == math.inf

    def within(a: float, b: float) -> Within:
        return replace(need, low=min(a, b), high=max(a, b))

    constants = [flow.constant(operand) for operand in operands[:2]]
    match each.opcode, *constants:
        case "negate", _:
            yield operands[0], within(-low, -high)
        case ("add", None, float(c)) | ("add", float(c), None):
            yield operands[constants.index(None)], within(low - c, high - c)
        case "subtract", None, float(c):
            yield operands[0], within(low + c, high + c)
        case "subtract", float(c), None:
            yield operands[1], within(c - low, c - high)
        case ("multiply", None, float(c)) | ("multiply", float(c), None) if c:
            yield operands[constants.index(None)], within(low / c, high / c)
        case "divide", None, float(c) if c:
            yield operands[0], within(low * c, high * c)
        case "add", None, None:
            yield from ((operand, within(low / 2, high / 2)) for operand in operands)
        case "multiply", None, None if len({_unscaled(flow, each) for each in operands}) == 1:
            if 0 < high < math.inf:  # a square
                yield from ((operand, within(-(high**0.5), high**0.5)) for operand in operands)
        case "multiply", None, None if high > 0:
            yield from ((operand, within(max(low, 0) ** 0.5, high**0.5)) for operand in operands)
        case "maximum", _, _ if any(_is_met_by(flow, operand, need) for operand in operands):
            pass
        case "maximum" | "minimum", _, _:
            yield from ((operand, need) for operand in operands)
        case "abs", _ if high < math.inf:
            yield operands[0], need
        case "reduce" | "reduce-window", _, _ if positive:
            yield operands[0], need
        case ("divide" | "remainder", _, _) | ("tanh" | "cbrt", _) if positive:
            yield operands[0], Within(0)
        case "dot" | "convolution", _, _ if positive:
            if flow.origin(operands[0]) != flow.origin(operands[1]):
                yield from ((operand, Within(0)) for operand in operands[:2])


def _unscaled(flow: Flow, value: Value) -> Value:
    """Returns the value behind any constant factors, so that `0.1 * g * g` is a square."""
    while flow.instruction(value := flow.origin(value)).opcode == "multiply":
        varying = [each for each in flow.operands(value) if flow.constant(each) is None]
        if len(varying) != 1:
            break
        value = varying[0]
    return value
