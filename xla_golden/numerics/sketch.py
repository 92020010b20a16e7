"""Stands in for an output that is too large to store, and still covers every element.

A sketch is one float64 vector: a seeded sample of the elements, and then three numbers for each
block of consecutive elements. Those are the sum under seeded signs, which any fault moves, even an
exchange of two elements; the Euclidean norm; and a signed count of what is not finite.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import shared
from xla_golden.numerics.recipe import Recipe

#: A case's outputs are stored whole up to this many elements in all, which is about 1.5 MB.
_MOST_WHOLE = 1 << 18
#: Beyond that, they get about this many numbers together, and each at least `_FEWEST`.
_NUMBERS, _FEWEST = 160_000, 80


@dataclass(frozen=True)
class Sketch:
    #: Of the output itself.
    shape: tuple[int, ...]
    dtype: str
    samples: int
    blocks: int

    def __post_init__(self) -> None:
        if (
            min(*self.shape, self.samples, self.blocks) < 1
            or max(self.samples, self.blocks) > self.size
        ):
            raise ValueError(f"a sketch of {list(self.shape)} cannot have those sizes")

    @property
    def size(self) -> int:
        """The count of real numbers in the output; a complex number is two."""
        return math.prod(self.shape) * (2 if self.dtype.startswith("complex") else 1)

    @property
    def length(self) -> int:
        return self.samples + 3 * self.blocks

    def fits(self, values: Array) -> bool:
        return (values.shape, values.dtype.name) == (self.shape, self.dtype)

    def of(self, values: Array) -> Array:
        """Returns the sketch of an output."""
        reals = _reals(values)
        finite = np.where(np.isfinite(reals), reals, 0.0)
        if dtypes.is_inexact(values.dtype):
            marks = np.isnan(reals) + 2.0 * np.isposinf(reals) + 5.0 * np.isneginf(reals)
        else:  # float64 cannot hold the low bits of large integers
            marks = values.reshape(-1).astype(np.uint32).astype(np.float64)
        signs = shared(Recipe("integers", (self.size,), "int8", (0, 2), 1)) * 2 - 1
        sums, counts = self._sums(finite * signs), self._sums(marks * signs)
        return np.concatenate([reals[self._sampled()], sums, self._norms(finite), counts])

    def limits(self, limits: Array, values: Array) -> Array:
        """Turns the budgets of an output's elements into those of its sketch.

        Under random signs, errors add up as independent ones do. So a sum gets twice the norm of
        its elements' budgets, or their plain sum if that is less.
        """
        each = np.repeat(dtypes.widened(limits).reshape(-1), self.size // limits.size)
        norms, total = self._norms(each), self._sums(each)
        magnitudes = np.nan_to_num(np.abs(_reals(values)), nan=0.0, posinf=0.0)
        # The sums are themselves rounded, in an order that NumPy may change.
        rounding = self._sums(magnitudes * 2.0**-51) * math.sqrt(self.size / self.blocks)
        free = np.isinf(total) if dtypes.is_inexact(values.dtype) else total > 0
        parts = [np.minimum(2 * norms, total) + rounding, norms + rounding]
        return np.concatenate([each[self._sampled()], *parts, np.where(free, np.inf, 0.0)])

    def fixed_limits(self, sketched: Array, rtol: float, atol: float, reached: bool) -> Array:
        """Returns the sketch's limits if each element may move by `atol + rtol * |value|`.

        If all may go that far at once, a sum gets seven standard deviations, or its worst case.
        """
        sample = np.nan_to_num(np.abs(sketched[: self.samples]), nan=0.0, posinf=0.0)
        norms = sketched[self.samples + self.blocks :][: self.blocks]
        root = math.sqrt(math.ceil(self.size / self.blocks))
        moved = atol * root + max(rtol, 2.0**-40) * norms
        sums = min(root, 7 if reached else 2) * moved
        return np.concatenate([atol + rtol * sample, sums, moved, np.zeros(self.blocks)])

    def place(self, position: int) -> str:
        """Says which elements a number of the sketch stands for."""
        if position < self.samples:
            return self._index(self._sampled()[position])
        part, block = divmod(position - self.samples, self.blocks)
        first, last = block * self.size // self.blocks, (block + 1) * self.size // self.blocks - 1
        what = ("signed sum", "norm", "check sum")[part]
        return f"{what} of {self._index(first)} to {self._index(last)}"

    def _index(self, position: int) -> str:
        element = position * math.prod(self.shape) // self.size
        return f"[{', '.join(map(str, np.unravel_index(element, self.shape)))}]"

    def _sampled(self) -> Array:
        """Picks one position from each of `samples` equal stretches."""
        ends = np.arange(self.samples + 1) * self.size // self.samples
        offsets = shared(Recipe("integers", (self.samples,), "int64", (0, 1 << 62), 2))
        return np.asarray(ends[:-1] + offsets % np.diff(ends))

    def _sums(self, numbers: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(
                np.add.reduceat(numbers, np.arange(self.blocks) * self.size // self.blocks)
            )

    def _norms(self, numbers: Array) -> Array:
        starts = np.arange(self.blocks) * self.size // self.blocks
        if self.dtype in ("float64", "complex128"):  # whose squares can overflow
            return np.asarray(np.hypot.reduceat(np.abs(numbers), starts))
        return np.asarray(np.sqrt(self._sums(numbers * numbers)))


def choose(outputs: Arrays) -> dict[str, Sketch]:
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
        name: Sketch(values.shape, values.dtype.name, share // 4, share // 4)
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


def _reals(values: Array) -> Array:
    return np.ascontiguousarray(dtypes.widened(values)).reshape(-1).view(np.float64)
