"""What each op needs of its operands, for its result to be defined and worth comparing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from xla_golden.frontends.hlo_files.flow import Flow, Value
from xla_golden.numerics import dtypes
from xla_golden.protos import proto
from xla_golden.protos.proto import Instruction


@dataclass(frozen=True)
class Within:
    """Every element lies in this range, ends included."""

    low: float = -math.inf
    high: float = math.inf
    #: Above 0, it only makes the run more telling, and gives way to any lower number.
    optional: int = 0


@dataclass(frozen=True)
class Rows:
    """Index vectors along the last axis, such as those of a gather."""

    #: The highest value of each column.
    highs: tuple[int, ...]
    #: If not empty, the rows all differ, and each column holds multiples of its stride.
    strides: tuple[int, ...] = ()
    ascending: bool = False


@dataclass(frozen=True)
class Summed:
    """So many products are added up, so the values should be small enough for that."""

    terms: int


@dataclass(frozen=True)
class PositiveDefinite:
    """A well-conditioned matrix in the last two axes."""


@dataclass(frozen=True)
class Distinct:
    """No two elements are equal."""


Need = Within | Rows | Summed | Distinct | PositiveDefinite
Needs = Iterator[tuple[Value, Need]]

POSITIVE = Within(1e-30)
_DOMAINS = {
    "log": POSITIVE,
    "rsqrt": POSITIVE,
    "sqrt": Within(0),
    "log-plus-one": Within(-1),
    "acosh": Within(1),
    "acos": Within(-1, 1),
    "asin": Within(-1, 1),
    "atanh": Within(-1, 1),
}
_LOOP_START, _LOOP_END = Within(0, 2), Within(4, 8)


def needs_of(flow: Flow, each: Instruction) -> Needs:
    """Yields operands of the instruction, or values in its loop's condition, with their needs."""
    operands = flow.operands(Value(each.id))
    shapes = list(map(flow.shape, operands))
    inexact = proto.is_inexact(each.shape)
    match each.opcode:
        case opcode if opcode in _DOMAINS:
            yield operands[0], _DOMAINS[opcode]
        case "divide" | "remainder":
            yield operands[1], POSITIVE if inexact else Within(1, 9)
        case "power" if not inexact:
            yield operands[1], Within(0, 4)
        case "power":
            exponent = flow.constant(operands[1])
            if exponent is None or exponent < 0 or not exponent.is_integer():
                yield operands[0], POSITIVE
        case "shift-left" | "shift-right-arithmetic" | "shift-right-logical":
            low, high = dtypes.integer_range(proto.numpy_dtype(each.shape.element_type))
            yield operands[1], Within(0, (high - low).bit_length() - 1)
        case "convert" if proto.type_name(each.shape) == "PRED":
            yield operands[0], Within(-1, 1, 3)
        case "convert" if proto.is_inexact(shapes[0]) and not inexact:
            yield operands[0], Within(-50 if proto.type_name(each.shape)[0] == "S" else 0, 50, 3)
        case "compare":
            yield from _comparable(flow, *operands)
            yield from _comparable(flow, *reversed(operands))
        case "dynamic-slice" | "dynamic-update-slice":
            updates = each.opcode == "dynamic-update-slice"
            sizes = shapes[1].dimensions if updates else each.dynamic_slice_sizes
            starts = operands[2 if updates else 1 :]
            for start, whole, size in zip(starts, shapes[0].dimensions, sizes, strict=False):
                yield start, Within(0, whole - size)
        case "gather":
            numbers = each.gather_dimension_numbers
            sizes, whole = each.gather_slice_sizes, shapes[0].dimensions
            rows = Rows(
                tuple(whole[axis] - sizes[axis] for axis in numbers.start_index_map),
                ascending=each.indices_are_sorted,
            )
            yield from _indices(operands[1], shapes[1], numbers.index_vector_dim, rows)
        case "scatter":
            yield from _scattered(flow, each, operands)
        case "sort" if len(operands) > 1 and not each.is_stable:
            yield operands[0], Distinct()  # it may put ties in any order
        case "reduce" | "reduce-window":
            yield from _identities(
                flow, each.called_computation_ids[0], operands[len(operands) // 2 :]
            )
        case "select-and-scatter":
            yield from _identities(flow, each.called_computation_ids[1], operands[2:])
        case "dot":
            axes = each.dot_dimension_numbers.lhs_contracting_dimensions
            terms = math.prod(shapes[0].dimensions[axis] for axis in axes)
            yield from ((operand, Summed(terms)) for operand in operands[:2])
        case "convolution":
            kernel = shapes[1].dimensions
            features = kernel[each.convolution_dimension_numbers.kernel_output_feature_dimension]
            yield operands[1], Summed(math.prod(kernel) // max(features, 1))
        case "cholesky" | "triangular-solve":
            yield operands[0], PositiveDefinite()
        case "batch-norm-inference":
            yield operands[4], POSITIVE
        case "batch-norm-grad":
            yield operands[3], POSITIVE
        case "set-dimension-size":
            yield operands[1], Within(1, each.shape.dimensions[each.dimensions[0]])
        case "conditional" if proto.type_name(shapes[0]) != "PRED":
            yield operands[0], Within(0, len(each.called_computation_ids) - 1)
        case "while":
            body, condition = (Value(flow.root(n).id) for n in each.called_computation_ids)
            yield from _ending(flow, condition, body)


def _comparable(flow: Flow, value: Value, other: Value) -> Needs:
    """A label should be among the classes, and a value on either side of its threshold."""
    source = flow.instruction(flow.origin(other))
    if source.opcode == "iota":
        yield value, Within(0, source.shape.dimensions[source.dimensions[0]] - 1, 1)
    elif (threshold := flow.constant(other)) is not None:
        if not proto.is_inexact(flow.shape(value)):
            yield value, Within(threshold - 4, threshold + 4, 2)
        elif 2 < abs(threshold) < 100:
            yield value, Within(threshold - abs(threshold), threshold + abs(threshold), 2)


def _indices(value: Value, shape: proto.Shape, vector_axis: int, rows: Rows) -> Needs:
    if len(rows.highs) == 1 or (rows.highs and vector_axis == len(shape.dimensions) - 1):
        yield value, rows
    elif rows.highs:
        yield value, Within(0, min(rows.highs))


def _scattered(flow: Flow, each: Instruction, operands: list[Value]) -> Needs:
    """Where updates replace elements, their order is not defined, so none may hit another."""
    numbers, count = each.scatter_dimension_numbers, len(operands) // 2
    whole, updates = flow.shape(operands[0]).dimensions, flow.shape(operands[-1]).dimensions
    absent = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
    axes = (axis for axis in range(len(whole)) if axis not in absent)
    window = {a: updates[u] for a, u in zip(axes, numbers.update_window_dims, strict=True)}
    indexed = numbers.scatter_dims_to_operand_dims
    combiner = flow.root(each.called_computation_ids[0]).opcode
    commutes = combiner in ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
    apart = (each.unique_indices or not commutes) and not numbers.input_batching_dims
    rows = Rows(
        tuple(whole[axis] - window.get(axis, 1) for axis in indexed),
        tuple(max(window.get(axis, 1), 1) for axis in indexed if apart),
        each.indices_are_sorted,
    )
    yield from _indices(
        operands[count], flow.shape(operands[count]), numbers.index_vector_dim, rows
    )


def _identities(flow: Flow, reducer: int, initial: list[Value]) -> Needs:
    """XLA may use a reduction's initial value any number of times, so it must change nothing."""
    root = flow.root(reducer)
    results = [flow.instructions[n] for n in root.operand_ids] if root.opcode == "tuple" else [root]
    for value, result in zip(initial, results, strict=False):
        dtype = proto.numpy_dtype(flow.shape(value).element_type)
        low, high = (
            (-math.inf, math.inf) if dtypes.is_inexact(dtype) else dtypes.integer_range(dtype)
        )
        identities = {"add": 0, "or": 0, "xor": 0, "multiply": 1, "and": -1 if low else high}
        identities |= {"maximum": low, "minimum": high}
        if (identity := identities.get(result.opcode)) is not None:
            yield value, Within(identity, identity)


def _ending(flow: Flow, condition: Value, body: Value) -> Needs:
    """A loop should start a little below its end, and step towards it."""
    condition = flow.origin(condition)
    each, operands = flow.instruction(condition), flow.operands(condition)
    if each.opcode in ("and", "or"):
        for operand in operands:
            yield from _ending(flow, operand, body)
    if each.opcode != "compare" or each.comparison_direction == "EQ":
        return
    lower, upper = reversed(operands) if each.comparison_direction[0] == "G" else operands
    start, end = flow.constant(lower), flow.constant(upper)
    if each.comparison_direction == "NE" and end is not None and end <= 0:  # it counts down
        upper, start, end = lower, end, None
    yield from _stepping(flow, lower, body, {"add": Within(1, 2), "multiply": Within(2, 3)})
    yield from _stepping(flow, upper, body, {"subtract": Within(1, 2), "multiply": Within(0, 0.75)})
    if start is not None:
        yield upper, Within(start + 3, start + 8)
    elif end is not None:
        yield (
            lower,
            Within(max(end - 8, 0), max(end - 3, end / 4)) if end > 0 else Within(end - 8, end - 3),
        )
    else:
        yield from ((lower, _LOOP_START), (upper, _LOOP_END))


def _stepping(flow: Flow, counter: Value, body: Value, steps: dict[str, Within]) -> Needs:
    """Yields what the body combines the counter with, if it uses one of these ops."""
    state = flow.origin(counter)
    if flow.instruction(state).opcode != "parameter":
        return
    updated = flow.origin(body._replace(path=state.path))
    if step := steps.get(flow.instruction(updated).opcode):
        others = (each for each in flow.operands(updated) if flow.origin(each).path != state.path)
        yield from ((each, step) for each in others)
