"""A function with the inputs to run it on."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class GeneratedWeights:
    """Replaces a model's weights by generated ones, which a golden stores as recipes.

    A kernel's standard deviation is `gain / sqrt(fan_in)`.
    """

    gain: float = 1.3


@dataclass(frozen=True)
class WeightsInFile:
    """Leaves a model's weights in its own file or folder; a golden pins them by digest."""

    path: Path


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """`fn(*inputs)`, where `fn` is a Keras model or layer, a `tf.Module` or any function.

    Each input is an array, a tensor, a generated input or a nest of them.
    """

    fn: Callable[..., Any]
    inputs: Sequence[Any] = ()
    _: KW_ONLY
    weights: Literal["stored", "generated"] | GeneratedWeights | WeightsInFile = "stored"

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"xg.Program needs a model or function first, got {self.fn!r:.80}")
        if not isinstance(self.inputs, list | tuple):
            raise TypeError(
                "xg.Program takes the list of the function's arguments: write [x], not x"
            )
        if self.weights == "generated":
            object.__setattr__(self, "weights", GeneratedWeights())
        elif self.weights != "stored" and not isinstance(
            self.weights, GeneratedWeights | WeightsInFile
        ):
            raise ValueError(f"weights= must be 'stored' or 'generated', got {self.weights!r}")

    def __repr__(self) -> str:
        name = getattr(self.fn, "name", None) or getattr(self.fn, "__name__", None)
        return f"Program({name or type(self.fn).__name__})"
