"""Seeded random programs with nothing wrong in them."""

import random

import numpy as np
import tensorflow as tf

import xla_golden as xg
from xla_golden.numerics import dtypes


def _norm(x):
    mean, variance = tf.nn.moments(x, [1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-3)


def _convolve(x, y):
    kernel = tf.reshape(tf.transpose(y)[:3, :1], (3, 1, 1))
    return tf.nn.conv1d(x[..., None], kernel, 1, "SAME")[..., 0]


def _segments(x):
    ids = [row % 3 for row in range(x.shape[0])]
    return tf.gather(tf.math.unsorted_segment_sum(x, ids, 3), ids)


STEPS = {
    "tanh": lambda x, y: tf.tanh(x),
    "sigmoid": lambda x, y: tf.sigmoid(x),
    "exp": lambda x, y: tf.exp(tf.clip_by_value(x, -4, 4)),
    "log": lambda x, y: tf.math.log(tf.abs(x) + 0.5),
    "log1p": lambda x, y: tf.math.log1p(tf.abs(x)),
    "expm1": lambda x, y: tf.math.expm1(tf.minimum(x, 3)),
    "sin": lambda x, y: tf.sin(x),
    "cos": lambda x, y: tf.cos(x),
    "atan2": lambda x, y: tf.atan2(x, tf.abs(y) + 0.25),
    "erf": lambda x, y: tf.math.erf(x),
    "gelu": lambda x, y: tf.nn.gelu(x),
    "softplus": lambda x, y: tf.nn.softplus(x),
    "elu": lambda x, y: tf.nn.elu(x),
    "relu": lambda x, y: tf.nn.relu(x),
    "sqrt": lambda x, y: tf.sqrt(x * x + 0.1),
    "pow": lambda x, y: tf.pow(tf.abs(x) + 0.5, tf.tanh(y)),
    "affine": lambda x, y: (x * 0.3 + 0.7) * 1.1 - 0.2,
    "third": lambda x, y: x / 3.0,
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply_add": lambda x, y: x * y + x,
    "divide": lambda x, y: x / (tf.abs(y) + 0.5),
    "maximum": lambda x, y: tf.maximum(x, y),
    "where": lambda x, y: tf.where(x > y, x, 0.5 * y),
    "floor": lambda x, y: tf.floor(4 * x) / 4 + y,
    "matmul": lambda x, y: tf.matmul(tf.matmul(x, y, transpose_b=True), y) / x.shape[1],
    "softmax": lambda x, y: tf.nn.softmax(x),
    "log_softmax": lambda x, y: tf.nn.log_softmax(x),
    "norm": lambda x, y: _norm(x),
    "center": lambda x, y: x - tf.reduce_mean(y, 0),
    "total": lambda x, y: x + tf.reduce_mean(y * y),
    "cumsum": lambda x, y: tf.cumsum(x, 1) / 4,
    "sort": lambda x, y: tf.sort(x),
    "convolve": _convolve,
    "segments": lambda x, y: _segments(x),
    "loop": lambda x, y: tf.while_loop(
        lambda i, v: i < 5, lambda i, v: (i + 1, 0.9 * v + tf.tanh(y)), (0, x)
    )[1],
}


COMPLEX_STEPS = {
    "tanh": lambda x, y: tf.tanh(x),
    "tan": lambda x, y: tf.tan(x),
    "pow": lambda x, y: tf.pow(x, y / tf.cast(1 + tf.abs(y) / 3, y.dtype)),
    "exp": lambda x, y: tf.exp(x / tf.cast(1 + tf.abs(x) / 4, x.dtype)),
    "expm1": lambda x, y: tf.math.expm1(x / tf.cast(1 + tf.abs(x) / 4, x.dtype)),
    "log": lambda x, y: tf.math.log(x),
    "sqrt": lambda x, y: tf.sqrt(x),
    "multiply_add": lambda x, y: x * y + x,
    "divide": lambda x, y: x / y,
    "conjugate": lambda x, y: tf.math.conj(x) - y,
    "matmul": lambda x, y: tf.matmul(tf.matmul(x, y, adjoint_b=True), y) / x.shape[1],
    "center": lambda x, y: x - tf.reduce_mean(y, 0),
}
LONG_SUMS = {
    "columns": lambda x: tf.reduce_sum(x, 0),
    "all": lambda x: tf.reduce_sum(x)[None],
    "mean": lambda x: tf.reduce_mean(x, 0),
    "rows": lambda x: tf.reduce_sum(tf.transpose(x), 1),
    "dot": lambda x: tf.matmul(x, x, transpose_a=True),
    "running": lambda x: tf.cumsum(x[:3000]),
    "segments": lambda x: tf.math.unsorted_segment_sum(x, tf.range(x.shape[0]) % 3, 3),
    "variance": lambda x: tf.math.reduce_variance(
        x * tf.cast(tf.range(x.shape[0]) % 2, x.dtype)[:, None], 0
    ),
}


def random_program(seed):
    """A function, its inputs and a description. A fifth each: gradients, complex, long sums."""
    makers = _forward, _forward, _gradient, _complex, _long_sum
    return makers[seed % len(makers)](seed)


def _gradient(seed):
    forward, inputs, description = _forward(seed, set(STEPS) - {"loop", "floor"})

    def program(a, b):
        with tf.GradientTape() as tape:
            tape.watch([a, b])
            loss = tf.reduce_sum(tf.sin(forward(a, b)["values"] + b))
        return {"values": tf.stack(tape.gradient(loss, [a, b], unconnected_gradients="zero"))}

    return program, inputs, f"gradient of {description}"


def _complex(seed):
    choose = random.Random(seed)
    dtype, shape = (
        choose.choice(["complex64", "complex64", "complex128"]),
        (20, choose.choice([3, 20])),
    )
    steps = [choose.choice(list(COMPLEX_STEPS)) for _ in range(choose.randint(1, 4))]

    def program(a, b):
        for name in steps:
            a = COMPLEX_STEPS[name](a, b)
        return {"values": a}

    inputs = [xg.normal(shape, dtype, stddev=3, seed=2 * seed + i) for i in range(2)]
    return program, inputs, f"seed {seed}: {dtype}{list(shape)} {steps}"


def _long_sum(seed):
    choose = random.Random(seed)
    dtype = choose.choice(["float32"] * 4 + ["float64", "bfloat16"])
    shape, name = (
        (choose.choice([1000, 10_000, 50_000]), choose.choice([1, 3, 8])),
        choose.choice(list(LONG_SUMS)),
    )
    data = {
        "equal": np.full(shape, choose.uniform(0.05, 0.95), dtypes.resolve(dtype)),
        "positive": xg.uniform(shape, dtype=dtype, seed=seed),
        "mixed": xg.normal(shape, dtype, seed=seed),
    }
    kind = choose.choice(list(data))
    description = f"seed {seed}: {name} of {kind} {dtype}{list(shape)}"
    return lambda x: {"values": LONG_SUMS[name](x)}, [data[kind]], description


def _forward(seed, allowed=STEPS):
    choose = random.Random(seed)
    dtype = choose.choice(["float32"] * 5 + ["float64", "bfloat16", "float16"])
    shape = choose.choice([2, 7, 16]), choose.choice([3, 17, 40, 96])
    steps = [
        (choose.choice([name for name in STEPS if name in allowed]), choose.randint(0, done + 1))
        for done in range(choose.randint(2, 10))
    ]

    def program(a, b):
        values = [a, b]
        for name, other in steps:
            values.append(STEPS[name](values[-1], values[other]))
        last = values[-1]
        return {"values": last, "argmax": tf.argmax(last, 1), "above": last > 0.25}

    inputs = [xg.normal(shape, dtype, seed=2 * seed + i) for i in range(2)]
    return program, inputs, f"seed {seed}: {dtype}{list(shape)} {steps}"
