"""Generates an array that a program can take in the place of a private one.

It has the real one's kind, and its scale to the nearest power of two, and nothing else of it.
"""

import math

import numpy as np

from xla_golden.frontends.hlo_files.generated import positive_definite
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.generate import generate, seed_of
from xla_golden.numerics.recipe import Recipe

#: In a mask that is added to logits, this or less leaves a position out.
_MASKED = -1e4
#: Fewer elements than this may well be in order by chance.
_ORDERED_FROM = 4


def like(real: Array, name: str) -> Array | Recipe:
    seed, shape, dtype = seed_of(name), real.shape, real.dtype
    if not real.size:
        return real
    if dtype.kind in "iu" and (mark := _ignore_index(real)) is not None:
        return _with_ignore_index(real, mark, name)
    if dtype.kind == "c":
        return Recipe("normal", shape, dtype.name, (0.0, _scale(np.abs(real))), seed)
    numbers = real.astype(np.float64 if real.itemsize > 4 else np.float32)
    least, most = numbers.min(), numbers.max()
    is_float = dtypes.is_inexact(dtype)
    if least == most and least in (0, 1) and (not is_float or "mask" in name.lower()):
        return real  # no other value is known to be allowed
    if least == 0 and most == 1 and ((numbers == 0) | (numbers == 1)).all():
        if is_float and real.ndim > 1 and (numbers.sum(-1) == 1).all():
            labels = generate(Recipe("integers", (*shape[:-1], 1), "int64", (0, shape[-1]), seed))
            return np.asarray(labels == np.arange(shape[-1]), dtype)
        if is_float or not _is_sorted(numbers) or dtype.kind == "b":
            return _mask(shape, seed).astype(dtype)
    if is_float and least <= _MASKED and ((numbers == 0) | (numbers == least)).all() and most == 0:
        off = -_power_below(-least) if math.isfinite(least) else least
        return np.where(_mask(shape, seed), 0, off).astype(dtype)
    if is_float and _is_positive_definite(numbers):
        unit = positive_definite(shape, np.dtype(np.float64), seed)
        return (unit * _scale(np.diagonal(numbers, 0, -1, -2)) / 2).astype(dtype)
    is_whole = not is_float or (most > 1 and real.ndim > 0 and (numbers == numbers.round()).all())
    recipe = _whole(real, seed) if is_whole and most - least < math.inf else None
    recipe = recipe or _floats(numbers, dtype.name, seed)
    made: Array | Recipe = recipe
    # A compiler may rely on a promise that indices are distinct, or in order.
    low, end = map(int, recipe.parameters) if is_whole and not is_float else (0, 0)
    if not is_float and real.size > 1 and np.unique(real).size == real.size:
        made = _distinct(real, low, max(end, low + real.size), seed)
    if _is_sorted(numbers):
        return np.sort(_array(made), None).reshape(shape)
    return made


def _array(made: Array | Recipe) -> Array:
    return generate(made) if isinstance(made, Recipe) else made


def _with_ignore_index(real: Array, mark: int, name: str) -> Array:
    others = real[real != mark]
    if np.unique(real).size == real.size:
        made = np.append(_array(like(others, name)), mark)
    else:
        labels = _array(like(np.where(real == mark, others[0], real), name))
        made = np.where(_mask(real.shape, seed_of(name)), labels, mark)
    return (
        (np.sort(made, None) if _is_sorted(real) else made).reshape(real.shape).astype(real.dtype)
    )


def _ignore_index(labels: Array) -> int | None:
    """Returns the value that marks some labels as absent, if there is a usual one."""
    values = np.unique(labels).tolist()
    if len(values) > 1 and values[0] in (-1, -100) and values[1] >= 0:
        return int(values[0])
    return 255 if len(values) > 1 and values[-1] == 255 and values[-2] < 160 else None


def _mask(shape: tuple[int, ...], seed: int) -> Array:
    """Three in four are on, and the first of each row, so that none is empty."""
    mask = np.array(generate(Recipe("integers", shape, "int8", (0, 4), seed)) > 0)
    mask[(..., 0) if shape else ()] = True
    return mask


def _whole(real: Array, seed: int) -> Recipe:
    """Stays within the real range, or between that and 1, so that labels and indices are valid."""
    least, most = int(real.min()), int(real.max())
    low = -int(_power_below(-least)) if least < 0 else min(least, 1)
    high = int(_power_below(most)) if most > 0 else max(most, -1)
    return Recipe("integers", real.shape, real.dtype.name, (low, high + 1), seed)


def _distinct(real: Array, low: int, end: int, seed: int) -> Array:
    ranks = np.argsort(generate(Recipe("uniform", (real.size,), "float64", (0, 1), seed)))
    step = (end - low) // real.size
    return np.array([low + step * rank for rank in ranks.tolist()], real.dtype).reshape(real.shape)


def _floats(numbers: Array, dtype: str, seed: int) -> Recipe:
    """Numbers of one sign keep it, as a variance must, and stay below 1 if they were."""
    finite = numbers[np.isfinite(numbers)]
    least, most = (finite.min(), finite.max()) if finite.size else (-1, 1)
    if least < 0 < most:
        return Recipe("normal", numbers.shape, dtype, (0.0, _scale(finite)), seed)
    # Zeros, as in a fresh optimizer's state, would hide whatever is done with them.
    top = 2.0 ** math.ceil(math.log2(max(most, -least) or 2**-4))
    bounds = (top / 2 if numbers.size == 1 or least == most else top / 16), top * 15 / 16
    low, high = sorted(each if least >= 0 else -each for each in bounds)
    return Recipe("uniform", numbers.shape, dtype, (low, high), seed)


def _is_sorted(numbers: Array) -> bool:
    flat = numbers.reshape(-1)
    return flat.size >= _ORDERED_FROM and flat[0] < flat[-1] and bool((flat[1:] >= flat[:-1]).all())


def _is_positive_definite(numbers: Array) -> bool:
    """Takes any symmetric matrix with a positive diagonal for one."""
    is_square = numbers.ndim > 1 and numbers.shape[-1] == numbers.shape[-2] > 1
    return (
        is_square
        and numbers.min() < numbers.max()
        and bool((np.diagonal(numbers, 0, -1, -2) > 0).all())
        and np.allclose(numbers, numbers.swapaxes(-1, -2), 1e-4, 0)
    )


def _scale(numbers: Array) -> float:
    size = float(np.sqrt(np.mean(np.square(numbers, dtype=np.float64))))
    return float(2.0 ** round(math.log2(size))) if 0 < size < math.inf else 1.0


def _power_below(number: float) -> float:
    return float(2.0 ** (math.frexp(number)[1] - 1))
