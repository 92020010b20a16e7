import hashlib
import math

import numpy as np
import pytest

import xla_golden as xg
from xla_golden.numerics.generate import generate


def splitmix(seed, index):
    """The documented stream, in Python's own integers."""
    mask = 2**64 - 1
    origin = int.from_bytes(hashlib.sha256(str(seed).encode()).digest()[:8])
    z = ((index + 1) * 0x9E3779B97F4A7C15 + origin) & mask
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & mask
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & mask
    return z ^ (z >> 31)


def test_the_bits_owe_nothing_to_numpy():
    indices = [0, 1, 65535, 65536, 69999]  # across a chunk's edge
    bits = [splitmix(7, i) for i in indices]
    units = [(b >> 11) / 2**53 for b in bits]
    quarters = [sum((b >> s) & 0xFFFF for s in (0, 16, 32)) / 2**16 for b in bits]
    bell = [math.sqrt(3) * (q + u - 2) for q, u in zip(quarters, units, strict=True)]
    assert generate(xg.normal(70000, "float64", seed=7))[indices].tolist() == bell
    assert generate(xg.uniform(70000, dtype="float64", seed=7))[indices].tolist() == units
    assert generate(xg.integers(70000, -5, 6, seed=7))[indices].tolist() == [
        b % 11 - 5 for b in bits
    ]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "complex64"])
def test_normal_has_its_mean_and_spread(dtype):
    array = generate(xg.normal((200, 100), dtype, mean=1, stddev=2, seed=1))
    values = array.imag if dtype == "complex64" else array.astype(np.float64)
    assert (array.dtype.name, array.shape) == (dtype, (200, 100))
    assert values.mean() == pytest.approx(1, abs=0.05)
    assert values.std() == pytest.approx(2, abs=0.05)


def test_integers_reach_both_ends_of_any_range():
    assert set(generate(xg.integers(999, -8, 8, "int4", seed=0)).astype(int)) == set(range(-8, 8))
    assert generate(xg.integers(99, 0, 2**64, "uint64", seed=0)).max() > 2**63
