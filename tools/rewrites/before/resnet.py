"""A residual network with batch normalization, in TensorFlow."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg

SHAPES = dict(kernel=(3, 3, 8, 8), gain=(8,), offset=(8,), mean=(8,), gain_variance=(8,))


def unit(x, w, stride=1):
    x = tf.nn.conv2d(x, w["kernel"], stride, "SAME")
    return (x - w["mean"]) / tf.sqrt(w["gain_variance"] + 1e-3) * w["gain"] + w["offset"]


def model(units, head, x):
    x = tf.nn.relu(unit(x, units[0], stride=2))
    x = tf.nn.max_pool2d(x, 3, 1, "SAME")
    for first, second in (units[1:3], units[3:5]):
        x = tf.nn.leaky_relu(x + unit(tf.nn.relu(unit(x, first)), second), 0.1)
    return tf.reduce_mean(x, (1, 2)) @ head["kernel"]


@xg.case
def forward():
    units = [weights(seed, **SHAPES) for seed in range(5)]
    return xg.Program(model, [units, weights(9, kernel=(8, 6)), xg.normal((2, 12, 12, 8))])
