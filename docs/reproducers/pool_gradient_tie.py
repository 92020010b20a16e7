"""Of tied maxima, a padded pool's gradient goes to another than the first.

Needs only TensorFlow, and fails while the fault is there. Seen with TensorFlow 2.22.1 on a CPU.
"""

import numpy as np
import tensorflow as tf


def gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        pooled = tf.nn.max_pool2d(x, 2, 1, "SAME")
    return tf.reshape(tape.gradient(pooled, x), [-1])


x = tf.reshape([0.0, 1.0, 1.0, 0.0], (1, 2, 2, 1))
expected = gradient(x).numpy()
print("Eager TensorFlow gives", expected, flush=True)
np.testing.assert_array_equal(tf.function(gradient, jit_compile=True)(x), expected)
