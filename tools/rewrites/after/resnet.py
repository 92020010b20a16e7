"""The residual network with its normalization folded into the kernels, and explicit padding."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg

SHAPES = dict(kernel=(3, 3, 8, 8), gain=(8,), offset=(8,), mean=(8,), gain_variance=(8,))


def unit(x, w, stride=1):
    scale = w["gain"] * tf.math.rsqrt(w["gain_variance"] + 1e-3)
    shift = w["offset"] - w["mean"] * scale
    return tf.nn.conv2d(x, w["kernel"] * scale, stride, "VALID") + shift


def padded(x):
    return tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])


def model(units, head, x):
    x = tf.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)])
    x = tf.maximum(unit(x, units[0], stride=2), 0.0)
    x = tf.nn.max_pool2d(x, 3, 1, "SAME")
    for number in (1, 3):
        inner = tf.nn.relu(unit(padded(x), units[number]))
        summed = unit(padded(inner), units[number + 1]) + x
        x = tf.maximum(summed, 0.1 * summed)
    pooled = tf.reduce_sum(tf.reshape(x, (2, 36, 8)), 1) / 36
    return pooled @ head["kernel"]


@xg.case
def forward():
    units = [weights(seed, **SHAPES) for seed in range(5)]
    return xg.Program(model, [units, weights(9, kernel=(8, 6)), xg.normal((2, 12, 12, 8))])
