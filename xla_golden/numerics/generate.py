"""Turns recipes into arrays.

Only integer arithmetic and correctly rounded float operations are used: NumPy's generators may
change between versions, and `log` and `cos` differ between machines.
"""

import hashlib
import math
import weakref

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe

#: Small enough for its temporaries to stay in the cache.
_CHUNK = 1 << 13
#: A check meets each recipe twice, in the golden and in the case.
_MADE: weakref.WeakValueDictionary[Recipe, Array] = weakref.WeakValueDictionary()


def seed_of(*names: str) -> int:
    """A 31-bit seed that depends on the names alone."""
    return int.from_bytes(hashlib.sha256("\0".join(names).encode()).digest()[:4]) >> 1


def digest(array: Array) -> str:
    return hashlib.sha256(dtypes.raw_bytes(array)).hexdigest()[:16]


def shared(recipe: Recipe) -> Array:
    """`generate`, for a caller that will not write to the array."""
    if (array := _MADE.get(recipe)) is None:
        array = _MADE[recipe] = generate(recipe)
    return array


def generate(recipe: Recipe) -> Array:
    dtype = dtypes.resolve(recipe.dtype)
    array = np.empty(math.prod(recipe.shape), dtype)
    is_complex = dtype.kind == "c" and recipe.distribution != "integers"
    parts = array.view(array.real.dtype) if is_complex else array
    for start in range(0, parts.size, _CHUNK):
        stop = min(start + _CHUNK, parts.size)
        parts[start:stop] = _shaped(_random_bits(recipe.seed or 0, start, stop), recipe, dtype)
    return array.reshape(recipe.shape)


def _random_bits(seed: int, start: int, stop: int) -> Array:
    """Elements `start` to `stop` of the SplitMix64 stream."""
    origin = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8])
    z = np.arange(start + 1, stop + 1, dtype=np.uint64)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z += np.uint64(origin)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(factor)
    z ^= z >> np.uint64(31)
    return z


def _shaped(bits: Array, recipe: Recipe, dtype: dtypes.DType) -> Array:
    first, second = recipe.parameters
    if recipe.distribution == "integers":
        span = int(second) - int(first)
        offsets = bits % np.uint64(span) if span < 1 << 64 else bits
        numbers = offsets + np.uint64(int(first) % (1 << 64))
        return (numbers.view(np.int64) if first < 0 else numbers).astype(dtype)
    unit = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53  # signed integers convert faster
    if recipe.distribution == "uniform":
        values = first + (second - first) * unit
    else:
        # The sum of four uniform numbers: a bell curve that ends at 3.46 standard deviations.
        quarters = [(bits >> np.uint64(shift)) & np.uint64(0xFFFF) for shift in (0, 16, 32)]
        total = (quarters[0] + quarters[1] + quarters[2]).view(np.int64) * 2.0**-16 + unit
        values = first + second * math.sqrt(3.0) * (total - 2.0)
    # Libraries disagree on whether float64 goes to a narrow type by way of float32.
    return values if dtype.name in ("float64", "complex128") else values.astype(np.float32)
