"""A bfloat16 dot with a transposed result sums in bfloat16: 1,000 ones add up to 512 or less.

Needs only TensorFlow, and fails while the fault is there. Seen with TensorFlow 2.22.0 on a CPU.
"""

import numpy as np
import tensorflow as tf


@tf.function(jit_compile=True)
def dot(equation):
    return tf.einsum(equation, a, b)


a, b = tf.Variable(tf.ones((3, 1000), tf.bfloat16)), tf.Variable(tf.ones((1000, 4), tf.bfloat16))
expected = np.float32(dot("ij,jk->ik")).T
print("The untransposed dot gives", expected, flush=True)
np.testing.assert_allclose(np.float32(dot("ij,jk->ki")), expected, rtol=0.05)
