"""Decompositions. On a CPU they call LAPACK, and their reference is the same method in HLO."""

import jax
import jax.numpy as jnp

import xla_golden as xg

TAGS = ["jax", "numerics"]


def positive_definite(x):
    return x @ x.mT / x.shape[-1] + jnp.eye(x.shape[-1], dtype=x.dtype)


@xg.case(tags=TAGS)
def cholesky():
    """With the two triangular solves that follow it."""

    def run(x, b):
        factor = jnp.linalg.cholesky(positive_definite(x))
        return factor, jax.scipy.linalg.cho_solve((factor, True), b)

    return xg.Program(jax.jit(run), [xg.normal((2, 5, 5)), xg.normal((2, 5, 3))])


@xg.case(tags=TAGS)
def lu_and_solve():
    """The pivots must be the same, too."""

    def run(x, b):
        lu, pivots, _ = jax.lax.linalg.lu(x)
        solution = jnp.linalg.solve(positive_definite(x), b)
        return {"lu": lu, "pivots": pivots, "solve": solution, "slogdet": jnp.linalg.slogdet(x)[1]}

    return xg.Program(jax.jit(run), [xg.normal((6, 6)), xg.normal((6, 2))])


@xg.case(tags=TAGS)
def qr():
    """Householder reflections, whose signs agree between the two."""
    return xg.Program(jax.jit(jnp.linalg.qr), [xg.normal((7, 4))])


@xg.case(tags=TAGS, params=["float32", "float64"])
def eigh(dtype):
    """An eigenvector's sign is arbitrary, so the vectors make a square root."""

    def run(x):
        values, vectors = jnp.linalg.eigh(positive_definite(x))
        return values, (vectors * jnp.sqrt(values)) @ vectors.T

    return xg.Program(jax.jit(run), [xg.normal((6, 6), dtype)])


@xg.case(tags=TAGS)
def svd():
    """The singular values, and the nearest orthogonal matrix."""

    def run(x):
        u, values, vt = jnp.linalg.svd(x, full_matrices=False)
        return values, u @ vt

    return xg.Program(jax.jit(run), [xg.normal((6, 4))])
