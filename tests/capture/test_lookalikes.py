"""Generated inputs must keep a program meaningful, and hold none of the real values."""

import ml_dtypes
import numpy as np
import pytest

from xla_golden.capturing import lookalikes
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe

RANDOM = np.random.default_rng(0)
SQUARE = RANDOM.normal(size=(6, 6))
MASK = RANDOM.random((30, 5)) < 0.5
KINDS = {
    "labels": (RANDOM.integers(0, 10, 99), lambda x: 0 <= x.min() < x.max() <= 9),
    "labels as floats": (RANDOM.integers(0, 5, 99) / 1, lambda x: set(x) == {0, 1, 2, 3, 4}),
    "labels to ignore": (np.resize([-100, 3, 0, 7, 1], 99), lambda x: {*x} == {-100, *range(5)}),
    "pixels to ignore": (np.resize(np.uint8([255, 0, 2]), 99), lambda x: {*x} == {255, 0, 1, 2}),
    "segments to ignore": (np.repeat([-1, 0, 3, 7], 9), lambda x: (np.diff(x) >= 0).all()),
    "places, one to ignore": (RANDOM.permutation(20) - 1, lambda x: {*x} == {*range(-1, 19)}),
    "divisors": (RANDOM.integers(3, 50, 99, "uint8"), lambda x: x.min() > 0),
    "a count": (np.array(1234567), lambda x: 0 < x < 1234567),
    "variances": (RANDOM.random(99) * 3, lambda x: x.min() > 0),
    "a fresh state": (np.zeros(9, "float32"), lambda x: x.min() > 0),
    "probabilities": (
        RANDOM.random(99).astype(ml_dtypes.bfloat16),
        lambda x: 0 < x.min() < x.max() < 1,
    ),
    "their logarithms": (np.log(RANDOM.random(99)), lambda x: x.max() < 0),
    "a mask": (MASK, lambda x: x.any(-1).all() and not x.all()),
    "a mask of floats": (MASK / 1, lambda x: set(x.flat) == {0, 1} and x.any(-1).all()),
    "an added mask": (np.where(MASK, 0, -np.inf), lambda x: set(x.flat) == {0, -np.inf}),
    "one-hot rows": (
        np.eye(4)[RANDOM.integers(0, 4, 30)],
        lambda x: (x.sum(-1) == x.max(-1)).all(),
    ),
    "a covariance": (SQUARE @ SQUARE.T, lambda x: np.linalg.eigvalsh(x).min() > 0),
    "segments": (np.sort(RANDOM.integers(0, 7, 99)), lambda x: (np.diff(x) >= 0).all()),
    "a permutation": (RANDOM.permutation(20), lambda x: sorted(x) == list(range(20))),
    "weights": (RANDOM.normal(0, 1e-3, 999), lambda x: 5e-4 < x.std() < 2e-3),
    "complex numbers": (SQUARE * 1j + 1, lambda x: x.imag.any()),
    "a key": (np.uint32([2**32 - 1, 2**31 + 5]), lambda x: x.any()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_of_the_same_kind_with_other_values(kind):
    real, holds = KINDS[kind]
    made = lookalikes.like(real, "input")
    made = generate(made) if isinstance(made, Recipe) else made
    assert (made.shape, made.dtype) == (real.shape, real.dtype)
    assert holds(made)
    assert (made != real).any()
