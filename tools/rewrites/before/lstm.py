"""An unrolled LSTM with a matrix for each gate, and its gradient, in TensorFlow."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg


def model(gates, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        h = c = tf.zeros((3, 12))
        for step in tf.unstack(x):
            i, f, g, o = (step @ w["input"] + h @ w["state"] + w["bias"] for w in gates)
            c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
        loss = tf.reduce_mean(tf.nn.softplus(h))
    return {"loss": loss, "gradient": tape.gradient(loss, x)}


@xg.case
def gradient():
    gates = [weights(seed, input=(7, 12), state=(12, 12), bias=(12,)) for seed in range(4)]
    return xg.Program(model, [gates, xg.normal((5, 3, 7))])
