"""Between NumPy's arrays and TensorFlow's tensors."""

from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array


def to_array(value: Any) -> Array:
    if not isinstance(value, np.ndarray | np.generic):
        value = tf.convert_to_tensor(value).numpy()
    return dtypes.plain(value)


def to_tensor(array: Array, dtype: Any) -> Any:
    tensor = tf.constant(array)
    return tensor if tensor.dtype == dtype else tf.bitcast(tensor, dtype)  # quantized types


def is_numeric(value: Any) -> bool:
    opaque = isinstance(value, tf.Tensor) and value.dtype in (tf.resource, tf.variant)
    return not opaque and dtypes.is_numeric(to_array(value).dtype)
