"""What a report draws for a finding. It travels in result files as JSON, so its size is bounded."""

import re
from dataclasses import dataclass

#: The upper ends of the levels of error, in budgets. One level more holds the larger finite
#: errors, and the last those that no rounding explains: a NaN, or a change where none may be.
LEVEL_ENDS = (0.0, 0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)
LEVELS = len(LEVEL_ENDS) + 2
FIRST_LEVEL_OVER = LEVEL_ENDS.index(1.0) + 1
MAP_ROWS, MAP_COLUMNS = 32, 64


class Evidence:
    """An `ErrorPicture` or an `HloChange`."""


@dataclass(frozen=True)
class ErrorPicture(Evidence):
    """How large one output's errors are, and where."""

    shape: tuple[int, ...]
    #: The number of elements at each level.
    histogram: tuple[int, ...]
    #: The axes before this one run down the map, and the others across.
    split: int
    #: The map's rows. Each digit is the worst level in a block of elements.
    cells: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.histogram) != LEVELS or min(self.histogram) < 0:
            raise ValueError(f"a histogram must have {LEVELS} counts")
        if not (
            0 < len(self.cells) <= MAP_ROWS
            and 0 < len(self.cells[0]) <= MAP_COLUMNS
            and all(re.fullmatch(f"[0-9]{{{len(self.cells[0])}}}", row) for row in self.cells)
        ):
            raise ValueError(f"an error map must be up to {MAP_ROWS} equal rows of digits")


@dataclass(frozen=True)
class HloChange(Evidence):
    """The structural diff of one snapshot, and the start of its line diff."""

    file: str
    #: Most important first: each sentence, and the same without this case's names and counts.
    changes: tuple[tuple[str, str], ...]
    #: How many changes there are besides.
    omitted: int
    #: Name, before and after.
    figures: tuple[tuple[str, int | None, int | None], ...]
    cause: str
    #: In unified format.
    diff: str
