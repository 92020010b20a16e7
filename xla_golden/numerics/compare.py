"""Compares outputs with their expected values, element by element."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.sketch import Sketch

_WORST_SHOWN = 3
#: What a platform does with the operands of float32 dots and convolutions. "tpu" is "bfloat16",
#: with a TPU's coarser functions and emulated float64.
Precision = Literal["full", "tf32", "bfloat16", "tpu"]
#: Those whose budgets are measured and stored.
PRECISIONS: tuple[Precision, ...] = ("full", "tf32", "bfloat16")
ALL_PRECISIONS: tuple[Precision, ...] = (*PRECISIONS, "tpu")


class Outliers(NamedTuple):
    """What a golden of format 2 allows in a variable of an erratic step, beyond its budgets."""

    #: How many elements may be over budget.
    most: int
    #: How much further they may go.
    reach: float


class Candidates(NamedTuple):
    """The values that some elements of an output may have, as the index of a near tie may."""

    #: Positions in the flattened output. Each comes once for each of its values.
    positions: Array
    values: Array

    def admit(self, got: Array, limit: Array) -> Array:
        """Returns, for each element, whether it is within its limit of one of its candidates."""
        near = distance(got.flat[self.positions], self.values) <= limit.flat[self.positions]
        admitted = np.zeros(got.shape, bool)
        admitted.flat[self.positions[near]] = True
        return admitted

    def repeated(self, got: Array, expected: Array) -> list[int]:
        """Returns the positions whose index also stands at a rank that is tied with theirs."""
        found, row = [], expected.shape[-1] if expected.ndim else 1
        for position in np.unique(self.positions[(got != expected).flat[self.positions]]):
            start = position - position % row
            for twin in start + np.flatnonzero(got.flat[start : start + row] == got.flat[position]):
                rivals = self.values[self.positions == twin]
                if twin != position and expected.flat[position] in rivals:
                    found.append(int(position))
        return found


@dataclass(frozen=True)
class Budgets:
    """How far rounding may move each element of each output."""

    #: Per precision and output, the distance allowed from the expected value. An infinite
    #: one marks an element that rounding turns into NaN or infinity, or back.
    limits: Mapping[Precision, Arrays]
    #: The outputs whose zeros have the same sign under any compiler.
    signed_zeros: tuple[str, ...] = ()
    #: The interpreter runs behind them, in words.
    method: str = ""
    #: Only read, and never measured.
    outliers: Mapping[str, Outliers] = field(default_factory=dict)
    #: Per precision, for the outputs that have any.
    candidates: Mapping[Precision, Mapping[str, Candidates]] = field(default_factory=dict)


#: Stands in a list of wrong elements for a fault of the output as a whole, such as its shape.
WHOLE_OUTPUT = np.array([-1])


@dataclass(frozen=True, eq=False)
class Mismatch:
    output: str
    #: The rest of a sentence that starts with the output's name.
    message: str
    #: The worst element's distance over its budget; infinite where nothing may differ.
    times_over: float = np.inf
    #: The wrong elements' positions in the flattened output.
    elements: Array = field(default_factory=lambda: WHOLE_OUTPUT)

    @property
    def in_values(self) -> bool:
        """False if the output is missing, new, or of another shape or type."""
        return bool(self.elements[0] >= 0)


@dataclass(frozen=True)
class Expected:
    """What an answer is held against. This is the one rule by which outputs are compared."""

    outputs: Arrays
    #: Each element's allowed distance from its expected value.
    limits: Arrays
    #: The outputs whose zeros must keep their sign.
    signed_zeros: tuple[str, ...] = ()
    #: The outputs that are sketches here, and must be in an answer too.
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    #: As in `Budgets`.
    outliers: Mapping[str, Outliers] = field(default_factory=dict)
    candidates: Mapping[str, Candidates] = field(default_factory=dict)
    #: Whether the program sorts. Then a row of distinct indices must stay so.
    sorts: bool = False

    def fixed_limit(self, name: str, rtol: float, atol: float, reached: bool = True) -> Array:
        """Returns an output's limits under a tolerance. Whole numbers get none.

        `reached` says that all the elements may use the whole tolerance at once.
        """
        values = self.outputs[name]
        if not dtypes.is_inexact(self.dtype(name)):
            return np.zeros(values.shape)
        if sketch := self.sketches.get(name):
            return sketch.fixed_limits(values, rtol, atol, reached)
        return np.asarray(atol + rtol * magnitude(values))

    def on_several_devices(self) -> "Expected":
        """The partitioner joins parts by adding them to zeros. That loses a zero's sign, and may
        flush a subnormal.
        """
        limits = {
            n: np.maximum(e, dtypes.subnormals(self.outputs[n])) for n, e in self.limits.items()
        }
        return replace(self, limits=limits, signed_zeros=())

    def dtype(self, name: str) -> dtypes.DType:
        sketch = self.sketches.get(name)
        return dtypes.resolve(sketch.dtype) if sketch else self.outputs[name].dtype

    def elements(self, name: str) -> tuple[Array, Array]:
        """Returns an output's values and their limits; of a sketch, those in its sample."""
        end = self.sketches[name].samples if name in self.sketches else None
        return self.outputs[name].reshape(-1)[:end], self.limits[name].reshape(-1)[:end]

    def widest(self, name: str) -> Array:
        """Returns an output's limits, widened to reach each element's farthest candidate."""
        limits = self.limits[name]
        if tied := self.candidates.get(name):
            gaps = distance(tied.values, self.outputs[name].flat[tied.positions])
            limits = limits.astype(np.float64)
            np.maximum.at(limits.reshape(-1), tied.positions, gaps)
        return limits

    def mismatches(self, got: Arrays) -> list[Mismatch]:
        """Returns one for each output that is missing, new or outside its limits, worst first."""
        found = []
        for name, values in self.outputs.items():
            if name not in got:
                found.append(Mismatch(name, "is no longer produced"))
            elif (got[name].dtype, got[name].shape) != (values.dtype, values.shape):
                sketch = self.sketches.get(name)
                whole = (
                    np.broadcast_to(np.zeros((), self.dtype(name)), sketch.shape)
                    if sketch
                    else values
                )
                kinds = dtypes.describe(got[name]), dtypes.describe(whole)
                found.append(Mismatch(name, "is {}, expected {}".format(*kinds)))
            elif mismatch := _mismatch(name, got[name], self):
                found.append(mismatch)
        new = (name for name in got if name not in self.outputs)
        found += [Mismatch(name, "is new, and has no expected value") for name in new]
        return sorted(found, key=lambda each: -each.times_over)

    def times_over(self, name: str, got: Array) -> Array:
        """Returns each element's distance as a multiple of its limit; above 1 is a failure."""
        expected, limit = self.outputs[name], self.limits[name]
        over = times_over(got, expected, limit)
        if (allowed := self.outliers.get(name)) and 0 < np.count_nonzero(over > 1) <= allowed.most:
            wide = limit + self.fixed_limit(name, 0.0, allowed.reach, reached=False)
            over = np.where(over > 1, times_over(got, expected, wide), over)
        if candidates := self.candidates.get(name):
            over = np.where(candidates.admit(got, limit) & (over > 1), 0.0, over)
            if self.sorts and _has_distinct_rows(expected):
                over.flat[candidates.repeated(got, expected)] = np.inf
        if name not in self.signed_zeros:
            return over
        return np.where(flipped_zeros(got, expected) & (limit == 0), np.inf, over)

    def budget_used(self, got: Arrays) -> float:
        """Returns the worst element's share of its limit, over outputs of the right shape."""
        shares = (
            float(replace(self, signed_zeros=()).times_over(name, got[name]).max(initial=0))
            for name, values in self.outputs.items()
            if name in got and (got[name].dtype, got[name].shape) == (values.dtype, values.shape)
        )
        return max(shares, default=0.0)


