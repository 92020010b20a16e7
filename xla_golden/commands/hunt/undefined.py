"""Tells whether a run of a piece does something for which there is no one right answer."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from xla_golden.commands.explain.samples import Sample
from xla_golden.commands.hunt import combining
from xla_golden.commands.hunt.builder import dims_of
from xla_golden.commands.hunt.elementwise import SIGNATURES
from xla_golden.errors import CaseError
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import one_device, proto, surgery
from xla_golden.protos.proto import Instruction
from xla_golden.reference import binding


def in_sample(sample: Sample) -> Iterator[str]:
    arguments = [sample.arrays[name] for name in sample.lowered.parameters]
    with contextlib.suppress(CaseError):
        yield first_undefined(proto.load(one_device.unsharded(sample.lowered.module)), arguments)


def first_undefined(piece: proto.Module, arguments: Sequence[Array]) -> str:
    """Returns what is undefined in the run, if anything is, outside any loop or call."""
    ops = list(proto.entry(piece).instructions)
    ids = [each.id for each in ops if not each.shape.tuple_shapes]
    exposed = binding.prepare(proto.dump(surgery.with_results(piece, ids)))
    values = dict(zip(ids, binding.evaluate(exposed, arguments).results, strict=True))
    with np.errstate(all="ignore"):
        for each in (e for e in ops if e.operand_ids and values.keys() >= {*e.operand_ids}):
            operands = [values[number] for number in each.operand_ids]
            if found := _of_floats(piece, each, operands, values.get(each.id)) or _of_integers(
                piece, each, operands
            ):
                return f"{each.opcode}: {found}"
    return ""


def _of_floats(
    piece: proto.Module, each: Instruction, operands: list[Array], result: Array | None
) -> str:
    floats = [dtypes.widened(e) for e in operands if dtypes.is_inexact(e.dtype)]
    has_nan = any(np.isnan(e).any() for e in floats)
    finite = all(np.isfinite(e).all() for e in floats)
    if result is not None and dtypes.is_inexact(result.dtype):
        infinite = np.isinf(wide := dtypes.widened(result))
        if each.opcode in SIGNATURES or each.opcode == "convert":
            infinite = np.logical_and.reduce([infinite, *map(np.isfinite, floats)])
        elif any(np.isinf(e).any() for e in floats):
            infinite = np.zeros((), bool)
        if infinite.any():
            return "an overflow or a pole depends on the order, the precision or a zero's sign"
        if wide.dtype.kind == "c" and not np.isfinite(wide).all():
            return "a complex number that is not finite"
    if each.opcode in ("sort", "select-and-scatter", "bitcast-convert") and has_nan:
        return "a NaN has no place in an order, and no certain bits"
    if each.opcode in ("reduce", "reduce-window") and each.shape.tuple_shapes:
        called = next(c for c in piece.computations if c.id == each.called_computation_ids[0])
        breaks_ties = any(e.comparison_direction == "EQ" for e in called.instructions)
        if has_nan or not (breaks_ties or np.unique(operands[0]).size == operands[0].size):
            return "with a NaN or a tie, the order matters"
        if np.isin(operands[len(operands) // 2], operands[0]):
            return "the initial value ties with an element, and may be used any number of times"
    multiplies = each.called_computation_ids and combining.combiner_of(piece, each) == "multiply"
    if floats and multiplies and _product_may_overflow(each, floats, operands[0].dtype):
        return "in another order, a part of the product may overflow"
    if each.opcode == "power" and operands[0].dtype.kind == "c" and not operands[0].all():
        return "the logarithm of its base has a pole"
    if each.opcode == "atan2" and ((floats[0] == 0) & (floats[1].real <= 0)).any():
        return "the angle depends on a zero's sign, which a sum need not keep"
    if each.opcode == "reduce-precision":
        sizes = abs(floats[0])
        if ((sizes > 0) & (sizes < dtypes.smallest_normal(operands[0].dtype))).any():
            return "a subnormal's digits may be counted from its own first, or from its type's"
    if each.opcode == "convolution" and not finite:
        return "padding may be skipped or multiplied"
    if each.opcode == "convert" and floats and proto.type_name(each.shape)[0] in "SU":
        low, high = dtypes.integer_range(proto.numpy_dtype(each.shape.element_type))
        if not ((floats[0].real > low - 1) & (floats[0].real < high)).all():
            return "the number is outside the type"
    return ""


def _product_may_overflow(each: Instruction, floats: list[Array], dtype: dtypes.DType) -> bool:
    factors = np.concatenate([abs(e[np.isfinite(e) & (e != 0)]) for e in floats])
    window = [axis.size for axis in each.window.dimensions]
    terms = math.prod(
        window or [floats[0].shape[axis] for axis in each.dimensions] or [factors.size]
    )
    return bool(
        terms * abs(np.log(factors)).max(initial=0) > -math.log(dtypes.smallest_normal(dtype))
    )


def _of_integers(piece: proto.Module, each: Instruction, operands: list[Array]) -> str:
    if each.opcode == "scatter":
        return _of_scatter(piece, each, operands)
    if len(operands) != 2 or operands[1].dtype.kind not in "iu":
        return ""
    a, b = operands
    match each.opcode:
        case "divide" | "remainder" if ((b == 0) | (a == np.iinfo(a.dtype).min) & (b < 0)).any():
            return "a division by zero, or one that overflows"
        case "convolution" if _may_overflow(each, a, b):
            return "a sum beyond the type may wrap around or saturate"
        case "power" if ((b < 0) | (abs(a.astype(float)) ** b > np.iinfo(a.dtype).max)).any():
            return "a negative exponent, or a power beyond the type"
        case opcode if opcode.startswith("shift") and ((b < 0) | (b >= 8 * b.itemsize)).any():
            return "a shift beyond the type"
    return ""


def _may_overflow(convolution: Instruction, x: Array, kernel: Array) -> bool:
    filters = convolution.convolution_dimension_numbers.kernel_output_feature_dimension
    sums = (
        abs(np.moveaxis(kernel.astype(float), filters, 0)).reshape(kernel.shape[filters], -1).sum(1)
    )
    most = dtypes.integer_range(proto.numpy_dtype(convolution.shape.element_type))[1]
    return bool(abs(x.astype(float)).max() * sums.max() > most)


def _of_scatter(piece: proto.Module, each: Instruction, operands: list[Array]) -> str:
    numbers, (_, indices, updates) = each.scatter_dimension_numbers, operands
    absent, whole = {*numbers.inserted_window_dims, *numbers.input_batching_dims}, dims_of(each)
    axes = (axis for axis in range(len(whole)) if axis not in absent)
    window = {a: updates.shape[u] for a, u in zip(axes, numbers.update_window_dims, strict=True)}
    indexed = numbers.scatter_dims_to_operand_dims
    sizes, ends = np.array([[window.get(a, 1), whole[a]] for a in indexed]).T
    rows = np.moveaxis(indices, numbers.index_vector_dim, -1).reshape(-1, len(indexed))
    rows = rows.astype(np.float64)
    inside = ((rows >= 0) & (rows + sizes <= ends)).all(1)
    if (((rows + sizes > 0) & (rows < ends)).all(1) & ~inside).any():
        return "a window lies partly outside"
    if each.unique_indices or combining.combiner_of(piece, each) == combining.REPLACES:
        batches = math.prod(whole[axis] for axis in numbers.input_batching_dims)
        judged = rows if each.unique_indices else rows[inside]
        apart = not (judged % sizes).any() and len(np.unique(judged, axis=0)) == len(judged)
        if len(rows) > batches and not apart:
            return "two updates may hit one element"
    return ""
