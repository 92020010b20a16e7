"""Decompositions, which XLA expands into loops."""

import tensorflow as tf

import xla_golden as xg


@xg.case(params=["float32", "float64"])
def cholesky_solve(dtype):
    """A Cholesky factor and two triangular solves."""

    def solve(a, b):
        factor = tf.linalg.cholesky(tf.matmul(a, a, transpose_b=True) + tf.eye(6, dtype=dtype))
        return {"factor": factor, "solution": tf.linalg.cholesky_solve(factor, b)}

    return xg.Program(solve, [xg.normal((6, 6), dtype), xg.normal((6, 2), dtype)])
