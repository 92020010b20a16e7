"""Edge cases beside ordinary twins that do the same work, so that a cliff in speed shows."""

import numpy as np
import tensorflow as tf

import xla_golden as xg

TAGS = ["bench"]


@xg.case(tags=TAGS, params=["normal", "subnormal"])
def magnitudes(kind):
    """A processor that does not flush subnormals can take a hundred cycles over each."""
    scales = np.ones(512, np.float32)
    scales[1::2] = 1e-40 if kind == "subnormal" else 1e-4

    def run(x, scales, weights):
        return (x * scales) @ weights

    return xg.Program(run, [xg.normal((256, 512)), scales, xg.normal((512, 32))])


@xg.case(tags=TAGS, params=[256, 257])
def sizes(size):
    """A prime size fills no vector and no tile."""

    def run(x, weights):
        return tf.reduce_max(tf.nn.softmax(x @ weights / 16) @ x, axis=0)

    return xg.Program(run, [xg.normal((size, size)), xg.normal((size, size))])


@xg.case(tags=TAGS, params=["looped", "unrolled"])
def steps(form):
    """The same 400 steps, as a loop and as a graph of 1,600 ops."""

    def run(x, weights):
        state = x
        for _ in tf.range(400) if form == "looped" else range(400):
            state = tf.tanh(state @ weights * 0.1 + x)
        return state

    return xg.Program(run, [xg.normal((8, 16)), xg.normal((16, 16))])
