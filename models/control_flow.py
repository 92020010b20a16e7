"""Loops and branches that depend on the data."""

import numpy as np
import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["smoke"])
def collatz():
    """A conditional inside a loop of unknown length; all integers, so all exact."""

    def run(n):
        steps, peak = tf.constant(0), n
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps, peak = steps + 1, tf.maximum(peak, n)
        return {"steps": steps, "peak": peak}

    return xg.Program(run, [np.int32(27)])


@xg.case
def scan():
    """A carried state, and a TensorArray that collects it."""

    def run(xs, decay):
        return tf.scan(lambda state, x: tf.tanh(decay * state + x), xs)

    return xg.Program(run, [xg.normal((9, 4)), xg.uniform((4,), 0.5, 0.9)])
