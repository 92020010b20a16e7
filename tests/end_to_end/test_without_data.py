"""Cases that are only compiled: their costs, their causes, and what they never claim."""

import subprocess

import pytest

import xla_golden as xg
from xla_golden.hlo.footprint import Part
from xla_golden.store.folder import Folder

MODEL = """
import jax
import jax.numpy as jnp
from jax import P
import xla_golden as xg

mesh = jax.make_mesh((4, 4), ("data", "model"), (jax.sharding.AxisType.Auto,) * 2)

def array(shape, *axes, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh, P(*axes)))

def layer(x, weights):
    with jax.named_scope("block"):
        inner = jnp.tanh(x @ weights["a"])
        inner = jax.lax.with_sharding_constraint(inner, jax.NamedSharding(mesh, P("data", "model")))
        return jnp.sin(inner) @ weights["b"], None

def step(weights, x):
    def loss(weights):
        return jax.lax.scan(jax.checkpoint(layer), x, weights)[0].sum()
    return jax.tree.map(lambda w, g: w - 0.1 * g.astype(w.dtype), weights, jax.grad(loss)(weights))

@xg.case(capacity="40 GiB")
def f():
    weights = {"a": array((24, 8192, 65536), None, "data", "model")}
    weights["b"] = array((24, 65536, 8192), None, "model", "data", dtype="bfloat16")
    return xg.Program(jax.jit(step, donate_argnums=0), [weights, array((16384, 8192), "data")])
"""


def snapshot(project, case):
    (file,) = (project.goldens / case).glob("*cpu-*.hlo")
    return Folder(file.parent).snapshot(file.name)


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.write("models/m.py", MODEL)
    run = project.run("record")
    assert (run.code, run.statuses) == (0, {"m/f": "compiled"}), run.text
    assert set(run.result()["checks"]) == {"lowered-hlo", "optimized-hlo", "cost", "capacity"}
    return project


def test_the_snapshot_starts_with_memory_collectives_and_shardings(recorded):
    rows = {
        part: {e.name: e for e in own} for part, own in snapshot(recorded, "m/f").footprint.items()
    }
    weight = rows[Part.ARGUMENTS]["input.0.a"]
    assert weight.remark == "f32[24,8192,65536], split (-, data, model), donated and reused"
    assert weight.bytes == 24 * 8192 * 65536 * 4 // 16
    memory = {name: each.bytes for name, each in rows[Part.MEMORY].items()}
    assert memory["arguments"] == sum(each.bytes for each in rows[Part.ARGUMENTS].values())
    assert memory["peak"] > memory["arguments"] + memory["temporaries"] - 1 > memory["arguments"]
    assert rows[Part.COLLECTIVES]["all-gather over data of f32[8192,16384]"].remark.startswith(
        "×72"
    )
    # Forwards, the first product again, and two for each gradient.
    matmuls = (2 + 1 + 4) * 24 * 2 * 16384 * 8192 * 65536 / 16
    assert int(snapshot(recorded, "m/f").notes["flops"]) == pytest.approx(matmuls, rel=0.15)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('65536), None, "data", "model")', "65536))", "`input.0.a` is now replicated"),
        (", donate_argnums=0", "", "`input.0.a` (3 GiB) is no longer donated"),
        ("jax.checkpoint(layer)", "layer", "a remat was lost"),
        (', dtype="bfloat16"', "", "`input.0.b` is now f32[24,65536,8192] (it was bf16"),
        ('P("data", "model"))', "P())", "a new all-gather over"),
    ],
)
def test_a_fault_fails_on_cost_and_is_named(project, recorded, old, new, cause):
    project.copy_of(recorded).edit(old, new)
    run = project.run("check", "--hlo=off")
    assert run.kinds() == {"cost"} and cause in run.message("cost"), run.text
    assert "gather" not in cause or "at models/m.py:1" in run.message("cost")


def test_renamed_scopes_and_keys_pass_and_other_wiring_does_not(project, recorded):
    project.copy_of(recorded).edit('"a"', '"c"')  # which now comes after "b"
    project.edit('"block"', '"mlp"')
    assert project.run("check").statuses == {"m/f": "compiled"}
    project.edit("w - 0.1 * g.astype(w.dtype)", "0.1 * g.astype(w.dtype) - w")
    assert project.run("check").kinds() == {"lowered-hlo", "optimized-hlo"}


