"""Turns the deviations of perturbed interpreter runs into error budgets.

docs/reference/budgets.md explains the method and the constants.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.compare import Expected, Precision
from xla_golden.numerics.dtypes import Array

#: Nudges are this many times the standard deviation of the rounding that they stand for.
_AMPLIFICATION = 8.0
#: A budget is at least this many standard deviations of real rounding.
_LEAST_SIGMAS = 12.0
#: The chance that is accepted of any false alarm in an output, were all errors Gaussian.
_FALSE_ALARM = 1e-3
#: With fewer runs than this, an element's own spread is too uncertain to stand alone.
_FEW_RUNS = 6
#: Smooth rounding never makes one run's deviation this many times that of the others.
_JUMP = 64
_MATMUL_SIGMAS = 8.0
#: The error of these matmul runs, in units of rounding to bfloat16.
_MATMUL_SCALE = {"bfloat16": 1.0, "coarse": 5.5}


@dataclass
class Spread:
    """The running size of one output's deviations from its reference."""

    expected: Array
    runs: int = 0

    def __post_init__(self) -> None:
        self.largest: Array = np.zeros(self.expected.shape)
        self._norm: Array = np.zeros(self.expected.shape)

    def add(self, got: Array, scale: float = 1.0) -> None:
        gap = deviation(got, self.expected)
        self.runs += 1
        self.largest = np.maximum(self.largest, gap)
        with np.errstate(over="ignore"):
            self._norm = np.hypot(self._norm, gap / scale)

    @property
    def jumped(self) -> bool:
        """Whether one run alone moved an element far more than all the others did."""
        with np.errstate(all="ignore"):
            others = np.sqrt((self._norm / self.largest) ** 2 - 1) / math.sqrt(
                max(self.runs - 1, 1)
            )
            return bool(((others > 0) & (others < 1 / _JUMP)).any())

    @property
    def rms(self) -> Array:
        return np.asarray(self._norm / math.sqrt(max(self.runs, 1)))


def deviation(got: Array, expected: Array) -> Array:
    """How far a perturbed run is from the reference; nothing if rounding changed its size.

    Shapes are exact, so such a run says nothing about the elements of the recorded shape.
    """
    if got.shape != expected.shape:
        return np.zeros(expected.shape)
    return compare.distance(got, expected)


def full_budget(noise: Spread, precise: Array | None) -> Array:
    """The budget at full precision, from the nudged runs and the high-precision one."""
    expected = noise.expected
    own_error = np.zeros(expected.shape)
    if precise is not None:
        with np.errstate(all="ignore"):
            own_error = deviation(precise.astype(expected.dtype), expected)
    if not dtypes.is_inexact(expected.dtype):
        return np.asarray(np.maximum(noise.largest, own_error))
    if noise.runs < _FEW_RUNS:
        # So few nudges can cancel in an element, which then seems exact. Only a zero is believed.
        moves = (noise.rms > 0) | (expected != 0)
        spread, sigmas = np.maximum(noise.rms, compare.typical(noise.rms) * moves), 24.0
    else:
        # One run mirrors another, and adds no degree of freedom.
        spread, sigmas = noise.rms, _sigmas(expected.size, noise.runs - 1)
    with np.errstate(over="ignore"):
        statistical = np.maximum(spread * (sigmas / _AMPLIFICATION), noise.largest)
        return np.asarray(statistical + 2 * own_error)


def outliers(noise: Spread, before: Array) -> compare.Outliers:
    """Returns the outliers to allow in an updated variable; `before` is its value at the start.

    They may go beyond the largest jump that any run saw in it, and beyond a typical update that
    changes its sign.
    """
    seen = float(noise.largest[np.isfinite(noise.largest)].max(initial=0))
    reach = 2.5 * max(seen, compare.typical(deviation(before, noise.expected)))
    return compare.Outliers(most_outliers(before, noise.expected), reach)