def _has_distinct_rows(values: Array) -> bool:
    return values.dtype.kind in "iu" and values.ndim > 0 and bool(np.diff(np.sort(values)).all())


def distance(got: Array, expected: Array) -> Array:
    """Per element, as float64; infinite where a NaN or an infinity is not matched."""
    if not dtypes.is_inexact(expected.dtype):
        # In wrapping integers: float64 cannot tell large neighbours apart.
        wide = np.uint64 if expected.dtype == np.uint64 else np.int64
        a, b = got.astype(wide).reshape(-1), expected.astype(wide).reshape(-1)
        gap = np.maximum(a, b).view(np.uint64) - np.minimum(a, b).view(np.uint64)
        return gap.astype(np.float64).reshape(expected.shape)
    a, b = dtypes.widened(got), dtypes.widened(expected)
    with np.errstate(all="ignore"):
        if expected.dtype.kind == "c":
            return np.asarray(np.hypot(distance(a.real, b.real), distance(a.imag, b.imag)))
        if np.isfinite(gap := np.asarray(abs(a - b))).all():
            return gap
        same = (a == b) | (np.isnan(a) & np.isnan(b))
        return np.where(same, 0.0, np.where(np.isfinite(a) & np.isfinite(b), gap, np.inf))


def times_over(got: Array, expected: Array, limit: Array) -> Array:
    """Each element's distance as a multiple of its limit; above 1 is a failure."""
    gap = distance(got, expected)
    with np.errstate(all="ignore"):
        return np.where((gap == 0) | np.isposinf(limit), 0.0, gap / limit)