def test_a_record_accepts_growth_but_not_beyond_the_capacity_and_diff_shows_it(project, recorded):
    git = "git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a"
    subprocess.run(git, shell=True, cwd=project.copy_of(recorded).root, check=True)
    project.edit('65536), None, "data", "model")', "65536))")
    run = project.run("record")
    assert [each["message"][:15] for each in run.findings()] == ["it does not fit"]
    review = project.run("diff").text
    assert "is now replicated" in review and "peak memory" in review
    assert "No number was compared in 1 case" in review and "output moved" not in review


def test_a_replay_keeps_the_donations_and_is_held_to_the_same_costs(project, recorded):
    run = project.copy_of(recorded).run("check", "--platform", "pjrt-cpu")
    assert (run.statuses, run.result()["checks"]["cost"]["outcome"]) == (
        {"m/f": "compiled"},
        "matched",
    )
    (file,) = (project.goldens / "m/f").glob("jax-*.hlo")
    file.write_text(file.read_text().replace("peak_bytes=", "peak_bytes=1 old="))
    assert project.run("check", "--platform", "pjrt-cpu").kinds() == {"cost"}


OTHERS = """
import equinox as eqx

SHAPE = jax.ShapeDtypeStruct((8, 4), "float32")

@xg.case
def lowered():
    return xg.Program(jax.jit(lambda x, y: x @ y.T).lower(SHAPE, y=SHAPE))

@xg.case
def abstract_mesh():
    rows = jax.NamedSharding(jax.sharding.AbstractMesh((512,), ("d",)), jax.P("d"))
    given = jax.ShapeDtypeStruct((1024, 4), "float32", sharding=rows)
    return xg.Program(jax.jit(lambda x: x.T @ x), [given])

@xg.case
def module():
    model = eqx.filter_eval_shape(eqx.nn.Linear, 1 << 20, 1 << 20, key=jax.random.key(0))
    return xg.Program(model, [xg.normal(1 << 20)])

@xg.case
def changing():
    return xg.Program(jax.jit(jax.numpy.sin), [xg.normal((8, 4))])
"""


def test_other_ways_to_give_shapes_and_a_case_that_loses_its_data(project):
    project.jax_cases(OTHERS)
    run = project.run("record")
    assert list(run.statuses.values()) == ["compiled", "pass", "compiled", "compiled"], run.text
    assert (
        snapshot(project, "m/abstract_mesh")
        .footprint[Part.COLLECTIVES][0]
        .name.startswith("all-reduce over d ")
    )
    assert int(snapshot(project, "m/module").notes["peak_bytes"]) > 4 << 40
    project.edit("[xg.normal((8, 4))]", "[SHAPE]")
    assert project.run("check", "m/changing", "--hlo=off").kinds() == {"stale-golden"}


KERAS = """
import keras
import xla_golden as xg

@xg.case
def training():
    layers = [keras.layers.Dense(30000, "relu") for _ in range(3)]
    model = keras.Sequential([keras.Input((30000,)), *layers])
    model.compile("adam", "mse")
    batch = keras.KerasTensor((8, 30000))
    return xg.training(model, batch, batch)
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_no_weight_of_a_keras_model_is_allocated(project, backend):
    project.write("models/m.py", KERAS)
    project.write("pyproject.toml", "[tool.xla-golden]\nmemory-limit = 2\n")
    run = (
        project.spawn("record", KERAS_BACKEND=backend)
        if backend == "jax"
        else project.run("record")
    )
    assert run.statuses == {"m/training": "compiled"}, run.text
    rows = snapshot(project, "m/training").footprint
    assert sum(each.bytes for each in rows[Part.ARGUMENTS] if "reused" in each.remark) > 32e9


@pytest.mark.parametrize(
    ("size", "count"), [("80 GB", 8e10), ("1.5GiB", 3 << 29), (1e9, 1e9), ("7 b", 7)]
)
def test_a_capacity_takes_units(size, count):
    assert xg.Capacity(size).bytes == count
    with pytest.raises(ValueError, match="such a text as"):
        xg.Capacity(f"{size} each")


HIDDEN = """
import numpy as np

NEW = False
S, rows = jax.ShapeDtypeStruct, P(("data", "model"))
LARGE, SMALL = array((1 << 18, 1 << 16), rows[0]), S((1024, 1024), "float32")

def local(f, *inputs):
    mapped = jax.shard_map(f, mesh=mesh, in_specs=(rows, P()), out_specs=rows, check_vma=False)
    return xg.Program(jax.jit(lambda x, n, large: (mapped(x, n), large + 1)), [*inputs, LARGE])

