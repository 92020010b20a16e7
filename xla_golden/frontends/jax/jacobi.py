"""The singular value decomposition by one-sided Jacobi rotations, which stands in for LAPACK's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

#: As many as LAPACK allows. A badly conditioned matrix needs most of them.
_SWEEPS = 30


def svd(matrix: Any, full_matrices: bool, compute_uv: bool) -> list[Any]:
    """Returns the values and, if wanted, the left and the conjugated right vectors."""
    if matrix.shape[-2] < matrix.shape[-1]:
        values, *vectors = svd(matrix.mT, full_matrices, compute_uv)
        return [values, *(each.mT for each in reversed(vectors))]
    size = abs(matrix).max((-2, -1), keepdims=True)
    scale = jnp.ldexp(jnp.ones_like(size), jnp.frexp(size)[1])  # so that no square overflows
    columns, right = _with_orthogonal_columns(matrix / scale)
    values = jnp.linalg.norm(columns, axis=-2)
    order = jnp.argsort(-values)
    values = jnp.take_along_axis(values, order, -1) * scale[..., 0]
    if not compute_uv:
        return [values]
    columns, right = (jnp.take_along_axis(e, order[..., None, :], -1) for e in (columns, right))
    # QR gives unit vectors also for the values that are zero, each with a sign of its own choice.
    left, triangle = jnp.linalg.qr(columns, "complete" if full_matrices else "reduced")
    signs = jnp.sign(jnp.diagonal(triangle, 0, -2, -1))
    right *= jnp.where(signs == 0, 1, signs).conj()[..., None, :]
    return [values, left, right.mT.conj()]


def _with_orthogonal_columns(matrix: Any) -> tuple[Any, Any]:
    """Returns `matrix @ rotation`, whose columns are orthogonal, and the rotation."""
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

    both = jax.lax.fori_loop(0, _SWEEPS * len(ring), rotate, both)[..., :count]
    return both[..., :rows, :], both[..., rows:, :]
