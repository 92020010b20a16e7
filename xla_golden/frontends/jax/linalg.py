"""Linear algebra in plain ops, which stands in for LAPACK in a golden, and is as accurate."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

#: As many as LAPACK allows. A badly conditioned matrix needs most of them.
_SWEEPS = 30
#: In ulps. The runs that measure budgets get this far too.
_CONVERGED = 256


def scale_of(matrix: Any, axes: tuple[int, ...] = (-2, -1)) -> Any:
    """Returns a power of 2 near the largest element. Divided by that, no square overflows."""
    size = abs(matrix).max(axes, keepdims=True)
    bits, fraction = jax.lax.bitcast_convert_type(size, f"i{size.itemsize}"), jnp.finfo(size).nmant
    exponent = bits >> fraction << fraction
    return jnp.where(exponent > 0, jax.lax.bitcast_convert_type(exponent, size.dtype), 1)


def normalized(matrix: Any) -> Any:
    """Divides by the scale, and adds zeros that can round as the largest element does.

    LAPACK's eigenvalues and singular values may be off by that much, however small they are.
    """
    matrix /= scale_of(matrix)
    size = jnp.broadcast_to(abs(matrix).max((-2, -1), keepdims=True), matrix.shape)
    return matrix + _rounded_zeros(size)


def arbitrary_signs(matrix: Any) -> Any:
    """Returns a row of ones, to multiply its vectors by. The runs that measure budgets get other
    signs, so an output that depends on them is seen to have no one right answer.
    """
    size = jnp.fmax(abs(matrix).max((-2, -1), keepdims=True), 1)
    zeros = _rounded_zeros(jnp.repeat(size, max(matrix.shape[-2:]), -1))
    return jnp.where(zeros < 0, -1, 1).astype(matrix.dtype)


def _rounded_zeros(size: Any) -> Any:
    """The runs that measure budgets nudge each of the two quotients."""
    return size / 0.3 + size / -0.3


def hermitian(matrix: Any, lower: bool) -> Any:
    """Returns the matrix that one triangle stands for."""
    half = jnp.tril(matrix, -1) if lower else jnp.triu(matrix, 1)
    return half + half.mT.conj() + jnp.triu(jnp.tril(matrix)).real


def eigh(matrix: Any) -> list[Any]:
    """Takes a normalized matrix. Once it is positive definite, its vectors are singular vectors."""
    matrix = hermitian(matrix, lower=True)
    shift = 2 * abs(matrix).sum(-1, keepdims=True).max(-2, keepdims=True)
    vectors = _with_orthogonal_columns(matrix + shift * jnp.eye(matrix.shape[-1]))[1]
    vectors /= jnp.linalg.norm(vectors, axis=-2, keepdims=True)
    return [vectors[..., ::-1], jnp.sort((vectors.conj() * (matrix @ vectors)).sum(-2).real)]


@functools.partial(jnp.vectorize, signature="(n),(n),(n),(n,k)->(n,k)")
def tridiagonal_solve(below: Any, diagonal: Any, above: Any, right: Any) -> Any:
    """Eliminates with partial pivoting. A row is three coefficients and then its right side."""

    def eliminate(row: Any, following: Any) -> tuple[Any, Any]:
        swaps = abs(following[0]) > abs(row[0])
        pivot, other = jnp.where(swaps, following, row), jnp.where(swaps, row, following)
        return shifted(other - other[0] / pivot[0] * pivot), pivot

    def shifted(row: Any) -> Any:
        return jnp.concatenate([row[1:3], jnp.zeros_like(row[:1]), row[3:]])

    def substitute(known: tuple[Any, Any], row: Any) -> tuple[tuple[Any, Any], Any]:
        unknown = (row[3:] - row[1] * known[0] - row[2] * known[1]) / row[0]
        return (unknown, known[0]), unknown

    rows = jnp.column_stack([below, diagonal, above.at[-1].set(0), right])
    last, pivots = jax.lax.scan(eliminate, shifted(rows[0]), rows[1:])
    zeros = jnp.zeros_like(right[0])
    return jax.lax.scan(substitute, (zeros, zeros), jnp.vstack([pivots, last]), reverse=True)[1]


def svd(matrix: Any, full_matrices: bool, compute_uv: bool) -> list[Any]:
    """Of a normalized matrix: the values and, if wanted, the left and conjugated right vectors."""
    if matrix.shape[-2] < matrix.shape[-1]:
        values, *vectors = svd(matrix.mT, full_matrices, compute_uv)
        return [values, *(each.mT for each in reversed(vectors))]
    columns, right = _with_orthogonal_columns(matrix)
    values = jnp.linalg.norm(columns, axis=-2)
    if not compute_uv:
        return [values]
    # QR gives unit vectors also for the values that are zero, each with a sign of its own choice.
    left, triangle = jnp.linalg.qr(columns, "complete" if full_matrices else "reduced")
    signs = jnp.sign(jnp.diagonal(triangle, 0, -2, -1))
    right *= jnp.where(signs == 0, 1, signs).conj()[..., None, :]
    return [values, left, right.mT.conj()]


def _with_orthogonal_columns(matrix: Any) -> tuple[Any, Any]:
    """Returns `matrix @ rotation`, whose columns are orthogonal, and the rotation, by Jacobi.

    The longest column comes first.
    """
    rows, count = matrix.shape[-2:]
    identity = jnp.broadcast_to(
        jnp.eye(count, dtype=matrix.dtype), (*matrix.shape[:-2], count, count)
    )
    both = jnp.concatenate([matrix, identity], -2)
    both = jnp.concatenate([both, jnp.zeros_like(both[..., : count % 2])], -1)
    # As in a round-robin tournament: the halves play each other, and all but one column move on.
    half = both.shape[-1] // 2
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    next_round = np.arange(2 * half)
    next_round[ring] = np.roll(ring, 1)

    def rotate(_: Any, both: Any) -> Any:
        first, second = both[..., :half], both[..., half:]
        a, b = first[..., :rows, :], second[..., :rows, :]
        overlap = (a.conj() * b).sum(-2, keepdims=True)
        gap = (abs(b) ** 2 - abs(a) ** 2).sum(-2, keepdims=True) / 2
        denominator = abs(gap) + jnp.hypot(gap, abs(overlap))
        tangent = jnp.where(gap < 0, -overlap, overlap) / jnp.where(denominator, denominator, 1)
        cosine = 1 / jnp.hypot(1, abs(tangent))
        rotated = first - tangent.conj() * second, second + tangent * first
        return jnp.concatenate([cosine * each for each in rotated], -1)[..., next_round]

    def is_unfinished(state: tuple[Any, Any, Any]) -> Any:
        return (state[0] < _SWEEPS) & (state[2] > _CONVERGED * jnp.finfo(matrix.dtype).eps)

    def sweep(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        """Also gives the largest cosine between two columns, as they were before it."""
        columns = state[1][..., :rows, :]
        lengths = jnp.linalg.norm(columns, axis=-2, keepdims=True)
        columns /= jnp.where(lengths > 0, lengths, 1)
        cosine = jnp.nanmax(abs(jnp.triu(columns.mT.conj() @ columns, 1)))
        rotated = jax.lax.fori_loop(0, len(ring), rotate, state[1])
        order = _descending(jnp.linalg.norm(rotated[..., :rows, :], axis=-2))
        return state[0] + 1, jnp.take_along_axis(rotated, order[..., None, :], -1), cosine

    first = 0, both, jnp.ones((), matrix.real.dtype)
    both = jax.lax.while_loop(is_unfinished, sweep, first)[1][..., :count]
    return both[..., :rows, :], both[..., rows:, :]


def _descending(values: Any) -> Any:
    """Does as `argsort`, by counting. Rounding may move a column anywhere before it is sorted, so
    the budgets would take all of a sort's keys for ties.
    """
    places, own, others = jnp.arange(values.shape[-1]), values[..., :, None], values[..., None, :]
    ranks = ((others > own) | ((others == own) & (places < places[:, None]))).sum(-1)
    return ((ranks[..., None, :] == places[:, None]) * places).sum(-1)
