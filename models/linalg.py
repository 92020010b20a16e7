"""Decompositions, which XLA expands into loops."""

import tensorflow as tf

import xla_golden as xg


@xg.case(tags=["numerics"], params=["float32", "float64"])
def cholesky_solve(dtype):
    """A Cholesky factor and two triangular solves."""

    def solve(a, b):
        factor = tf.linalg.cholesky(tf.matmul(a, a, transpose_b=True) + tf.eye(6, dtype=dtype))
        return {"factor": factor, "solution": tf.linalg.cholesky_solve(factor, b)}

    return xg.Program(solve, [xg.normal((6, 6), dtype), xg.normal((6, 2), dtype)])


def _well_conditioned(a):
    return a + 4 * tf.eye(a.shape[-1], dtype=a.dtype)


@xg.case(tags=["numerics"], params=["float32", "complex64"])
def triangular_solve(dtype):
    """Lower, upper and adjoint systems, with a batch that is broadcast."""

    def solve(a, b):
        a = _well_conditioned(a)
        return {
            "lower": tf.linalg.triangular_solve(a, b),
            "upper_adjoint": tf.linalg.triangular_solve(a, b, lower=False, adjoint=True),
        }

    return xg.Program(solve, [xg.uniform((2, 4, 4), -1, 1, dtype), xg.normal((4, 2), dtype)])


@xg.case(tags=["numerics"])
def qr():
    """Householder reflections on a tall matrix. Signs are a convention, so they are fixed."""

    def run(a):
        q, r = tf.linalg.qr(a)
        signs = tf.sign(tf.linalg.diag_part(r))
        return {"q": q * signs, "r": r * signs[:, None]}

    return xg.Program(run, [xg.normal((5, 3))])


@xg.case(tags=["numerics"])
def inverse():
    """The ops that XLA builds on QR, and eager TensorFlow on LU."""

    def run(a, b):
        a = _well_conditioned(a)
        return {"inverse": tf.linalg.inv(a), "solution": tf.linalg.solve(a, b, adjoint=True)}

    return xg.Program(run, [xg.uniform((4, 4), -1, 1), xg.normal((4, 2))])


@xg.case(tags=["numerics"])
def eigenvalues():
    """Jacobi sweeps until convergence. Squares make the vectors' arbitrary signs irrelevant."""

    def run(a, diagonal):
        values, vectors = tf.linalg.eigh(a + tf.transpose(a) + tf.linalg.diag(diagonal))
        return {"values": values, "squared_vectors": vectors * vectors}

    return xg.Program(run, [xg.uniform((4, 4), -1, 1), tf.constant([-6.0, 3, -2, 8])])


@xg.case(tags=["numerics"])
def singular_values():
    """Bidiagonalization and one-sided Jacobi rotations, as nested loops."""

    def run(a):
        s, u, v = tf.linalg.svd(a)
        return {"values": s, "polar_factor": tf.matmul(u, v, transpose_b=True)}

    return xg.Program(run, [xg.normal((4, 3))])


@xg.case(tags=["numerics"])
def tridiagonal():
    """The Thomas algorithm: one loop forwards and one backwards."""

    def run(bands, b):
        bands += tf.constant([[0.0], [4.0], [0.0]])
        return {
            "solution": tf.linalg.tridiagonal_solve(bands, b, partial_pivoting=False),
            "product": tf.linalg.tridiagonal_matmul(bands, b),
        }

    return xg.Program(run, [xg.uniform((3, 6), -1, 1), xg.normal((6, 2))])
