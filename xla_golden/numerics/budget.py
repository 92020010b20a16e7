"""Turns the deviations of perturbed interpreter runs into error budgets.

docs/reference/budgets.md explains the method and the constants.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.compare import Candidates, Expected, Precision
from xla_golden.numerics.dtypes import Array, Arrays

#: Nudges are this many times the standard deviation of the rounding that they stand for.
_AMPLIFICATION = 8.0
#: A budget is at least this many standard deviations of real rounding.
_LEAST_SIGMAS = 12.0
#: The chance that is accepted of any false alarm in an output, were all errors Gaussian.
_FALSE_ALARM = 1e-3
#: With fewer runs than this, an element's own spread is too uncertain to stand alone.
_FEW_RUNS = 6
#: A jump is allowed with this much room for the rounding on its other side.
_JUMP_MARGIN = 1.125
_MATMUL_SIGMAS = 8.0
#: The error of these matmul runs, in units of rounding to bfloat16.
_MATMUL_SCALE = {"bfloat16": 1.0, "coarse": 5.5}

#: Gives, by output, how many times its deviation in a run it may move.
Margin = Callable[[str], float]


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
    def rms(self) -> Array:
        return np.asarray(self._norm / math.sqrt(max(self.runs, 1)))


def deviation(got: Array, expected: Array) -> Array:
    """How far a perturbed run is from the reference; nothing if rounding changed its size.

    Shapes are exact, so such a run says nothing about the elements of the recorded shape.
    """
    if got.shape != expected.shape:
        return np.zeros(expected.shape)
    gap = compare.distance(got, expected)
    if np.isinf(gap).any() and (edge := _on_an_edge(got, expected)).any():
        # Such a value is a candidate. Real rounding can come nearer to a pole than a nudge does.
        return np.where(edge, _AMPLIFICATION * compare.magnitude(got), gap)
    return gap


def _on_an_edge(got: Array, expected: Array) -> Array:
    """Per real element, whether a run turned it into NaN or infinity, or back."""
    real = dtypes.is_inexact(expected.dtype) and expected.dtype.kind != "c"
    if not real or got.shape != expected.shape or (np.isfinite(got) & np.isfinite(expected)).all():
        return np.zeros((), bool)
    return np.asarray(np.isinf(compare.distance(got, expected)))


def full_budget(noise: Spread, precise: Array | None) -> Array:
    """The budget at full precision, from the nudged runs and the high-precision one."""
    expected = noise.expected
    own_error = deviation(expected if precise is None else precise, expected)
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
        # Where the nudges scramble most values, they do not move them eight times as far as real
        # rounding does: a value cannot be more than scrambled.
        if 2 * np.count_nonzero(2 * noise.rms > compare.magnitude(expected)) > expected.size:
            sigmas *= 2
        statistical = np.maximum(spread * (sigmas / _AMPLIFICATION), noise.largest)
        return np.asarray(statistical + 2 * own_error)


@dataclass
class Slack:
    """What the outputs may be at one precision. It grows with each run that crosses a jump."""

    expected: Arrays
    limits: dict[str, Array]
    #: The outputs that may take only values that some run gave.
    indices: Collection[str]
    candidates: dict[str, Candidates] = field(default_factory=dict)
    #: For each output of whole numbers, the least and the greatest values of all runs.
    ranges: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def allow(self, got: Arrays, margin: Margin) -> bool:
        """Makes room for a run's results, and says whether an index took a new value."""
        for name in got.keys() - self.indices:
            if (gap := deviation(got[name], self.expected[name])).any():
                inexact = dtypes.is_inexact(self.expected[name].dtype)
                with np.errstate(over="ignore"):
                    gap = gap * (_JUMP_MARGIN * margin(name) if inexact else 1)
                self.limits[name] = np.maximum(self.limits[name], gap)
        return self.observe(got)

    def observe(self, got: Arrays) -> bool:
        """Allows what no distance can: a run's indices, and values that turn finite or not."""
        for name in got.keys() - self.indices:
            values, expected = got[name], self.expected[name]
            if name in self.ranges and values.shape == expected.shape:
                (low, high), seen = self.ranges[name], dtypes.widened(values)
                self.ranges[name] = np.minimum(low, seen), np.maximum(high, seen)
                if not _is_whole(values):
                    del self.ranges[name]
            if (edge := _on_an_edge(values, expected)).any():
                # Rounding that reaches one side of log(0) or 1/0 can reach the point itself.
                for other in (np.nan, np.inf, -np.inf, values):
                    self.add_candidates({name: np.where(edge, other, dtypes.widened(expected))})
        return self.add_candidates({name: got[name] for name in got if name in self.indices})

    def keep_sides(self) -> None:
        """Lets a whole number that only flipped to one neighbour, as a floor does, be just that."""
        for name, (low, high) in self.ranges.items():
            flips = (high - low == 1) & (self.limits[name] < 2)
            self.limits[name] = np.where(flips, 0.0, self.limits[name])
            for end in (low, high):
                self.add_candidates({name: np.where(flips, end, self.expected[name])})

    def give_up(self, name: str, settled: int) -> None:
        """Lets each element be anything that gained a candidate after the first `settled`."""
        positions, values = self.candidates[name]
        self.limits[name] = limit = self.limits[name].copy()
        limit.flat[positions[settled:]] = np.inf
        bounded = np.isfinite(limit.flat[positions])
        self.candidates[name] = Candidates(positions[bounded], values[bounded])

    def add_candidates(self, got: Arrays) -> bool:
        """Allows these very values too, and says whether any was new."""
        grew = False
        for name, values in got.items():
            expected, limit = self.expected[name], self.limits[name]
            known = self.candidates.get(name, Candidates(np.zeros(0, int), expected.flat[:0]))
            if values.shape != expected.shape:
                continue
            with np.errstate(all="ignore"):
                values = values.astype(expected.dtype)
            new = (compare.distance(values, expected) > limit) & ~known.admit(values, limit)
            if (positions := np.flatnonzero(new)).size:
                first, grew = np.setdiff1d(positions, known.positions), True
                self.candidates[name] = Candidates(
                    np.concatenate([known.positions, first, positions]),
                    np.concatenate([known.values, expected.flat[first], values.flat[positions]]),
                )
        return grew


def first_ranges(outputs: Arrays) -> dict[str, tuple[Array, Array]]:
    """Returns what `Slack.ranges` starts from."""
    wide = {name: dtypes.widened(values) for name, values in outputs.items() if _is_whole(values)}
    return {name: (values, values) for name, values in wide.items()}


def _is_whole(values: Array) -> bool:
    """Whether all are whole numbers, and not for want of bits."""
    if values.dtype.kind not in "iuf" or (values.dtype.kind == "f" and values.itemsize < 4):
        return False
    return bool(((np.rint(wide := dtypes.widened(values)) == wide) & (abs(wide) < 1 << 16)).all())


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
