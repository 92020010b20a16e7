"""Chooses a recipe for each weight, scaled so that a signal survives a deep network."""

import math

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe

_SCALES = ("gamma", "scale", "moving_variance")
_PROJECTIONS = ("query", "key", "value")


def recipes_for(name: str, array: Array, trainable: bool, gain: float, seed: int) -> list[Recipe]:
    """Returns a weight's recipe, and after it those that earlier releases chose.

    There is none for what has to keep its value: counters, optimizer state, fixed tables.
    """
    *parents, role = name.split("#")[0].split("/")
    statistic = role in ("moving_mean", "moving_variance")
    if not dtypes.is_inexact(array.dtype) or not (trainable or statistic) or not array.ndim:
        return []
    if role in _SCALES:
        return [Recipe("uniform", array.shape, array.dtype.name, (0.8, 1.2), seed)]
    if "embedding" in role:
        # As in trained models. Larger ones hide the epsilon of the normalization that follows.
        stddevs = [0.03, 1.0]
    elif array.ndim == 1 or role == "bias":
        stddevs = [0.05]
    else:
        stddevs = [
            gain / math.sqrt(max(1, _fan_in(array.shape, role, parents[-1] if parents else "")))
        ]
    return [Recipe("normal", array.shape, array.dtype.name, (0.0, each), seed) for each in stddevs]


def _fan_in(shape: tuple[int, ...], role: str, layer: str) -> int:
    if layer in _PROJECTIONS:  # (features, heads, size)
        return shape[0]
    if role == "depthwise_kernel" or (len(shape) == 4 and shape[-1] == 1):
        return math.prod(shape[:-2])
    return math.prod(shape[:-1])
