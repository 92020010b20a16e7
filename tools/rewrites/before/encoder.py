"""An encoder of six blocks, in TensorFlow."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg

SQUARE = (16, 16)
SHAPES = dict(q=SQUARE, k=SQUARE, v=SQUARE, o=SQUARE, up=(16, 40), down=(40, 16), bias=(40,))


def norm(x, w):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) / tf.sqrt(variance + 1e-5) * w["gain"] + w["offset"]


def model(tables, blocks, ids):
    x = tf.gather(tables["words"], ids) * 4.0 + tables["places"][:10]
    for number, w in enumerate(blocks):
        with tf.name_scope(f"stage{number}"):
            q, k, v = (tf.reshape(x @ w[name], (2, 10, 2, 8)) for name in "qkv")
            scores = tf.einsum("bqhd,bkhd->bhqk", q, k) / 8**0.5
            scores += -1e9 * tf.cast(ids[:, None, None] == 0, tf.float32)
            mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores), v)
            x = norm(x + tf.reshape(mixed, (2, 10, 16)) @ w["o"], w)
            x = norm(x + tf.nn.gelu(x @ w["up"] + w["bias"]) @ w["down"], w)
    return x


@xg.case
def forward():
    blocks = [weights(seed, **SHAPES, gain=(16,), offset=(16,)) for seed in range(6)]
    ids = tf.constant([[3, 1, 4, 1, 5, 9, 2, 6, 0, 0], [2, 7, 1, 8, 2, 8, 11, 0, 0, 0]])
    return xg.Program(model, [weights(9, words=(12, 16), places=(14, 16)), blocks, ids])
