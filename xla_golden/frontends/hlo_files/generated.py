"""Makes an input that meets a parameter's needs.

Goldens store what this gives, so any change to it, or to the needs, makes some of them stale.
"""

import math
from collections.abc import Sequence

import numpy as np

from xla_golden.frontends.hlo_files.needs import (
    Distinct,
    Need,
    PositiveDefinite,
    Rows,
    Summed,
    Within,
)
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, DType
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe

Shape = tuple[int, ...]


def input_for(shape: Shape, dtype: DType, needs: Sequence[Need], seed: int) -> Recipe | Array:
    """`needs` are in order of weight: one that contradicts the earlier ones is dropped."""
    inexact = dtypes.is_inexact(dtype)
    rows = [each for each in needs if isinstance(each, Rows)]
    ranges = [
        e if isinstance(e, Within) else Within(0, min(e.highs))
        for e in needs
        if isinstance(e, Within | Rows)
    ]
    low, high = _intersection(ranges, None if inexact else dtypes.integer_range(dtype))
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    if PositiveDefinite() in needs and inexact and len(shape) > 1 and shape[-1] == shape[-2]:
        return positive_definite(shape, dtype, seed)
    if Distinct() in needs and not rows and dtype.kind != "c":
        return _distinct(shape, dtype, seed)
    if special := [e for e in rows if e.strides or e.ascending or len(set(e.highs)) > 1]:
        return _rows(shape, dtype, special[0], seed)
    if low == high:
        return np.full(shape, low, np.float64 if inexact else object).astype(dtype)
    if inexact:
        terms = min((each.terms for each in needs if isinstance(each, Summed)), default=1)
        return _floats(shape, dtype, low, high, max(terms, 1), seed)
    return _integers(shape, dtype, low, high, seed)


def _intersection(ranges: Sequence[Within], whole: tuple[int, int] | None) -> tuple[float, float]:
    """An optional range counts only while an end is open. `whole` is an integer type's range."""
    low, high = -math.inf, math.inf
    for each in sorted(ranges, key=lambda each: each.optional):
        a, b = max(low, each.low), min(high, each.high)
        if whole:
            a = a if math.isinf(a) else max(math.ceil(a), whole[0])
            b = b if math.isinf(b) else min(math.floor(b), whole[1])
        possible = a <= b and (not whole or (a <= whole[1] and b >= whole[0]))
        if possible and not (each.optional and math.isfinite(high - low)):
            low, high = a, b
    return low, high


def _floats(shape: Shape, dtype: DType, low: float, high: float, terms: int, seed: int) -> Recipe:
    """Stays clear of the ends of a domain, where results are steep."""
    if low < -4 and high > 4 and not math.isfinite(high - low):
        if shape:
            return Recipe("normal", shape, dtype.name, (0.0, 1 / math.sqrt(terms)), seed)
        low, high = 0.1, 0.9  # as suits a rate or a factor
    elif math.isfinite(high - low):
        low, high = low + (high - low) / 16, high - (high - low) / 16
    elif -low < high:
        low, high = (low + 0.25) / terms + low * (1 - 1 / terms), max(low, 0) + 2 / terms
    else:
        low, high = min(high, 0) - 2, high - 0.25
    return Recipe("uniform", shape, dtype.name, (float(low), float(high)), seed)


def _integers(shape: Shape, dtype: DType, low: float, high: float, seed: int) -> Recipe:
    """A scalar is likely a count, a step or an offset, so it is small, and not zero."""
    least, most = dtypes.integer_range(dtype)
    if not math.isfinite(high - low):
        usual = (-100, 100) if shape else (1, 4)
        shift = max(low - usual[0], 0) + min(high - usual[1], 0)
        low, high = max(usual[0] + shift, least), min(usual[1] + shift, most)
    if not shape and low == 0 < high:
        low = 1
    return Recipe("integers", shape, dtype.name, (int(min(low, high)), int(high) + 1), seed)


def _rows(shape: Shape, dtype: DType, need: Rows, seed: int) -> Array:
    count, strides = math.prod(shape) // len(need.highs), need.strides or (1,) * len(need.highs)
    most = math.inf if dtypes.is_inexact(dtype) else dtypes.integer_range(dtype)[1]
    choices = [
        int(min(high, most)) // stride + 1 for high, stride in zip(need.highs, strides, strict=True)
    ]
    if need.strides:
        # If there are too few places, the last rows lie outside, where a scatter skips them.
        choices[0] = max(choices[0], -(-count // math.prod(choices[1:])))
        span = math.prod(choices) // count
        places = np.arange(count) * span + _below(span, count, seed)
        places = places[np.argsort(_below(1 << 62, count, seed + 1), kind="stable")]
    else:
        places = _below(math.prod(choices), count, seed)
    columns = np.unravel_index(np.sort(places) if need.ascending else places, choices)
    return np.asarray(np.stack(columns, -1) * strides).reshape(shape).astype(dtype)


def _distinct(shape: Shape, dtype: DType, seed: int) -> Array:
    """Values repeat only if the type has too few. Floats are bit patterns around that of 1."""
    count = math.prod(shape)
    ranks = np.argsort(_below(1 << 62, count, seed), kind="stable").reshape(shape)
    if not dtypes.is_inexact(dtype):
        least, most = dtypes.integer_range(dtype)
        start = max(least, -(count // 2))
        return np.asarray(start + ranks % min(most - start + 1, count)).astype(dtype)
    bits = np.dtype(f"u{dtype.itemsize}")
    one, two = map(int, np.array([1, 2], dtype).view(bits))
    span = min(max(8 * (two - one), count), one)
    patterns = one - span // 2 + ranks * max(span // count, 1) % span
    return np.asarray(patterns).astype(bits).view(dtype)


def _below(end: int, count: int, seed: int) -> Array:
    return generate(Recipe("integers", (count,), "int64", (0, end), seed))


def positive_definite(shape: Shape, dtype: DType, seed: int) -> Array:
    """Symmetric, with a diagonal that outweighs the rest of its row."""
    size = shape[-1]
    values = generate(Recipe("uniform", shape, "float64", (-0.5 / size, 0.5 / size), seed))
    return np.asarray(values + values.swapaxes(-1, -2) + 2 * np.eye(size)).astype(dtype)
