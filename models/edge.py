"""Values at the edges of floating point."""

import numpy as np
import tensorflow as tf
from _dtypes import HALF, NO_F16C, f32, i32

import xla_golden as xg


@xg.case(tags=["edge", "smoke"])
def not_a_number():
    """What fast math breaks: NaN and infinity must stay visible."""

    def run(x):
        return {
            "is_nan": tf.math.is_nan(x),
            "is_finite": tf.math.is_finite(x),
            "difference": x - x,
            "cleaned": tf.where(tf.math.is_nan(x), 0.0, x * 3.0),
        }

    return xg.Program(run, [np.array([1.5, np.nan, -0.3, np.inf, -np.inf, 0.0], np.float32)])


def _array(values, dtype):
    return np.array(values).astype(tf.as_dtype(dtype).as_numpy_dtype)


@xg.case(tags=["edge"], params=["bfloat16", "float32", "float64"])
def special_values(dtype):
    """Infinities, NaN and arguments outside the domain, through approximated functions."""

    def run(x):
        names = "Exp Expm1 Log Log1p Sqrt Tanh Sigmoid Sin Atan Erfc Floor IsInf".split()
        return {name: getattr(tf.raw_ops, name)(x=x) for name in names}

    return xg.Program(run, [_array([np.inf, -np.inf, np.nan, 0, -1, -2.5, 0.7, 1.3], dtype)])


@xg.case(tags=["edge"])
def unordered():
    """Every pair of special values: NaN makes `a < b` differ from `not a >= b`."""

    def run(x):
        a, b = x[:, None], x[None]
        return {
            "less": a < b,
            "not_at_least": ~(a >= b),
            "equal": a == b,
            "unequal": a != b,
            "sum": a + b,
            "product": a * b,
            "quotient": a / b,
        }

    return xg.Program(run, [f32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.7, -0.3])])


@xg.case(tags=["edge"], params=["float16", "float32"], known=HALF)
def signed_zeros(dtype):
    """Ops that must keep or flip a zero's sign, and ones that turn it into a large difference."""

    def run(x):
        return {
            "negated": -x,
            "absolute": tf.abs(x),
            "scaled": x * -3,
            "ceiling": tf.math.ceil(x),
            "reciprocal": 1 / x,
            "angle": tf.atan2(x, -tf.ones_like(x)),
        }

    return xg.Program(run, [_array([0.0, -0.0, -0.3, 0.7], dtype)])


@xg.case(tags=["edge"], known=NO_F16C)
def subnormals():
    """Arithmetic may flush them, but moving them must not; float16's are normal in float32."""

    def run(x, half):
        return {
            "reversed": x[::-1],
            "bits": tf.bitcast(x, tf.int32),
            "scaled": x * 1e30,
            "widened": tf.cast(half, tf.float32),
        }

    x = f32([1e-45, -3e-41, 1.1e-38, 1.3e-38, 2e-30, -7e-31, 4e-33, 5e-29])
    return xg.Program(run, [x, np.array([6e-8, -3e-6, 6e-5, 1], np.float16)])


@xg.case(tags=["edge"])
def extreme_magnitudes():
    """Formulas that overflow or cancel unless they are computed in the careful order."""

    def run(large, tiny):
        return {
            "log_sum_exp": tf.reduce_logsumexp(large),
            "log_softmax": tf.nn.log_softmax(large),
            "softplus": tf.nn.softplus(large),
            "modulus": tf.abs(tf.complex(large * 1e30, large * -2e30)),
            "log1p": tf.math.log1p(tiny),
            "expm1": tf.math.expm1(tiny),
            "tanh": tf.tanh(tiny),
        }

    return xg.Program(run, [f32([500.3, 498.1, -700.9, 90.7]), f32([1e-8, -3e-12, 7e-20, 2e-5])])


@xg.case(tags=["edge"], params=["int8", "int32", "int64"])
def integer_limits(dtype):
    """Wrapping at both ends, and division by constants, which becomes a multiply and shifts."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def run(x):
        return {
            "next": x + 1,
            "grows": x + 1 > x,
            "negated": -x,
            "absolute": tf.abs(x),
            "by_seven": x // 7,
            "by_eight": tf.truncatediv(x, tf.constant(8, dtype)),
            "remainder": x % -5,
            "as_float": tf.cast(x, tf.float32),
        }

    return xg.Program(run, [np.array([low, low + 1, -9, -1, 0, 1, 15, high - 1, high], dtype)])


@xg.case(tags=["edge"])
def out_of_range():
    """The ops that define what an index outside the axis means."""

    def run(x, ids):
        return {
            "one_hot": tf.one_hot(ids, 4),
            "dropped": tf.math.unsorted_segment_sum(x, tf.minimum(ids, 3), 4),
            "rolled": tf.roll(x, ids[2], 0),
            "sliced": x[-99:99:2],
        }

    return xg.Program(run, [xg.normal(5), i32([1, -1, 9, 3, -(2**31)])])


@xg.case(tags=["edge"])
def zero_trips():
    """Loops that never run, by a constant and by the data, beside one that runs once."""

    def run(x, zero):
        def repeat(times):
            return tf.while_loop(lambda i, _: i < times, lambda i, y: (i + 1, y * 3 - 1), (0, x))[1]

        return {"constant": repeat(0), "data": repeat(zero), "once": repeat(zero + 1)}

    return xg.Program(run, [xg.normal(4), i32(0)])
