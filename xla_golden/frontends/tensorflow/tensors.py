"""Between NumPy's arrays and TensorFlow's tensors."""

import mmap
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.cases.program import is_shape
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import placeholder
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe

#: Linux's MAP_NORESERVE, which Python names only from 3.13.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


def to_array(value: Any) -> Array:
    if not isinstance(value, np.ndarray | np.generic):
        value = tf.convert_to_tensor(value).numpy()
    return dtypes.plain(value)


def shape_only(value: Any) -> Array:
    return placeholder(value.shape, value.dtype)


def untouched(value: Any) -> Any:
    """Returns a tensor for an input of a program with no data. A description takes no memory."""
    if not is_shape(value) and not isinstance(value, Recipe):
        return tf.convert_to_tensor(value)
    return zeros(shape_only(value).shape, value.dtype)


def zeros(shape: Any, dtype: Any) -> Any:
    """Returns a tensor on pages that the system gives a place only once they are written to."""
    like = placeholder(shape, dtype)
    pages = mmap.mmap(-1, like.nbytes or 1, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    plain = like.dtype if like.dtype.kind in "biuc" else f"u{like.itemsize}"
    bits = np.frombuffer(pages, plain, like.size).reshape(like.shape)
    tensor = tf.experimental.dlpack.from_dlpack(bits.__dlpack__())
    return tensor if bits.dtype == like.dtype else tf.bitcast(tensor, like.dtype)


def to_tensor(array: Array, dtype: Any) -> Any:
    tensor = tf.constant(array)
    return tensor if tensor.dtype == dtype else tf.bitcast(tensor, dtype)  # quantized types


def is_numeric(value: Any) -> bool:
    opaque = isinstance(value, tf.Tensor) and value.dtype in (tf.resource, tf.variant)
    return not opaque and dtypes.is_numeric(to_array(value).dtype)
