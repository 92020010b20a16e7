"""Loops and branches that depend on the data."""

import numpy as np
import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["calls", "smoke"])
def collatz():
    """A conditional inside a loop of unknown length; all integers, so all exact."""

    def run(n):
        steps, peak = tf.constant(0), n
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps, peak = steps + 1, tf.maximum(peak, n)
        return {"steps": steps, "peak": peak}

    return xg.Program(run, [np.int32(27)])


@xg.case(tags=["calls"])
def scan():
    """A carried state, and a TensorArray that collects it."""

    def run(xs, decay):
        return tf.scan(lambda state, x: tf.tanh(decay * state + x), xs)

    return xg.Program(run, [xg.normal((9, 4)), xg.uniform((4,), 0.5, 0.9)])


@xg.case(tags=["calls"])
def nested_loops():
    """An inner loop whose length is the outer one's counter, with a branch and a break."""

    def run(x, n):
        total = tf.zeros_like(x[0])
        for i in tf.range(n):
            j = 0
            while j <= i:
                total = total * 0.5 + x[j] if (i + j) % 3 > 0 else total - x[i] * x[j]
                j += 1
            if i * i > 2 * n:
                break
        return total

    return xg.Program(run, [xg.normal((6, 4)), np.int32(6)])


@xg.case(tags=["calls"])
def switch():
    """Every branch of a many-way conditional in turn, and indices past both of its ends."""

    def run(x, indices):
        branches = [lambda: x * x, lambda: tf.reverse(x, [0]) - x, lambda: tf.cumsum(x)]
        return tf.map_fn(
            lambda i: tf.switch_case(i, branches), indices, fn_output_signature=x.dtype
        )

    return xg.Program(run, [xg.normal(5), np.array([1, 0, 2, 7, -1], np.int32)])


@xg.case(tags=["calls"])
def stateful_branches():
    """Each branch updates a different variable, and must pass the other through."""
    up, down = tf.Variable([0.5, 1.5], name="up"), tf.Variable([2.5, -0.7], name="down")

    def run(rows, kinds):
        for i in tf.range(4):
            tf.cond(
                kinds[i] > 0, lambda i=i: up.assign_add(rows[i]), lambda: down.assign(down * up)
            )
            tf.switch_case(kinds[i], [lambda: up.assign(up - down), lambda: down.assign_sub(up)])

    return xg.Program(run, [xg.normal((4, 2)), np.array([1, 0, 0, 1], np.int32)])


@xg.case(tags=["calls", "training"])
def gradient_of_branches():
    """A conditional inside a loop, differentiated: each step's choice is stored and replayed."""

    def run(x, w):
        def body(i, y):
            return i + 1, tf.cond(i % 2 == 0, lambda: tf.sin(y) * w, lambda: y * y - w)

        with tf.GradientTape() as tape:
            tape.watch([x, w])
            _, y = tf.while_loop(lambda i, _: i < 3, body, (0, x), maximum_iterations=3)
        return {"value": y, "gradients": tape.gradient(y, [x, w])}

    return xg.Program(run, [xg.normal(5), xg.normal(5)])


@xg.case(tags=["calls"])
def rotating_state():
    """Loop variables that trade places, beside one that never changes and may be hoisted."""

    def run(a, b, c, n):
        for _ in tf.range(n):
            a, b = b, a - b * tf.tanh(c)
        return a, b

    return xg.Program(run, [xg.normal(4), xg.normal(4), xg.normal(4), np.int32(5)])
