"""Stands in for an output that is too large to store, and still covers every element.

A sketch is one float64 vector: a seeded sample of the elements, and then a few numbers for each
block of consecutive elements. Before it goes into those, each element is divided by a power of 16
near its own budget, so that a loose element cannot hide a fault in a tight one.
"""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import shared
from xla_golden.numerics.recipe import Recipe

#: A case's outputs are stored whole up to this many elements in all, which is about 1.5 MB.
_MOST_WHOLE = 1 << 18
#: Beyond that, they get about this many numbers together, and each at least `_FEWEST`.
_NUMBERS, _FEWEST = 160_000, 80
#: One level is this many powers of 2. An element at the last level may be anything.
_LEVEL_BITS, _FREE = 4, 127
#: 2**16 over the golden ratio. Of all steps, this one keeps nearby elements' weights most apart.
_GOLDEN_STEP = 40503
#: A limit that any digest meets. Infinity would count as an element that was not compared.
_ANY_DIGEST = 2.0**64


@dataclass(frozen=True)
class Sketch:
    #: Of the output itself.
    shape: tuple[int, ...]
    dtype: str
    samples: int
    blocks: int
    #: The output must be exact, so each block has a digest; and that counts the signs of zeros.
    exact: bool = False
    signed_zeros: bool = False
    #: Each element is divided by `2**exponent * 16**level`. Sketches of format 2 have neither,
    #: and have a single sum, whose weights are 1 and -1.
    exponent: int | None = field(default=None, compare=False)
    levels: Any = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if (
            min(*self.shape, self.samples, self.blocks) < 1
            or max(self.samples, self.blocks) > self.size
            or (self.levels is not None and self.levels.shape != self.shape)
        ):
            raise ValueError(f"a sketch of {list(self.shape)} cannot have those sizes")

    @property
    def size(self) -> int:
        """The count of real numbers in the output; a complex number is two."""
        return math.prod(self.shape) * (2 if self.dtype.startswith("complex") else 1)

    @property
    def parts(self) -> list[str]:
        """What the numbers of each block are."""
        sums = ["weighted sum"] * (1 if self.exponent is None else 2)
        return [*sums, "norm", "count of NaN and infinity", *["digest"] * self.exact]

    @property
    def length(self) -> int:
        return self.samples + len(self.parts) * self.blocks

    def weighs_as(self, other: "Sketch") -> bool:
        """Whether the numbers of the two sketches' blocks can be compared."""
        return (self, self.exponent) == (other, other.exponent) and np.array_equal(
            self.levels, other.levels
        )

    def levels_from(self, other: "Sketch") -> Array:
        """Returns how many levels each element's divisor is from that in another sketch."""
        shift = ((self.exponent or 0) - (other.exponent or 0)) / _LEVEL_BITS
        return np.asarray(abs(self.levels.astype(np.float32) - other.levels + shift))

    def fits(self, values: Array) -> bool:
        return (values.shape, values.dtype.name) == (self.shape, self.dtype)

    @np.errstate(all="ignore")
    def of(self, values: Array) -> Array:
        """Returns the sketch of an output."""
        reals = _reals(values)
        signs = shared(Recipe("integers", (self.size,), "int8", (0, 2), 1)) * 2 - 1
        marks = np.isnan(reals) + np.int8(2) * np.isposinf(reals) + np.int8(5) * np.isneginf(reals)
        scaled = self._scaled(np.where(marks, 0.0, reals))
        if self.exponent is None:
            numbers = [self._sums(scaled * signs), self._norms(scaled)]
            if not dtypes.is_inexact(values.dtype):  # float64 cannot hold a large one's low bits
                marks = values.reshape(-1).astype(np.uint32).astype(np.float64)
        else:
            numbers = [
                *(self._sums(scaled * each) for each in self._weights()),
                self._norms(scaled),
            ]
            # Fewer bits compress better.
            mantissas, exponents = np.frexp(numbers)
            numbers = list(np.ldexp(np.rint(mantissas / self._unit) * self._unit, exponents))
            marks, signs = marks * (self._each(self.levels) != _FREE), self._weights()[0]
        numbers += [self._sums(marks * signs), *([self._digests(values)] if self.exact else [])]
        return np.concatenate([reals[self._sampled()], *numbers])

    @np.errstate(all="ignore")
    def limits(self, limits: Array, values: Array) -> Array:
        """Turns the budgets of an output's elements into those of its sketch.

        Under weights of both signs, errors add up as independent ones do. So a sum gets twice the
        norm of its elements' budgets, or their plain sum if that is less.
        """
        each = self._each(dtypes.widened(limits))
        norms, total = self._norms(scaled := self._scaled(each)), self._sums(scaled)
        finite = np.nan_to_num(_reals(values), nan=0.0, posinf=0.0, neginf=0.0)
        rounding = self._rounding * self._norms(self._scaled(finite))
        sums = np.minimum(2 * norms, total) + self._root * rounding
        free = np.isinf(total) if dtypes.is_inexact(values.dtype) else total > 0
        marks, digests = np.where(free, np.inf, 0.0), (self._sums(each) > 0) * _ANY_DIGEST
        return self._joined(each[self._sampled()], sums, norms + rounding, marks, digests)

    def fixed_limits(self, sketched: Array, rtol: float, atol: float, reached: bool) -> Array:
        """Returns the sketch's limits if each element may move by `atol + rtol * |value|`.

        If all may go that far at once, a sum gets seven standard deviations, or its worst case.
        """
        sample = np.nan_to_num(np.abs(sketched[: self.samples]), nan=0.0, posinf=0.0)
        norms = sketched[self.samples :].reshape(-1, self.blocks)[self.parts.index("norm")]
        moved = (rtol + self._rounding) * norms
        if atol:
            moved = moved + self._norms(self._scaled(np.full(self.size, atol)))
        sums, zeros = min(self._root, 7 if reached else 2) * moved, np.zeros(self.blocks)
        digests = zeros + _ANY_DIGEST * bool(rtol or atol)
        return self._joined(atol + rtol * sample, sums, moved, zeros, digests)

    def place(self, position: int) -> str:
        """Says which elements a number of the sketch stands for."""
        if position < self.samples:
            return self._index(self._sampled()[position])
        part, block = divmod(position - self.samples, self.blocks)
        first, last = block * self.size // self.blocks, (block + 1) * self.size // self.blocks - 1
        return f"{self.parts[part]} of {self._index(first)} to {self._index(last)}"

    def _joined(self, sample: Array, sums: Array, norms: Array, marks: Array, bits: Array) -> Array:
        repeated = [sums] * self.parts.index("norm")
        return np.concatenate([sample, *repeated, norms, marks, bits])[: self.length]

    @property
    def _root(self) -> float:
        return math.sqrt(math.ceil(self.size / self.blocks))

    @property
    def _unit(self) -> float:
        """The relative precision to which a block's numbers are kept."""
        return 2.0**-53 if self.dtype in ("float64", "complex128") else 2.0**-28

    @property
    def _rounding(self) -> float:
        """The error of a block's own numbers, as a share of its norm. NumPy may reorder a sum."""
        return 2 * self._unit + self._root * 2.0**-51

    def _weights(self) -> list[Array]:
        """Two sets, of sizes from 1/2 to 1, so that an exchange of two elements moves a sum.

        In the first, nearby elements never have like weights. The second is random.
        """
        even = np.arange(self.size, dtype=np.uint32).astype(np.uint16) * np.uint16(_GOLDEN_STEP)
        drawn = shared(Recipe("integers", (self.size,), "int16", (-(1 << 15), 1 << 15), 3))
        halves = (each.view(np.int16) * 2.0**-16 for each in (even, drawn))
        return [each + np.copysign(0.5, each) for each in halves]

    def _each(self, per_element: Array) -> Array:
        return np.repeat(per_element.reshape(-1), self.size // per_element.size)

    def _scaled(self, numbers: Array) -> Array:
        if self.exponent is None:
            return numbers
        levels = self._each(self.levels).astype(np.int32)
        return np.where(
            levels == _FREE, 0, np.ldexp(numbers, -self.exponent - _LEVEL_BITS * levels)
        )

    def _digests(self, values: Array) -> Array:
        if dtypes.is_inexact(values.dtype):  # the bits of a NaN differ between processors
            values = _reals(values) + (-0.0 if self.signed_zeros else 0.0)
            values[np.isnan(values)] = np.nan
        else:
            values = values.reshape(-1).astype(np.int64)
        blocks = np.split(values, self._starts()[1:])
        return np.array([int.from_bytes(hashlib.sha256(e.data).digest()[:4]) for e in blocks])

    def _index(self, position: int) -> str:
        element = position * math.prod(self.shape) // self.size
        return f"[{', '.join(map(str, np.unravel_index(element, self.shape)))}]"

    def _sampled(self) -> Array:
        """Picks one position from each of `samples` equal stretches."""
        ends = np.arange(self.samples + 1) * self.size // self.samples
        offsets = shared(Recipe("integers", (self.samples,), "int64", (0, 1 << 62), 2))
        return np.asarray(ends[:-1] + offsets % np.diff(ends))

    def _starts(self) -> Array:
        return np.arange(self.blocks) * self.size // self.blocks

    def _sums(self, numbers: Array) -> Array:
        return np.asarray(np.add.reduceat(numbers, self._starts(), dtype=np.float64))

    def _norms(self, numbers: Array) -> Array:
        if self.dtype in ("float64", "complex128"):  # whose squares can overflow
            return np.asarray(np.hypot.reduceat(np.abs(numbers), self._starts()))
        return np.asarray(np.sqrt(self._sums(numbers * numbers)))


def choose(
    outputs: Arrays, limits: Arrays, signed_zeros: tuple[str, ...] = ()
) -> dict[str, Sketch]:
    """Returns sketches for the largest outputs, if the outputs are too large together."""
    sizes = sorted(values.size for values in outputs.values())
    if sum(sizes) <= _MOST_WHOLE:
        return {}
    left, share = _NUMBERS, 0
    for count, size in enumerate(sizes):  # what small outputs leave goes to the large ones
        share = max(left // (len(sizes) - count), _FEWEST)
        if size > share:
            break
        left -= size
    return {
        name: _fitted(values, limits[name], share, name in signed_zeros)
        for name, values in outputs.items()
        if values.size > share
    }


def applied(sketches: Mapping[str, Sketch], outputs: Arrays) -> dict[str, Array]:
    """Replaces each output by its sketch, if it has one and still has that shape and type."""
    return {
        name: sketches[name].of(values)
        if name in sketches and sketches[name].fits(values)
        else values
        for name, values in outputs.items()
    }


@np.errstate(all="ignore")
def _fitted(values: Array, limits: Array, share: int, signed: bool) -> Sketch:
    kind, exact = (values.shape, values.dtype.name, share // 4, share // 5), not limits.any()
    if exact:
        return Sketch(*kind, exact, signed, 0, np.zeros(values.shape, np.int8))
    # An exact element counts as one with a budget of an ulp, and an exact zero as a typical one.
    sizes = np.nan_to_num(np.abs(dtypes.widened(values)), nan=0.0, posinf=0.0)
    scales = np.where(limits > 0, limits, sizes * dtypes.epsilon(values.dtype))
    exponents, usable = np.frexp(scales)[1], np.isfinite(scales) & (scales > 0)
    # Most elements then share level 0, and compress to almost nothing.
    typical = int(np.median(exponents[usable])) if usable.any() else 0
    levels = np.clip((exponents - typical + 2) // _LEVEL_BITS, -_FREE, _FREE - 1) * usable
    levels = np.where(np.isinf(limits), _FREE, levels).astype(np.int8)
    return Sketch(*kind, exponent=typical, levels=levels)


def _reals(values: Array) -> Array:
    return np.ascontiguousarray(dtypes.widened(values)).reshape(-1).view(np.float64)
