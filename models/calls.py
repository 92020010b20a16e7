"""Calls, custom derivatives, and buffers that are shared or donated."""

import numpy as np
import tensorflow as tf

import xla_golden as xg


def _variable(name, shape=(5,)):
    return tf.Variable(np.random.uniform(-1, 1, shape).astype("float32"), name=name)


@xg.case(tags=["calls", "smoke"])
def nested_and_repeated():
    """One function, called at two depths, on two shapes, and twice with the same argument."""

    @tf.function
    def inner(x):
        return tf.tanh(x) - 0.3 * x

    @tf.function(jit_compile=True)
    def outer(x, y):
        return inner(x) * inner(y[0]) - inner(inner(x))

    def run(x, y):
        return {"once": outer(x, y), "swapped": outer(y, x) + inner(x) * inner(x)}

    return xg.Program(run, [xg.normal((2, 3)), xg.normal((2, 3))])


@xg.case(tags=["calls"])
def closures():
    """A baked array, a small and a large captured tensor, and a variable that a callee updates."""
    baked = np.arange(5, dtype="float32") / 8
    table = np.arange(200, dtype="float32").reshape(40, 5) % 7 / 3 - 0.9
    small, large = tf.constant(table[:1]), tf.constant(table)
    total = _variable("total")

    @tf.function
    def accumulate(x):
        return total.assign_add(x * small[0]) - baked

    def run(x):
        return {"first": accumulate(x), "second": tf.linalg.matvec(large, accumulate(x * x))}

    return xg.Program(run, [xg.normal(5)])


@xg.case(tags=["calls", "training"])
def custom_gradient():
    """A straight-through estimator, whose backward function has nothing of the forward one."""

    @tf.custom_gradient
    def snapped(x):
        return tf.round(x * 4) / 4, lambda dy: dy / (1 + x * x)

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(snapped(x)) * x
        return {"value": y, "gradient": tape.gradient(y, x)}

    return xg.Program(run, [xg.normal(11)])


@xg.case(tags=["calls", "training"])
def recomputed_gradient():
    """The forward pass appears twice, behind a false dependency that must not change it."""
    block = tf.recompute_grad(lambda x, w: tf.tanh(x @ w))

    def run(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = block(block(x, w), w)
        return tape.gradient(y, {"x": x, "w": w})

    return xg.Program(run, [xg.normal((3, 4)), xg.normal((4, 4), stddev=0.5)])


@xg.case(tags=["calls", "training"])
def second_derivatives():
    """A Hessian by vectorized reverse mode, and its product with a vector by forward mode."""

    def run(x, w, direction):
        with tf.autodiff.ForwardAccumulator(x, direction) as forward, tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                energy = tf.reduce_sum(tf.sin(tf.linalg.matvec(w, x * x)))
            gradient = inner.gradient(energy, x)
        return {"hessian": outer.jacobian(gradient, x), "product": forward.jvp(gradient)}

    return xg.Program(run, [xg.normal(4), xg.normal((3, 4)), xg.normal(4)])


@xg.case(tags=["calls", "smoke"], expect=xg.Count("copy", at_least=1, platforms="cpu"))
def swapped_variables():
    """Each donated buffer takes another's old value, so one needs a copy; one is also returned."""
    a, b, c = (_variable(name, (3, 3)) for name in "abc")

    def run(x):
        old = a.read_value()
        a.assign(b)
        b.assign(tf.transpose(old))
        c.assign(tf.reverse(c, [0]) @ c + x)
        return {"old": old * x, "new": c.read_value()}

    return xg.Program(run, [xg.normal((3, 3))])


@xg.case(tags=["calls"])
def overlapping_update():
    """A ring buffer shifts onto itself in a loop: in place, it would read what it just wrote."""
    ring = _variable("ring", (6, 2))

    def run(rows):
        for row in rows:
            ring[1:].assign(ring[:-1])
            ring[0].assign(row - ring[5])

    return xg.Program(run, [xg.normal((3, 2))])


@xg.case(tags=["calls"])
def repeated_results():
    """One value in three result slots, beside an unused input and an untouched one."""

    def run(x, unused, y):
        product = x * y
        return product, product, tf.reshape(product, (2, 3)), y

    return xg.Program(run, [xg.normal(6), xg.normal(2), xg.normal(6)])