@xg.case
def unknown_trips():
    def f(x, n):
        gathered = lambda x: jax.lax.all_gather(x, "data").sum(0)
        if NEW:
            return jax.lax.fori_loop(0, n, lambda i, x: gathered(x), x)
        return jax.lax.fori_loop(0, n, lambda i, x: jnp.sin(x), gathered(x))
    return local(f, array((1024, 1024), rows[0]), S((), "int32"))

@xg.case
def scatter():
    def f(x, n):
        whole = jax.lax.all_gather(x, rows[0], tiled=True)
        part = lambda i, x: x + jax.lax.psum_scatter(jnp.sin(whole + i), rows[0], tiled=True)
        return jax.lax.fori_loop(0, 1, part, x) + (part(5, x) if NEW else n)
    return local(f, array((1024, 1024), rows[0]), S((), "int32"))

@xg.case
def table():
    values = np.arange(1 << (16 if NEW else 12), dtype="float32") ** 0.5
    return xg.Program(jax.jit(lambda i: jnp.asarray(values)[i]), [S((8,), "int32")])

@xg.case
def pruned_donation():
    f = jax.jit(lambda out, x: x[:1024, :1024] * 2, donate_argnums=0, keep_unused=not NEW)
    return xg.Program(f, [SMALL, S((1 << 14, 1 << 14), "float32")])

@xg.case
def offloaded():
    kind = "device" if NEW else "pinned_host"
    state = S((1024, 1024), "float32", sharding=jax.NamedSharding(mesh, rows, memory_kind=kind))
    return xg.Program(jax.jit(lambda x: jax.device_put(x, jax.memory.Space.Device).sum()), [state])

@xg.case
def reordered():
    f = lambda *both: both[NEW] + both[not NEW].sum()
    inputs = [SMALL, S((8,), "float32")]
    return xg.Program(jax.jit(f, donate_argnums=int(NEW)), inputs[:: -1 if NEW else 1])

@xg.case
def smaller_results():
    f = jax.jit(lambda x, y: (x + 1, y[:1] if NEW else y[:1025]), donate_argnums=() if NEW else 0)
    return xg.Program(f, [SMALL, S((1 << 14, 1024), "float32")])

@xg.case(params=[1024, 512])
def other_donation(rows):
    f = jax.jit(lambda x, y: (x + 1, y + 1), donate_argnums=int(NEW))
    return xg.Program(f, [SMALL, S((rows, (1 << 20) // rows), "float32")])

@xg.case
def result_gone():
    f = jax.jit(lambda x: x.sum() if NEW else (x.sum(), x + 1), donate_argnums=() if NEW else 0)
    return xg.Program(f, [SMALL])

@xg.case
def axis():
    return xg.Program(jax.jit(lambda x: x.sum(1)), [array((1024, 1024), "model", "data")])
"""


def test_growth_that_xlas_own_figures_hide_fails_too(project):
    project.write("models/m.py", MODEL.partition("def layer")[0] + HIDDEN)
    assert project.run("record").code == 0
    (row,) = snapshot(project, "m/axis").footprint[Part.COLLECTIVES]
    assert row.name.startswith("all-reduce over data of")
    project.edit("NEW = False", "NEW = True")
    run = project.run("check", "--hlo=off")
    causes = {
        "unknown_trips": "each trip of a loop",
        "scatter": "reduce-scatter",
        "table": "constants 16 KiB → 256 KiB",
        "pruned_donation": "a donation was lost",
        "offloaded": "host's memory",
        "smaller_results": "`input.0` (4 MiB) is no longer donated",
        "other_donation-1024": "`input.0` (4 MiB) is no longer donated",
        "other_donation-512": "`input.0` (4 MiB) is no longer donated",
    }
    assert [n for n, cause in causes.items() if cause not in run.message("cost", n)] == [], run.text
    assert run.statuses["m/reordered"] == "compiled"
    assert "donation" not in run.message("cost", "result_gone")


def test_beside_a_platform_that_traces_a_replay_compiles_the_edited_model(project, recorded):
    project.copy_of(recorded).edit(", donate_argnums=0", "")
    run = project.run("check", "--hlo=off", "--platform=cpu", "--platform=pjrt-cpu")
    assert [each["status"] for each in run.results] == ["fail", "fail"]
    assert project.files() == recorded.files()
    project.edit("def step(weights, x):", "def step(weights):")
    run = project.run("check", "--hlo=off", "--platform=cpu", "--platform=pjrt-cpu")
    assert [each["status"] for each in run.results] == ["fail", "fail"]
