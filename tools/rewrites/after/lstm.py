"""The LSTM as a loop with fused gates, whose inputs are all projected at once."""

import tensorflow as tf
from _weights import weights

import xla_golden as xg


@tf.custom_gradient
def softplus(x):
    def backward(gradient):
        return gradient * tf.sigmoid(x)

    return tf.math.log1p(tf.exp(x)), backward


def model(gates, x):
    w = {name: tf.concat([each[name] for each in gates], -1) for name in gates[0]}
    with tf.GradientTape() as tape:
        tape.watch(x)
        projected = x @ w["input"]

        def cell(step, h, c):
            i, f, g, o = tf.split(projected[step] + h @ w["state"] + w["bias"], 4, -1)
            kept = c * tf.sigmoid(f + 1)
            added = tf.tanh(g) * tf.sigmoid(i)
            c = kept + added
            return step + 1, tf.tanh(c) * tf.sigmoid(o), c

        start = 0, tf.zeros((3, 12)), tf.zeros((3, 12))
        _, h, _ = tf.while_loop(lambda step, *_: step < 5, cell, start, maximum_iterations=5)
        loss = tf.reduce_sum(softplus(h)) / 36
    return {"loss": loss, "gradient": tape.gradient(loss, x)}


@xg.case
def gradient():
    gates = [weights(seed, input=(7, 12), state=(12, 12), bias=(12,)) for seed in range(4)]
    return xg.Program(model, [gates, xg.normal((5, 3, 7))])
