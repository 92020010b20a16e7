"""Faults that this zoo turned up, each in the smallest program that shows it."""

import ml_dtypes
import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

import xla_golden as xg


def _fault(kind, reason, link=None, **limits):
    return xg.case(tags=["known"], known=xg.Known(kind, reason, link, **limits))


@_fault(
    "outputs",
    "a bfloat16 dot with a transposed result sums in bfloat16: 1,000 ones add up to 512 or less",
    platforms="cpu",
    configs="!no-algsimp",
    versions=">=2.22",
    whole_outputs=True,
)
def bfloat16_dot_saturates():
    """With the result's axes the other way round, the sum is kept in float32 and is right.

    Which elements are wrong depends on the processor's vector instructions.
    """
    inputs = [xg.uniform(shape, 0.9, 1.1, "bfloat16") for shape in ((3, 1000), (1000, 4))]
    return xg.Program(lambda a, b: tf.einsum("ij,jk->ki", a, b), inputs)


@_fault("outputs", "TensorFlow gives each int4 a byte, and XLA reads two in one", platforms="cpu")
def int4_input():
    """A replay packs them as XLA expects, and is right.

    The first element is left out: whether it is wrong depends on TensorFlow's version.
    """
    weights = np.array([7, -8, 3, -1, 0, 5], ml_dtypes.int4)
    return xg.Program(lambda w: (tf.cast(w, tf.int32) * 3)[1:], [weights])


@_fault(
    "outputs",
    "of tied maxima, a padded pool's gradient goes to another than the first",
    platforms=("cpu", "pjrt-cpu", "aot-cpu"),
)
def pool_gradient_tie():
    """Without padding it goes to the first, as in eager TensorFlow and in XLA's semantics."""

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            pooled = tf.nn.max_pool2d(x, 2, 1, "SAME")
        return tape.gradient(pooled, x)

    return xg.Program(gradient, [np.float32([0, 1, 1, 0]).reshape(1, 2, 2, 1)])


@_fault("no-reference", "the interpreter has no complex128 FFT", match="must be .*complex64")
def complex128_fft():
    """The CPU compiles this too."""
    return xg.Program(tf.signal.fft, [xg.normal(4, "complex128")])


@_fault("compile-error", "a conditional takes only a boolean, not a number", match="boolean")
def integer_condition():
    """`if n % 2:` works in eager TensorFlow and in a graph."""

    def run(x, n):
        return x * x if n % 2 else -x

    return xg.Program(run, [xg.normal(3), np.int32(5)])


@_fault(
    "crash",
    "asking for the replica's id kills the process",
    match="while (?!building|tracing)",
    platforms="cpu",
)
def replica_id():
    """On one device it should be zero. The interpreter cannot evaluate it either."""
    return xg.Program(lambda n: n - gen_xla_ops.xla_replica_id(), [np.array([4, 9], np.int32)])


@_fault("no-reference", "the interpreter has no collectives", match="all-reduce")
def all_reduce():
    """A sum over a group of one device."""

    def run(x):
        return gen_xla_ops.xla_all_reduce(x, [[0]], "Add", "CrossReplica")

    return xg.Program(run, [xg.normal(3)])


@_fault(
    "compile-error",
    "a range cannot end at an outer loop's counter",
    match="compile-time constant",
    versions="tensorflow<2.22",
)
def triangular_loop():
    """The same loop compiles if it is written with `while`."""

    def run(x, n):
        for i in tf.range(n):
            for _ in tf.range(i + 1):
                x = x * 3 + i
        return x

    return xg.Program(run, [np.array([1, -2], np.int32), np.int32(3)])
