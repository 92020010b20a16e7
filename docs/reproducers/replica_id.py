"""Asking for the replica's id kills the process.

Needs only TensorFlow, and fails while the fault is there. Seen with TensorFlow 2.22.0 on a CPU.
"""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

expected = np.array([4, 9], "int32")
print("The only replica is number 0, which gives", expected, flush=True)
compute = tf.function(lambda n: n - gen_xla_ops.xla_replica_id(), jit_compile=True)
np.testing.assert_array_equal(compute(tf.constant(expected)), expected)
