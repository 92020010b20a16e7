"""A function with the inputs to run it on."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

_SHAPES = ("ShapeDtypeStruct", "TensorSpec", "KerasTensor")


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


def is_shape(leaf: Any) -> bool:
    """Whether it only describes an array. A program that is given one has no data."""
    return any(kind.__name__ in _SHAPES for kind in type(leaf).__mro__)


def is_lowered(fn: Any) -> bool:
    """Whether it is what `jax.jit(f).lower(...)` gives."""
    return _is_jax_stage(fn, "Lowered")


def _is_jax_stage(fn: Any, name: str) -> bool:
    return (type(fn).__module__.partition(".")[0], type(fn).__name__) == ("jax", name)


def _current_mesh() -> Any:
    sharding = sys.modules.get("jax.sharding")
    return sharding.get_mesh() if sharding and hasattr(sharding, "get_mesh") else None


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """`fn(*inputs, **kwargs)`, where `fn` is a Keras model or layer, a `tf.Module` or any function.

    Each input is an array, a tensor, a generated input or a nest of them. `more` holds further
    lists of inputs with the same shapes, for the same executable and weights. With `steps`, the
    executable runs that often on each, every time on the variables that it last updated.

    `same_as` is another implementation, which must give the golden's outputs. It gets the same
    inputs as NumPy arrays, or as tensors if it is a PyTorch module, and has its own weights.

    With a `jax.ShapeDtypeStruct` or a `tf.TensorSpec` among its inputs, or with a JAX `Lowered` as
    `fn`, the program has no data: it is only compiled.
    """

    fn: Callable[..., Any]
    inputs: Sequence[Any] = ()
    _: KW_ONLY
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    weights: Literal["stored", "generated"] | GeneratedWeights | WeightsInFile = "stored"
    more: Sequence[Sequence[Any]] = ()
    steps: int = 1
    same_as: Callable[..., Any] | None = None
    #: The JAX mesh that is set where the program is made, and so while it is traced.
    mesh: Any = field(default_factory=_current_mesh)

    def __post_init__(self) -> None:
        if is_lowered(self.fn) and (self.inputs or self.kwargs):
            raise TypeError("a Lowered has its inputs already: write xg.Program(lowered)")
        if _is_jax_stage(self.fn, "Traced") or _is_jax_stage(self.fn, "Compiled"):
            raise TypeError("of JAX's stages, xg.Program takes what jax.jit(f).lower(...) gives")
        if not callable(self.fn) and not is_lowered(self.fn):
            raise TypeError(f"xg.Program needs a model or function first, got {self.fn!r:.80}")
        _refuse_keras_loops(self.fn, self.inputs)
        if not isinstance(self.more, list | tuple) or not all(
            isinstance(each, list | tuple) for each in self.more
        ):
            raise TypeError(
                "more= takes a list of lists of inputs: write [[x1], [x2]], not [x1, x2]"
            )
        if isinstance(self.steps, bool) or not isinstance(self.steps, int) or self.steps < 1:
            raise ValueError(f"steps= must be a whole number from 1, got {self.steps!r}")
        if not isinstance(self.inputs, list | tuple):
            raise TypeError(
                "xg.Program takes the list of the function's arguments: write [x], not x"
            )
        if not isinstance(self.kwargs, Mapping) or not all(type(k) is str for k in self.kwargs):
            raise TypeError(f"kwargs= takes a dict from names to values, got {self.kwargs!r:.80}")
        if self.same_as is not None and not callable(self.same_as):
            raise TypeError(f"same_as= takes a model or a function, got {self.same_as!r:.80}")
        if self.weights == "generated":
            object.__setattr__(self, "weights", GeneratedWeights())
        elif self.weights != "stored" and not isinstance(
            self.weights, GeneratedWeights | WeightsInFile
        ):
            raise ValueError(f"weights= must be 'stored' or 'generated', got {self.weights!r}")
        if self.same_as is not None and isinstance(self.weights, GeneratedWeights):
            raise ValueError(
                "same_as= keeps its own weights, so the program's cannot be generated. Copy the "
                "weights from one to the other, and leave out weights="
            )

    def with_kwargs(self, inputs: Sequence[Any]) -> list[Any]:
        """Returns the inputs, and after them the dict of keyword arguments if there is one."""
        return [*inputs, dict(self.kwargs)] if self.kwargs else list(inputs)

    def call(self, fn: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Calls `fn` on a list of the form that `with_kwargs` gives."""
        return fn(*arguments[:-1], **arguments[-1]) if self.kwargs else fn(*arguments)

    def __repr__(self) -> str:
        name = getattr(self.fn, "name", None) or getattr(self.fn, "__name__", None)
        return f"Program({name or type(self.fn).__name__})"


def refuse_datasets(*values: Any) -> None:
    for value in values:
        if any(kind.__name__ in ("DatasetV2", "PyDataset") for kind in type(value).__mro__):
            raise TypeError(
                "a dataset is no input of a compiled program. Take one batch, as in "
                "x, y = next(iter(dataset)), and pass that to xg.Program or xg.training"
            )


def _refuse_keras_loops(fn: Any, inputs: Any) -> None:
    """Keras' `fit` and `predict` are Python loops around what XLA compiles."""
    of_a_model = hasattr(getattr(fn, "__self__", None), "train_step")
    method = getattr(fn, "__name__", "") if of_a_model else ""
    if method in ("fit", "train_on_batch"):
        raise TypeError(
            f"XLA does not compile model.{method}, but its step. Write xg.training(model, x, y)"
        )
    if method in ("predict", "predict_on_batch", "evaluate", "test_on_batch"):
        instead = "model, [x]" if method.startswith("predict") else "model.test_step, [(x, y)]"
        raise TypeError(
            f"XLA does not compile model.{method}, but its step. Write xg.Program({instead})"
        )
    refuse_datasets(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
