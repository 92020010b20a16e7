"""The HLO that stands in for LAPACK, held to mpmath on well and badly scaled matrices."""

import mpmath
import numpy as np
import pytest

CASES = """
import jax
import jax.numpy as jnp
import numpy as np
import xla_golden as xg

def tridiagonal(a):
    zero = jnp.zeros(1, a.dtype)
    below, above = jnp.append(zero, jnp.diag(a, -1)), jnp.append(jnp.diag(a, 1), zero)
    return jax.lax.linalg.tridiagonal_solve(below, jnp.diag(a), above, a[:, :1])

def eigh(a):
    values, vectors = jnp.linalg.eigh(a + a.T)
    return values, abs(vectors)

def svd(a):
    left, values, right = jnp.linalg.svd(a)
    return values, abs(left), abs(right)

METHODS = {
    "solve": lambda a: jnp.linalg.solve(a, a[::-1, :1]),
    "triangular": lambda a: jax.scipy.linalg.solve_triangular(a, a[:, -1:] + a[:, :1]),
    "cholesky": lambda a: jnp.linalg.cholesky(abs(a + a.T) + jnp.diag(abs(a + a.T).sum(1))),
    "qr": lambda a: tuple(jnp.linalg.qr(a)),
    "tridiagonal": tridiagonal,
    "eigh": eigh,
    "svd": svd,
}

@xg.case(params=[f"{name}-{dtype}" for name in METHODS for dtype in ("float32", "float64")])
def f(which):
    name, dtype = which.split("-")
    a = np.random.default_rng(1).standard_normal((5, 5))
    huge, ratio = (1e25, 3.0) if dtype == "float32" else (1e200, 10.0)
    grades = ratio ** -np.arange(5)
    special = {  # zeros for pivots, or values that nearly coincide
        "triangular": a.T,
        "eigh": np.eye(5) + a * (1e-8 if dtype == "float64" else 1e-2),
    }.get(name, a * ~np.diag([True, False] * 2 + [False]))
    with jax.enable_x64():
        first, *more = ([jnp.asarray(each, dtype)] for each in (
            a, a * huge, a / huge, grades[:, None] * a * grades, special
        ))
    return xg.Program(jax.jit(METHODS[name]), first, more=more)
"""

TIED = """
@xg.case
def tied():
    broken = np.full((3, 3), np.nan)
    return xg.Program(jax.jit(jnp.linalg.svdvals), [np.float32([np.eye(3) + 0.3, broken])])
"""


def exact(name, a):
    """Returns what the first output should be."""
    a = mpmath.matrix(a.astype(float).tolist())
    numbers = np.array(a.tolist())
    if name == "solve":
        return mpmath.lu_solve(a, numbers[::-1, 0].tolist())
    if name == "triangular":
        return mpmath.lu_solve(mpmath.matrix(np.triu(numbers).tolist()), a[:, 4] + a[:, 0])
    if name == "cholesky":
        size = abs(numbers + numbers.T)
        return mpmath.cholesky(mpmath.matrix((size + np.diag(size.sum(1))).tolist()), tol=0)
    if name == "tridiagonal":
        return mpmath.lu_solve(mpmath.matrix(np.triu(np.tril(numbers, 1), -1).tolist()), a[:, 0])
    if name == "qr":
        return mpmath.qr(a)[0]
    return mpmath.eigsy(a + a.T, True) if name == "eigh" else mpmath.svd_r(a, compute_uv=False)


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.write("models/m.py", CASES)
    return project, project.run("record")


def test_lapack_gets_no_false_alarm(recorded):
    assert list(recorded[1].statuses.values()) == ["pass"] * 14, recorded[1].text


def test_each_budget_covers_the_references_own_error(recorded):
    project, run = recorded
    for case in run.statuses:
        golden, name = project.golden(case), case.split("-")[1]
        for prefix in ("", *(f"more.{i}." for i in range(4))):
            with mpmath.workdps(500):
                right = np.array(
                    exact(name, golden.data.inputs[f"{prefix}input.0"]).tolist(), float
                )
            output = next(n for n in sorted(golden.outputs) if n.startswith(f"{prefix}output"))
            got, budget = golden.outputs[output], golden.expected().limits[output]
            error = abs(got - right.reshape(got.shape))
            assert (error <= budget).all(), (case, output)
            assert error.max() <= 1000 * np.finfo(got.dtype).eps * abs(right).max(), (case, output)


def test_equal_columns_or_a_nan_in_the_batch_leave_singular_values_tight(project):
    project.write("models/m.py", CASES + TIED)
    assert project.run("record", "m/tied").code == 0
    expected = project.golden("m/tied").expected()
    np.testing.assert_allclose(expected.outputs["output"][0], [1.9, 1, 1], rtol=1e-6)
    assert expected.limits["output"][0].max() < 1e-4


SIGNS = """
@xg.case(params={"svd": jnp.linalg.svd, "eigh": jnp.linalg.eigh})
def signs(method):
    def f(a):
        vectors = method(a + a.T)[0 if method is jnp.linalg.svd else 1][:, :2]
        return {"vectors": vectors, "projector": vectors @ vectors.T}
    return xg.Program(jax.jit(f), [xg.normal((6, 6))])
"""


def test_an_output_that_depends_on_the_signs_of_vectors_is_weak_and_not_wrong(project):
    project.write("models/m.py", CASES + SIGNS)
    run = project.run("record", "m/signs")
    for case in ("signs-svd", "signs-eigh"):
        assert [(e["kind"], e["output"]) for e in run.findings(case)] == [
            ("weak-golden", "vectors")
        ]
        assert project.golden(f"m/{case}").expected().limits["projector"].max() < 1e-3
