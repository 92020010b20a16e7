"""TensorFlow gives each int4 a byte, and XLA reads two in one.

Needs only TensorFlow, and fails while the fault is there. Seen with TensorFlow 2.22.0 on a CPU.
"""

import ml_dtypes
import numpy as np
import tensorflow as tf

weights = np.array([7, -8, 3, -1, 0, 5], ml_dtypes.int4)
expected = weights.astype("int32")
print("NumPy gives", expected, flush=True)
got = tf.function(lambda w: tf.cast(w, tf.int32), jit_compile=True)(tf.constant(weights))
np.testing.assert_array_equal(got, expected)