def flipped_zeros(got: Array, expected: Array) -> Array:
    """Per element, whether it, or a part of a complex one, is a zero of the other sign."""
    a, b = dtypes.widened(got), dtypes.widened(expected)
    if expected.dtype.kind == "c":
        return flipped_zeros(a.real, b.real) | flipped_zeros(a.imag, b.imag)
    return np.asarray((a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)))


def magnitude(array: Array) -> Array:
    """Absolute values as float64, with zero for NaN and infinity."""
    with np.errstate(all="ignore"):
        size = np.abs(dtypes.widened(array))
    return np.where(np.isfinite(size), size, 0.0)


def typical(values: Array) -> float:
    """Returns the median of the values that are finite and above zero."""
    usable = values[np.isfinite(values) & (values > 0)]
    return float(np.quantile(usable, 0.5, method="lower")) if usable.size else 0.0


def _mismatch(name: str, got: Array, against: Expected) -> Mismatch | None:
    expected, limit = against.outputs[name], against.limits[name]
    over = against.times_over(name, got)
    wrong = np.flatnonzero(~(over <= 1))
    if not wrong.size:
        return None
    worst = wrong[np.argsort(-over.reshape(-1)[wrong], kind="stable")[:_WORST_SHOWN]]
    most = float(over.flat[worst[0]])
    sketch = against.sketches.get(name)
    counted = "numbers of its sketch" if sketch else "elements"
    head = f"differs in {wrong.size} of {expected.size} {counted}"
    lines = [f"{head}, up to {_times(most)} over budget" if np.isfinite(most) else head]
    for flat in worst:
        index = ", ".join(map(str, np.unravel_index(flat, expected.shape)))
        place = sketch.place(flat) if sketch else f"[{index}]"
        ratio = float(over.flat[flat])
        excess = f"{_times(ratio)} the budget of {float(limit.flat[flat]):.2g}"
        wanted = str(expected.flat[flat])
        if (tied := against.candidates.get(name)) and flat in tied.positions:
            values = np.unique(tied.values[tied.positions == flat])
            wanted = f"one of {np.array2string(values, 200, threshold=8, separator=', ')}"
        lines.append(
            f"  {place} got {got.flat[flat]!s}, expected {wanted} "
            f"({excess if np.isfinite(ratio) else 'no rounding explains it'})"
        )
    return Mismatch(name, "\n".join(lines), most, wrong)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if 100 <= ratio < 1e9 else f"{ratio:.3g} times"


def centred_on(got: Arrays, expected: Expected) -> Expected:
    """Returns the same limits around other values. An output of another shape gets none."""
    limits = {
        name: expected.limits[name]
        if name in expected.limits and expected.limits[name].shape == values.shape
        else np.zeros(values.shape)
        for name, values in got.items()
    }
    fitting = {name for name in got if limits[name] is expected.limits.get(name)}
    candidates = {name: each for name, each in expected.candidates.items() if name in fitting}
    return replace(expected, outputs=got, limits=limits, signed_zeros=(), candidates=candidates)
