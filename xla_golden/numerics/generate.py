"""Turns recipes into arrays.

Only integer arithmetic and correctly rounded float operations are used: NumPy's generators may
change between versions, and `log` and `cos` differ between machines.
"""

import hashlib
import math

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.values.lowered import Array
from xla_golden.values.recipe import Recipe

_CHUNK = 1 << 16


def seed_of(*names: str) -> int:
    """A 31-bit seed that depends on the names alone."""
    return int.from_bytes(hashlib.sha256("\0".join(names).encode()).digest()[:4]) >> 1


def digest(array: Array) -> str:
    return hashlib.sha256(dtypes.raw_bytes(array)).hexdigest()[:16]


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
    counter = np.arange(start + 1, stop + 1, dtype=np.uint64)
    z = counter * np.uint64(0x9E3779B97F4A7C15) + np.uint64(origin)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


def _shaped(bits: Array, recipe: Recipe, dtype: dtypes.DType) -> Array:
    first, second = recipe.parameters
    if recipe.distribution == "integers":
        span = int(second) - int(first)
        offsets = bits % np.uint64(span) if span < 1 << 64 else bits
        numbers = offsets + np.uint64(int(first) % (1 << 64))
        return (numbers.view(np.int64) if first < 0 else numbers).astype(dtype)
    unit = (bits >> np.uint64(11)).astype(np.float64) / 2.0**53
    if recipe.distribution == "uniform":
        values = first + (second - first) * unit
    else:
        # The sum of four uniform numbers: a bell curve that ends at 3.46 standard deviations.
        quarters = [(bits >> np.uint64(shift)) & np.uint64(0xFFFF) for shift in (0, 16, 32)]
        total = (quarters[0] + quarters[1] + quarters[2]).astype(np.float64) / 2.0**16 + unit
        values = first + second * math.sqrt(3.0) * (total - 2.0)
    # Libraries disagree on whether float64 goes to a narrow type by way of float32.
    return values if dtype.name in ("float64", "complex128") else values.astype(np.float32)
