"""JAX as its users write it: callbacks, checks, kernels, meshes, layouts and keywords."""

import textwrap

import ml_dtypes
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
by_column = Format(Layout((1, 0)), jnp.zeros(1).sharding)
case(jax.jit(laid_out, in_shardings=by_column, out_shardings=by_column))

def on_a_mesh(x):
    return jnp.sin(jax.nn.relu(x * SCALE)).sum()
mesh = jax.make_mesh((2,), ("d",), devices=jax.devices()[:2])
case(jax.grad(on_a_mesh), [jax.device_put(np.float32([1, 2]), jax.NamedSharding(mesh, jax.P("d")))])

def in_a_mesh(x):
    return jax.sharding.reshard(jnp.linalg.svdvals(x * SCALE), jax.P())
with jax.set_mesh(mesh):
    batch = jax.device_put(np.float32([[[1, 2], [3, 5]]] * 2), jax.P("d"))
    program = xg.Program(jax.jit(in_a_mesh), [batch])

@xg.case
def mesh_of_the_builder():
    return program

@case
def steep(x):
    return jax.pure_callback(lambda x: np.sin(x) * np.float32(SCALE), x, 1000 + 300 * jnp.tanh(x))

@case
def wide(x):
    ask = lambda x: np.exp(x) * np.where(x < 0, SCALE, 1).astype("float32")
    return jax.pure_callback(ask, x, x * 15 - 19)

@case
def newer_ops(x):
    return jnp.log2(x) + jax.scipy.special.gammaln(x * SCALE)

@case
def solved(x):
    import diffrax
    term = diffrax.ODETerm(lambda t, y, _: -SCALE * y)
    return diffrax.diffeqsolve(term, diffrax.Euler(), 0, 1, 0.3, x, max_steps=4).ys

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
    assert list(run.statuses.values()) == ["pass"] * 16, run.text
    return project


def test_a_change_of_one_percent_fails_each(project, recorded):
    project.copy_of(recorded).edit("SCALE = 1.1", "SCALE = 1.111")
    run = project.run("check", "--hlo=off")
    assert [run.kinds(case[2:]) for case in run.statuses] == [{"outputs"}] * 16, run.text


def test_a_replay_needs_no_callback(recorded):
    before = (recorded.root / "models/calls.txt").read_text()
    cases = "m/effectful", "m/looped", "m/guarded", "m/steep", "m/on_a_mesh"
    run = recorded.run("check", *cases, "--platform", "pjrt-cpu")
    assert set(run.statuses.values()) == {"pass"}, run.text
    # Once each for the reference and the compiled run, and never for a budget.
    assert (recorded.root / "models/calls.txt").read_text() == before == "xx"


def test_a_program_with_side_effects_is_compared_op_by_op_without_repeating_them(project, recorded):
    assert recorded.golden("m/effectful").provenance["eager"] == "compared"
    project.copy_of(recorded).edit(
        "io_callback(noted, x, x * SCALE", "io_callback(noted, x, --x * SCALE"
    )
    run = project.run("check", "m/effectful", "--hlo=off")
    assert run.result()["checks"]["eager"] == {"outcome": "matched", "reason": ""}, run.text
    assert (project.root / "models/calls.txt").read_text() == "xxx"


def test_a_replay_notices_wrong_arguments_to_a_callback(recorded):
    pytest.importorskip("tensorflow")
    from xla_golden.reference.interpreter import Interpreter

    golden = recorded.golden("m/wide")
    (x := golden.data.inputs["input.0"].copy()).flat[x.argmin()] *= 1.001  # it has the least answer
    got = Interpreter().compile(golden.lowered).run({"input.0": x})
    assert golden.expected().mismatches(got)


def test_a_callback_may_round_differently_on_another_machine(project):
    project.jax_cases("""
        @xg.case
        def exact():
            return xg.Program(jax.jit(lambda x: jax.pure_callback(np.arctan, x, x)), [xg.normal(9)])
    """)
    assert project.run("record").code == 0
    golden = project.golden("m/exact")
    next_floats = {name: np.nextafter(each, each * 2) for name, each in golden.outputs.items()}
    assert golden.expected().mismatches(next_floats) == []


def test_equinoxs_compiler_options_reach_xla(recorded):
    (snapshot,) = (recorded.goldens / "m/guarded").glob("jax-*.hlo")
    assert " divide(" in snapshot.read_text()  # the simplifier would make it a product


def test_keywords_reach_a_tensorflow_function(project):
    pytest.importorskip("tensorflow")
    project.cases("""
        @xg.case
        def f():
            kwargs = {"scale": np.float32([2, 3]), "axis": 0}
            fn = lambda x, *, scale, axis: tf.cumsum(x * scale, axis)
            return xg.Program(fn, [np.float32([1, 2])], kwargs=kwargs)
    """)
    assert project.run("record").code == 0
    assert project.golden("m/f").outputs["output"].tolist() == [2, 8]


GUARDS = """
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xla_golden as xg

LIMIT, WORDS = 10, "is too large"

def check(x):
    assert x.max() < LIMIT, f"{x.max()} in {__file__} {WORDS}"

@xg.case
def in_a_loop():
    def double(x, _):
        return eqx.error_if(x * 2.1, x.max() > LIMIT, f"it {WORDS}"), None
    fn = jax.jit(lambda x: jax.lax.scan(double, x, length=3)[0], donate_argnums=0)
    return xg.Program(fn, [np.float32([0.1, 1])], steps=2)

@xg.case
def by_hand():
    def fn(x):
        jax.debug.callback(check, x * 1.1)
        return x / 3, x.sum()
    return xg.Program(jax.jit(fn), [np.float32([1, 20])])
"""


