"""Programs that XLA cannot compile. It must say so, and neither crash nor give an answer."""

import tensorflow as tf
from _dtypes import i32

import xla_golden as xg


def _refused(reason, match):
    return xg.case(tags=["edge", "refused"], known=xg.Known("compile-error", reason, match=match))


@_refused("XLA has no strings", "AsString")
def strings():
    """A string that never leaves the program."""
    return xg.Program(lambda x: tf.strings.length(tf.as_string(x)), [xg.normal(3)])


@_refused("compiled code cannot call Python", "PyFunc")
def python_callback():
    """A call back into the host."""
    return xg.Program(lambda x: tf.numpy_function(abs, [x], x.dtype), [xg.normal(3)])


@_refused("a loop's variables must keep their shapes", "loop body do not match")
def growing_loop_state():
    """A tensor that doubles in length on each trip."""

    def run(x, n):
        return tf.while_loop(
            lambda i, _: i < n,
            lambda i, y: (i + 1, tf.concat([y, y], 0)),
            (0, x),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        )[1]

    return xg.Program(run, [xg.normal(2), i32(2)])


@_refused("both branches of a conditional must give one rank", "branch_shape")
def mismatched_branches():
    """A vector or a matrix, as the data decides."""

    def run(x):
        return tf.cond(x[0] > 0, lambda: x, lambda: x[:, None] * x)

    return xg.Program(run, [xg.normal(3)])
