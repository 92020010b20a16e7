"""`training`: what `model.fit` compiles, as a program."""

from typing import Any, Literal

import keras
import numpy as np

from xla_golden.cases.program import GeneratedWeights, Program, refuse_datasets


def training(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    steps: int = 1,
    sample_weight: Any = None,
    weights: Literal["stored", "generated"] | GeneratedWeights = "stored",
) -> Program:
    """A program that runs a compiled Keras model's own `train_step` on one batch, `steps` times.

    Its outputs are each step's loss and metrics, and in the end every variable that the steps
    updated: weights, the optimizer's state, batch-norm statistics and the metrics' totals.
    """
    if not hasattr(model, "train_step"):
        raise TypeError(f"xg.training needs a Keras model, got {model!r:.80}")
    stock_step = type(model).train_step is keras.Model.train_step
    if not model.compiled or (stock_step and model.optimizer is None):
        raise ValueError("xg.training needs an optimizer and a loss: call model.compile(...) first")
    refuse_datasets(x, y)
    if stock_step and y is None and model.loss is not None:
        raise ValueError("the model's loss needs targets: write xg.training(model, x, y)")
    if any(isinstance(each, int | float) for each in keras.tree.flatten([x, y, sample_weight])):
        raise TypeError("xg.training takes arrays, not Python numbers: wrap a list in np.array")
    model.reset_metrics()  # as `fit` does
    batch = keras.tree.map_structure(
        _as_fit_feeds_it, keras.utils.pack_x_y_sample_weight(x, y, sample_weight)
    )
    step = model.train_step
    if keras.backend.backend() == "jax":
        from xla_golden.frontends.jax.keras_weights import training_step

        step = training_step(model)
    return Program(step, [batch], weights=weights, steps=steps)


def _as_fit_feeds_it(value: Any) -> Any:
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value.astype(keras.config.floatx()) if is_float else value
