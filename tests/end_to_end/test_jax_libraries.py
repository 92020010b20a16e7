"""JAX as its users write it: callbacks, checks, kernels, meshes, layouts and keywords."""

import numpy as np
import pytest

CASES = """
import os
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xla_golden as xg
from jax.experimental import checkify, io_callback, pallas
from jax.experimental.layout import Format, Layout

SCALE = 1.1
X = [xg.uniform((3, 4), 0.5, 2)]

def noted(x):
    with open(os.path.dirname(__file__) + "/calls.txt", "a") as file:
        file.write("x")
    return np.sin(x)

def case(fn, inputs=X, weak=(), **options):
    name = fn.__name__
    jitted = fn if hasattr(fn, "lower") else jax.jit(fn)
    builder = lambda: xg.Program(jitted, inputs, **options)
    builder.__name__ = name
    xg.case(builder, weak=weak)

@case
def printing(x):
    jax.debug.print("{}", x.sum(), ordered=True)
    return x * SCALE

@case
def looped(x):
    def step(carry, row):
        types = row, jax.ShapeDtypeStruct((), "int32")
        ask = lambda row: (np.exp(row), np.argmax(row).astype("int32"))
        values, index = jax.pure_callback(ask, types, jnp.tanh(row + carry))
        return carry + values.mean(), index
    return jax.lax.scan(step, 0.1, x * SCALE)[0]

@case
def effectful(x):
    return io_callback(noted, x, x * SCALE, ordered=True)

@case
@eqx.filter_jit(compiler_options={"xla_disable_hlo_passes": "algsimp"})
def guarded(x):
    return jnp.sqrt(eqx.error_if(x, (x < 0).any(), "negative") * SCALE) / 3

@case
def checked(x):
    error, y = checkify.checkify(jnp.log, checkify.float_checks)(x * SCALE)
    return y

@case
def kernel(x):
    def body(given, result):
        result[...] = given[...] * SCALE
    return pallas.pallas_call(body, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)

def drawn(key, x):
    return jax.random.normal(key, x.shape) + jax.nn.gelu(x * SCALE, approximate=False)
case(drawn, [jax.random.key(0), *X])

def keywords(x, *, rows, mask, factor):
    return (x * mask * factor * SCALE)[:rows]
case(jax.jit(keywords, static_argnames="rows"), kwargs=dict(rows=2, mask=xg.normal(4), factor=2.5))

def laid_out(x):
    return x * SCALE + jnp.arange(4)
by_column = Format(Layout((1, 0)), jax.sharding.SingleDeviceSharding(jax.devices()[0]))
case(jax.jit(laid_out, in_shardings=by_column, out_shardings=by_column))

def on_a_mesh(x):
    return jnp.sin(x * SCALE).sum()
mesh = jax.make_mesh((2,), ("d",), devices=jax.devices()[:2])
case(jax.grad(on_a_mesh), [jax.device_put(np.float32([1, 2]), jax.NamedSharding(mesh, jax.P("d")))])

def polar_factor(x):
    left, _, right = jnp.linalg.svd(x + SCALE * jnp.eye(6))
    return left @ right
case(polar_factor, [xg.normal((3, 6, 6), "float64")])
"""


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.write("models/m.py", CASES)
    run = project.run("record")
    assert list(run.statuses.values()) == ["pass"] * 11, run.text
    return project


def test_a_change_of_one_percent_fails_each(project, recorded):
    project.copy_of(recorded).edit("SCALE = 1.1", "SCALE = 1.111")
    run = project.run("check", "--hlo=off")
    assert [run.kinds(case[2:]) for case in run.statuses] == [{"outputs"}] * 11, run.text


def test_a_replay_needs_no_callback(recorded):
    before = (recorded.root / "models/calls.txt").read_text()
    run = recorded.run("check", "m/effectful", "m/looped", "m/guarded", "--platform", "pjrt-cpu")
    assert set(run.statuses.values()) == {"pass"}, run.text
    # Once each for the reference, the run op by op and the compiled run, and never for a budget.
    assert (recorded.root / "models/calls.txt").read_text() == before == "xxx"


def test_a_replay_notices_wrong_arguments_to_a_callback(recorded):
    from xla_golden.reference.interpreter import Interpreter

    golden = recorded.golden("m/effectful")
    x = golden.data.inputs["input.0"]
    np.testing.assert_allclose(golden.outputs["output"], np.sin(x * 1.1), rtol=1e-5)
    got = Interpreter().compile(golden.lowered).run({"input.0": x * np.float32(1.001)})
    assert golden.expected().mismatches(got)


def test_equinoxs_compiler_options_reach_xla(recorded):
    (snapshot,) = (recorded.goldens / "m/guarded").glob("jax-*.hlo")
    assert " divide(" in snapshot.read_text()  # the simplifier would make it a product


def test_keywords_reach_a_tensorflow_function(project):
    project.cases("""
        @xg.case
        def f():
            kwargs = {"scale": np.float32([2, 3]), "axis": 0}
            fn = lambda x, *, scale, axis: tf.cumsum(x * scale, axis)
            return xg.Program(fn, [np.float32([1, 2])], kwargs=kwargs)
    """)
    assert project.run("record").code == 0
    assert project.golden("m/f").outputs["output"].tolist() == [2, 8]
