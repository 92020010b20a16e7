"""Lowering rules that put plain HLO in the place of LAPACK.

JAX has such rules for other hardware, and `lowered.hlo` shows the program under those. Some are
less accurate than LAPACK, or overflow where it does not, so a golden stores a module under better
ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.lax import linalg as ops

from xla_golden.frontends.jax import linalg, private

#: By primitive, a function of the context, the operands and the options.
Rules = dict[Any, Callable[..., Any]]
_JACOBI = ops.EighImplementation.JACOBI


def _eigh(context: Any, matrix: Any, **options: Any) -> Any:
    """Lowers to XLA's Jacobi method, and in 64 bits refines what that gives."""
    if options["algorithm"] != _JACOBI and context.avals_out[1].dtype == "float64":
        return private.lowered_call(context, functools.partial(_refined_eigh, **options), [matrix])
    return private.jacobi_eigh(context, matrix, options["lower"], options["sort_eigenvalues"])


def _refined_eigh(matrix: Any, **options: Any) -> Any:
    """XLA leaves out rotations that float32 would not notice. One first-order step makes them."""
    vectors, values = ops.eigh_p.bind(matrix, **options | {"algorithm": _JACOBI})
    whole = linalg.hermitian(matrix, options["lower"])
    rest = vectors.mT.conj() @ whole @ vectors
    gaps = values[..., None, :] - values[..., :, None]
    small = abs(rest) < 1e-4 * abs(gaps)
    return vectors + vectors @ jnp.where(small, rest / jnp.where(small, gaps, 1), 0), values


SHOWN: Rules = {
    ops.eigh_p: _eigh,
    **{
        each: private.without_shardings(private.general_rule(each))
        for each in private.LAPACK_PRIMITIVES
    },
}


def _accurate_eigh(shown: Callable[[Any], Any], matrix: Any, **options: Any) -> list[Any]:
    given = linalg.normalized(whole := linalg.hermitian(matrix, options["lower"]))
    is_wide = jnp.finfo(matrix.dtype).bits == 64  # XLA's method is accurate only in 32 bits
    vectors, values = linalg.eigh(given) if is_wide else shown(given)
    return [vectors * linalg.arbitrary_signs(given), values * linalg.scale_of(whole)[..., 0]]


def _accurate_svd(_: Callable[[Any], Any], matrix: Any, **options: Any) -> list[Any]:
    wanted = options["full_matrices"], options["compute_uv"]
    values, *vectors = linalg.svd(given := linalg.normalized(matrix), *wanted)
    if vectors:
        signs, (left, right) = linalg.arbitrary_signs(given), vectors
        vectors = [left * signs[..., : left.shape[-1]], right * signs[..., : right.shape[-2]].mT]
    return [values * linalg.scale_of(matrix)[..., 0], *vectors]


def _accurate_qr(shown: Callable[[Any], Any], matrix: Any) -> list[Any]:
    """Scaling a column changes only that of R, which is in the upper triangle."""
    both, factors = shown(matrix / (scales := linalg.scale_of(matrix, (-2,))))
    return [jnp.triu(both) * scales + jnp.tril(both, -1), factors]


def _accurate_solve(_: Callable[..., Any], *operands: Any, **__: Any) -> list[Any]:
    return [linalg.tridiagonal_solve(*operands)]


def _rule(primitive: Any, method: Callable[..., list[Any]]) -> Callable[..., Any]:
    """`method` gets a function that applies the shown rule, and then the operands and options."""

    def rule(context: Any, *operands: Any, **options: Any) -> Any:
        is_empty = not all(math.prod(each.shape) for each in context.avals_in)
        if is_empty or options.get("subset_by_index"):
            return SHOWN[primitive](context, *operands, **options)
        shown = private.op_with_rule(context, functools.partial(SHOWN[primitive], **options))
        return private.lowered_call(context, functools.partial(method, shown, **options), operands)

    return rule


_METHODS: Rules = {
    ops.eigh_p: _accurate_eigh,
    ops.svd_p: _accurate_svd,
    private.geqrf_p: _accurate_qr,
    ops.tridiagonal_solve_p: _accurate_solve,
}
ACCURATE: Rules = {primitive: _rule(primitive, method) for primitive, method in _METHODS.items()}
