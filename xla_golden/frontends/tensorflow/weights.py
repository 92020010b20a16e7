"""Chooses a recipe for each weight, scaled so that a signal survives a deep network."""

import math

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe

_SCALES = ("gamma", "scale", "moving_variance")
_PROJECTIONS = ("query", "key", "value")


def recipe_for(name: str, array: Array, trainable: bool, gain: float, seed: int) -> Recipe | None:
    """None for what has to keep its value: counters, optimizer state, fixed tables."""
    *parents, role = name.split("#")[0].split("/")
    statistic = role in ("moving_mean", "moving_variance")
    if not dtypes.is_inexact(array.dtype) or not (trainable or statistic) or not array.ndim:
        return None
    if role in _SCALES:
        return Recipe("uniform", array.shape, array.dtype.name, (0.8, 1.2), seed)
    if "embedding" in role:
        stddev = 1.0
    elif array.ndim == 1 or role == "bias":
        stddev = 0.05
    else:
        stddev = gain / math.sqrt(
            max(1, _fan_in(array.shape, role, parents[-1] if parents else ""))
        )
    return Recipe("normal", array.shape, array.dtype.name, (0.0, stddev), seed)


def _fan_in(shape: tuple[int, ...], role: str, layer: str) -> int:
    if layer in _PROJECTIONS:  # (features, heads, size)
        return shape[0]
    if role == "depthwise_kernel" or (len(shape) == 4 and shape[-1] == 1):
        return math.prod(shape[:-2])
    return math.prod(shape[:-1])
