"""Generated inputs, for `Program`. Without `seed`, each is seeded from its case and position."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.recipe import Recipe

Shape = int | Sequence[int]


def normal(
    shape: Shape,
    dtype: Any = "float32",
    *,
    mean: float = 0.0,
    stddev: float = 1.0,
    seed: int | None = None,
) -> Recipe:
    """Floats or complex numbers from a bell curve."""
    return Recipe("normal", _shape(shape), _inexact(dtype), (float(mean), float(stddev)), seed)


def uniform(
    shape: Shape,
    low: float = 0.0,
    high: float = 1.0,
    dtype: Any = "float32",
    *,
    seed: int | None = None,
) -> Recipe:
    """Floats or complex numbers spread evenly from `low` to `high`."""
    if not low < high:
        raise ValueError(f"xg.uniform needs low < high, got {low} and {high}")
    return Recipe("uniform", _shape(shape), _inexact(dtype), (float(low), float(high)), seed)


def integers(
    shape: Shape,
    low: int = 0,
    high: int | None = None,
    dtype: Any = "int32",
    *,
    seed: int | None = None,
) -> Recipe:
    """Whole numbers from `low` up to but without `high`; given one bound, from 0 up to it."""
    low, high = map(operator.index, (0, low) if high is None else (low, high))
    if not low < high:
        raise ValueError(f"xg.integers needs a range, as in (shape, 0, 10); got {low} to {high}")
    element = dtypes.resolve(dtype)
    if not dtypes.is_inexact(element):
        least, most = dtypes.integer_range(element)
        if low < least or high > most + 1:
            raise ValueError(f"{low} to {high} does not fit {element.name}; pass a wider dtype")
    return Recipe("integers", _shape(shape), element.name, (low, high), seed)


def _shape(shape: Shape) -> tuple[int, ...]:
    sizes = [shape] if isinstance(shape, int | np.integer) else list(shape)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ValueError(f"a generated input needs every size, such as (2, 8); got {shape}")
    return tuple(map(int, sizes))


def _inexact(dtype: Any) -> str:
    element = dtypes.resolve(dtype)
    if not dtypes.is_inexact(element):
        raise ValueError(f"{element.name} is not a float type; use xg.integers")
    return element.name
