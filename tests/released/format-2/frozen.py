import numpy as np
import tensorflow as tf

import xla_golden as xg


@xg.case
def tie():
    x = np.float32([[1, 1.0000001, 0], [0, 1, 2], [3, 1, 2]])
    return xg.Program(lambda x: tf.argmax(tf.exp(x), 1), [x], more=[[x[::-1]]])


@xg.case
def large():
    def run(x, n):
        return {"floats": tf.tanh(x), "integers": tf.transpose(n)}

    return xg.Program(run, [xg.normal((80, 80)), xg.integers((80, 80), 1000)])


@xg.case
def erratic():
    weight = tf.Variable(tf.zeros(200), name="weight")

    def step(x):
        update = tf.sign(tf.exp(x) * 1.1 - np.float32(1.1 * np.e)) + 0.3 * tf.tanh(x)
        weight.assign_sub(update)
        return tf.reduce_max(x)

    ulps = np.arange(200, dtype="float32") // 4
    return xg.Program(step, [1 + ulps * np.float32(2**-23)], steps=2)
