"""Describes for a reviewer how an output or its budget moved. Nothing here decides a check."""

import math
from dataclasses import dataclass

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.compare import Expected
from xla_golden.numerics.dtypes import Array
from xla_golden.verdict.evidence import LEVEL_ENDS, LEVELS, MAP_COLUMNS, MAP_ROWS, ErrorPicture

#: Outputs of one case that get a picture: a training step has hundreds.
MOST_PICTURES = 8


def picture(name: str, got: Array, against: Expected) -> ErrorPicture:
    """Draws the errors of an output that has the expected shape, and is not empty."""
    expected = against.outputs[name]
    over = against.times_over(name, got).reshape(-1)
    levels = np.where(np.isfinite(over), np.searchsorted(LEVEL_ENDS, over), LEVELS - 1)
    split = _fullest_split(expected.shape)
    grid = levels.reshape(math.prod(expected.shape[:split]), -1)
    for axis, most in enumerate((MAP_ROWS, MAP_COLUMNS)):
        # The maximum, so that one wrong element in a million stays visible.
        step = math.ceil(grid.shape[axis] / most)
        grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], step), axis)
    counts = tuple(np.bincount(levels, minlength=LEVELS).tolist())
    cells = tuple("".join(map(str, row)) for row in grid.tolist())
    return ErrorPicture(expected.shape, counts, split, cells)


def _fullest_split(shape: tuple[int, ...]) -> int:
    def cells(split: int) -> int:
        return min(math.prod(shape[:split]), MAP_ROWS) * min(math.prod(shape[split:]), MAP_COLUMNS)

    return max(reversed(range(len(shape))), key=cells, default=0)


@dataclass(frozen=True)
class Growth:
    """How one output's new budgets compare with its old ones."""

    #: The elements whose budget is larger.
    elements: int
    #: The median of new over old, among the elements that have a finite budget in both.
    median: float
    #: The largest finite budget, new over old; infinite if all were exact.
    peak: float
    #: The elements that had to be exact, and no longer have to.
    loosened: int
    #: The elements that may now be anything.
    unbounded: int


def growth(old: Array, new: Array) -> Growth:
    old, new = dtypes.widened(old), dtypes.widened(new)
    both = (old > 0) & (new > 0) & np.isfinite(old) & np.isfinite(new)
    before, after = (float(each[np.isfinite(each)].max(initial=0)) for each in (old, new))
    with np.errstate(over="ignore"):
        median = float(np.median(new[both] / old[both])) if both.any() else 1.0
    return Growth(
        int(np.count_nonzero(new > old)),
        median,
        after / before if before else math.inf if after else 1.0,
        int(np.count_nonzero((old == 0) & (new > 0))),
        int(np.count_nonzero(np.isinf(new) & np.isfinite(old))),
    )
