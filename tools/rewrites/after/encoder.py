"""The encoder with fused projections, other scopes, and the variance in one pass."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg

SQUARE = (16, 16)
SHAPES = dict(q=SQUARE, k=SQUARE, v=SQUARE, o=SQUARE, up=(16, 40), down=(40, 16), bias=(40,))


def norm(x, w, number):
    mean = tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(x * x, -1, keepdims=True) - mean * mean
    scale = tf.math.rsqrt(variance + 1e-5) * w["gain"]
    return (x - mean) * scale + w["offset"]


def attention(x, w, padding, number):
    fused = x @ tf.concat([w["q"], w["k"], w["v"]], 1)
    q, k, v = tf.unstack(tf.transpose(tf.reshape(fused, (2, 10, 3, 2, 8)), (2, 0, 3, 1, 4)))
    scores = tf.matmul(q, k, transpose_b=True) * 8**-0.5
    shares = tf.nn.softmax(scores - 1e9 * padding, axis=-1)
    mixed = tf.transpose(shares @ v, (0, 2, 1, 3))
    return tf.reshape(mixed, (2, 10, 16)) @ w["o"]


def model(tables, blocks, ids):
    places = tf.gather(tables["places"], tf.range(10))
    x = places + 4.0 * tf.one_hot(ids, 12) @ tables["words"]
    padding = tf.cast(tf.less(ids, 1), tf.float32)[:, None, None]
    for number, w in enumerate(blocks):
        with tf.name_scope(f"encoder/layer{number}"):
            x = norm(attention(x, w, padding, number) + x, w, number)
            inner = tf.nn.bias_add(x @ w["up"], w["bias"])
            inner = tf.nn.gelu(inner)
            x = norm(inner @ w["down"] + x, w, number)
    return x


@xg.case
def forward():
    blocks = [weights(seed, **SHAPES, gain=(16,), offset=(16,)) for seed in range(6)]
    ids = tf.constant([[3, 1, 4, 1, 5, 9, 2, 6, 0, 0], [2, 7, 1, 8, 2, 8, 11, 0, 0, 0]])
    return xg.Program(model, [weights(9, words=(12, 16), places=(14, 16)), blocks, ids])