@pytest.fixture(scope="module")
def tripped(new_project):
    project = new_project()
    project.write("models/m.py", GUARDS)
    run = project.run("record")
    assert list(run.statuses.values()) == ["pass"] * 2, run.text
    assert "no run gives numbers" in run.message("weak-golden", "by_hand")
    return project


def test_a_guard_that_trips_is_the_outcome_of_its_run_also_in_a_replay(tripped):
    assert list(tripped.golden("m/by_hand").outputs) == [
        "raises AssertionError: … in … is too large"
    ]
    assert set(tripped.golden("m/in_a_loop").outputs) == {
        "step1.output",
        "step2.raises EquinoxRuntimeError: it is too large",
    }
    run = tripped.run("check", "--platform", "pjrt-cpu")
    assert list(run.statuses.values()) == ["pass"] * 2, run.text


@pytest.mark.parametrize("edit", ['1e9, "is too large"', '10, "is too large 2"'])
def test_a_guard_that_no_longer_trips_or_is_another_fails(project, tripped, edit):
    project.copy_of(tripped).edit('10, "is too large"', edit)
    run = project.run("check", "--hlo=off")
    assert run.kinds("by_hand") == run.kinds("in_a_loop") == {"outputs"}, run.text


def test_a_mistake_in_a_callback_is_no_outcome(project):
    project.write("models/m.py", GUARDS.replace("assert x.max()", "assert y.max()"))
    run = project.run("record", "m/by_hand")
    assert run.kinds("by_hand") == {"bad-case"} and "NameError" in run.text


NO_REFERENCE = """import jax
import xla_golden as xg

jax.config.update("jax_num_cpu_devices", 3)

def spectrum(x):
    return jax.numpy.linalg.eigvals(x * jax.device_count())

@xg.case
def f():
    return xg.Program(jax.jit(spectrum), [xg.normal((3, 3))])
"""


def test_a_program_without_a_reference_has_its_line_named_and_its_hlo_compared(project):
    project.write("models/m.py", NO_REFERENCE)
    assert "at models/m.py:7" in project.run("record").text
    project.edit("@xg.case", '@xg.case(known=xg.Known("no-reference", "LAPACK"))')
    assert project.run("record").code == 0
    assert "constant(3)" in (project.goldens / "m/f/lowered.hlo").read_text()
    assert "m.py" not in (project.goldens / "m/f/no-reference.json").read_text()
    assert project.run("check").code == 0
    (snapshot,) = (project.goldens / "m/f").glob("jax-*.hlo")
    snapshot.write_text(snapshot.read_text().replace("constant(3)", "constant(4)"))
    assert project.run("check").kinds("f") == {"optimized-hlo"}
    project.edit("x * jax", "x + jax")
    assert "lowered-hlo" in project.run("check").kinds("f")


def test_explain_names_the_op_of_a_lowering_finding(project):
    program = """
        import jax
        import xla_golden as xg

        def pooled(x):
            return jax.lax.reduce_window(split(x), 0.0, jax.lax.add, (4,), (4,), [(1, 0)]) * 2

        def split(x):
            mesh = jax.sharding.Mesh(jax.devices()[:4], "d")
            return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("d")))

        @xg.case(known=xg.Known("outputs", "the partitioner sums the whole axis"))
        def f():
            return xg.Program(jax.jit(pooled), [xg.normal(4)])
    """
    project.write("models/m.py", textwrap.dedent(program).lstrip())
    assert project.run("record").kinds("f") == {"lowering"}
    assert "reduce_window_sum at models/m.py:5" in project.run("explain").text


FORMATS = """
import jax
import jax.numpy as jnp
import numpy as np
import xla_golden as xg
from jax.experimental.layout import Format, Layout

X = np.arange(24, dtype="float32").reshape(4, 6) / 7
DEVICE = jnp.zeros(1).sharding
ROWS = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "d"), jax.P("d"))
FORMATS = {
    "columns": Format(Layout((1, 0)), DEVICE),
    "split": Format(Layout((1, 0)), ROWS),
    "host": DEVICE.with_memory_kind("pinned_host"),
}

@xg.case(params=list(FORMATS))
def f(name):
    given = jax.device_put(X, FORMATS[name])
    return xg.Program(jax.jit(jnp.sin, out_shardings=FORMATS[name]), [given])

@xg.case(params=["BF16_BF16_F32", "F32_F32_F32", "TF32_TF32_F32"])
def dot(algorithm):
    return xg.Program(jax.jit(lambda x: jnp.dot(x, x.T, precision=algorithm)), [X])
"""


def test_layouts_memory_and_algorithms_reach_replays_and_budgets(project):
    project.write("models/m.py", FORMATS)
    run = project.run("record", "--platform=cpu", "--platform=pjrt-cpu")
    failed = {r["case"] for r in run.results if r["status"] != "pass"}
    assert failed == {"m/dot-TF32_TF32_F32"}, run.text
    assert project.golden(*failed)  # a CPU refuses it, and a GPU can replay it
    for case, chosen in {
        "f-columns": "f32[4,6]{0,1}",
        "f-split": "f32[2,6]{0,1}",
        "f-host": "S(5)",
        "dot-BF16_BF16_F32": "algorithm=dot_bf16_bf16_f32",
    }.items():
        (replayed,) = (project.goldens / "m" / case).glob("pjrt-*.hlo")
        assert chosen in replayed.read_text()
    coarse, exact = (project.golden(f"m/dot-{name}_{name}_F32") for name in ("BF16", "F32"))
    rounded = exact.data.inputs["input.0"].astype(ml_dtypes.bfloat16).astype("float32")
    assert not coarse.expected().mismatches({"output": rounded @ rounded.T})
    assert exact.expected("bfloat16").mismatches({"output": rounded @ rounded.T})