def most_outliers(before: Array, after: Array) -> int:
    """Returns a tenth of the elements that a step moved, so that no update can be lost whole.

    An embedding moves in few of its rows. What weight decay does to the others does not count.
    """
    update = deviation(before, after)
    update = update[np.isfinite(update) & (update > 0)]
    if not update.size:
        return 0
    update /= update.max()
    return int(np.count_nonzero(update > 0.01 * np.average(update, weights=update))) // 10


def matmul_budgets(full: Array, noise: Spread, runs: dict[str, Array]) -> dict[Precision, Array]:
    """The budgets for TF32 and bfloat16 matmuls, from runs with coarsened operands."""
    expected = noise.expected
    coarse = Spread(expected)
    for kind, scale in _MATMUL_SCALE.items():
        if kind in runs:
            coarse.add(runs[kind], scale)
    # Some kernels truncate to TF32. That error is one-sided, so it is allowed for as it was seen.
    seen_in_tf32 = deviation(runs["tf32"], expected) if "tf32" in runs else coarse.largest / 2
    if not dtypes.is_inexact(expected.dtype):
        seen = np.maximum(seen_in_tf32, deviation(runs["bfloat16"], expected))
        return {"tf32": np.maximum(full, seen), "bfloat16": np.maximum(full, coarse.largest)}
    # Two runs are few for one element, but many for the whole output. The nudged runs say how
    # sensitive each element is, and these say how much larger everything becomes.
    with np.errstate(all="ignore"):
        growth = compare.typical(coarse.rms / noise.rms)
        pooled = np.where((coarse.rms > 0) & np.isfinite(noise.rms), growth * noise.rms, 0.0)
        if expected.dtype.itemsize < 4 and coarse.largest.any():
            # A narrow type's last rounding hides small errors in most runs, and not in all.
            pooled = np.maximum(
                pooled, dtypes.epsilon(expected.dtype) * compare.magnitude(expected)
            )
        spread = np.maximum(coarse.rms, pooled) * _MATMUL_SIGMAS
        tf32 = np.where(np.isfinite(spread), spread / 8, 0.0)
        return {
            "tf32": full + tf32 + seen_in_tf32,
            "bfloat16": full + np.maximum(spread, coarse.largest),
        }


def for_eager(expected: Expected) -> Expected:
    """Widens the limits for eager TensorFlow, which may use other algorithms than XLA.

    Its ELU, for one, subtracts 1 from `exp(x)`: an error on the scale of the output as a whole.
    """
    limits = dict(expected.limits)
    for name in limits:
        if dtypes.is_inexact(dtype := expected.dtype(name)):
            unit = (16 if dtype.itemsize >= 4 else 1) * dtypes.epsilon(dtype)
            scale = compare.typical(compare.magnitude(expected.elements(name)[0]))
            with np.errstate(over="ignore"):
                limits[name] = 4.0 * dtypes.widened(limits[name]) + expected.fixed_limit(
                    name, unit, unit * scale, reached=False
                )
    return replace(expected, limits=limits, signed_zeros=())


def stored(budget: Array, expected: Array) -> Array:
    """Rounded up to four significant bits, so that it compresses to about a byte an element."""
    if not dtypes.is_inexact(expected.dtype):
        return np.asarray(budget, np.float64)
    with np.errstate(all="ignore"):
        mantissa, exponent = np.frexp(budget)
        rounded = np.ldexp(np.ceil(mantissa * 16) / 16, exponent)
        # Infinity means "anything goes", which a large finite budget must not become.
        rounded = np.where(np.isfinite(budget) & np.isinf(rounded), budget, rounded)
        narrow = rounded.astype(np.float32)
    return np.asarray(narrow if np.array_equal(narrow, rounded) else rounded)


def _sigmas(elements: int, freedom: int) -> float:
    """How many estimated standard deviations no element exceeds, by the tail of Student's t."""
    density = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    tail = 2 * density * freedom ** (freedom / 2 - 1) / math.sqrt(math.pi)
    return max(_LEAST_SIGMAS, float((tail * elements / _FALSE_ALARM) ** (1 / freedom)))
