"""Arrays described by how to generate them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    """A generated array: the same bits on every machine and NumPy version."""

    distribution: Literal["normal", "uniform", "integers"]
    shape: tuple[int, ...]
    dtype: str
    #: The mean and standard deviation of `normal`; otherwise the range, without its upper end.
    parameters: tuple[int | float, int | float]
    #: None stands for a seed derived from the case's id and the array's name.
    seed: int | None = None
