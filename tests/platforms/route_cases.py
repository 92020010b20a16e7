"""A case file of the programs that are hardest to bring from TensorFlow's HLO to PJRT."""

import ml_dtypes
import numpy as np
import tensorflow as tf

import xla_golden as xg

X = np.array([1.5, -0.25, 3.0, -0.0, 0.0, 7.0], np.float32)


@xg.case
def single_result():
    return xg.Program(tf.tanh, [X])


@xg.case
def no_parameters():
    return xg.Program(lambda: tf.range(20.0) * 0.3)


@xg.case(known=xg.Known("lowering", "eager top_k has no order for NaN", versions="tensorflow"))
def total_order():
    x = np.array([0.0, -0.0, np.nan, -1.0, np.inf, 0.0, -np.inf, 2.0], np.float32)
    return xg.Program(lambda x: tf.math.top_k(tf.stack([x, -x]), 8, sorted=True)[1], [x])


@xg.case
def dynamic_result():
    return xg.Program(
        lambda x: (tf.where(tf.reshape(x, (2, 3)) > 0), tf.reduce_sum(x[x > 0] + 1), x[x > 1]), [X]
    )


@xg.case
def float8():
    x = X.astype(ml_dtypes.float8_e4m3fn)
    return xg.Program(lambda x: tf.cast(tf.cast(x, tf.float32) * 2, x.dtype), [x])


@xg.case(
    known=xg.Known(
        "outputs", "TensorFlow gives each int4 a byte, and XLA reads two in one", platforms="cpu"
    )
)
def int4():
    x = np.array([1, -3, 2, 0, -4], ml_dtypes.int4)
    return xg.Program(lambda x: tf.cast(tf.cast(x, tf.int32) + 1, x.dtype), [x])


@xg.case
def wide_types():
    inputs = [X.astype(np.float64) / 3, np.array([2**60 + 1]), X.astype(np.complex128) + 1j]
    return xg.Program(lambda a, b, c: (a * a, b + 1, c * c, a > 0), inputs)


@xg.case
def empty():
    return xg.Program(lambda x, e: (x[:0] + e, tf.concat([x, e], 0)), [X, X[:0]])


@xg.case
def copy():
    return xg.Program(lambda x: (x, tf.identity(x), x[::-1]), [X])


@xg.case
def donated():
    total, scale = tf.Variable(X * 2, name="total"), tf.Variable(X + 1, name="scale")
    return xg.Program(lambda x: tf.reduce_sum(total.assign_add(x * scale)), [X])


@xg.case
def only_donated():
    total = tf.Variable(X * 2, name="total")

    def add(x):
        total.assign_add(x)

    return xg.Program(add, [X])


@xg.case
def overwritten():
    last = tf.Variable(X * 2, name="last")
    return xg.Program(lambda x: last.assign(x + 1) * 2, [X])


@xg.case
def beyond_stablehlo():
    """An op that only MHLO has, and a custom call."""
    return xg.Program(
        lambda m: (tf.math.erf(m), tf.abs(tf.linalg.qr(m + 3 * tf.eye(3))[1])), [xg.normal((3, 3))]
    )
