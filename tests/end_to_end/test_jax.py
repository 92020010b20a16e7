"""JAX programs, through the real command line."""

import json
import os
import textwrap

import numpy as np
import pytest
from harness import CPU_HLO

JAX = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nimport xla_golden as xg\n"
CASES = """
    @xg.case
    def step():
        def run(unused, state, x, power, rate, key):
            noise = jax.random.uniform(key, x.shape)
            return {"w": state["w"] - rate * jnp.tanh(x) ** power}, noise

        jitted = jax.jit(run, static_argnums=3, donate_argnums=1)
        state = {"w": np.arange(4.0)}
        return xg.Program(
            jitted, [xg.normal(3), state, np.ones(4, "f"), 2, 0.5, jax.random.key(0)], steps=2
        )

    @xg.case
    def wide():
        return xg.Program(jax.jit(lambda x: x + 1e-12), [xg.normal(3, "float64")])
"""
KERAS = """
    import keras
    import xla_golden as xg

    def small():
        layers = [keras.layers.Dense(4, "tanh")]
        return keras.Sequential([keras.Input((3,)), *layers])

    @xg.case
    def inference():
        return xg.Program(small(), [xg.normal((5, 3))], weights="generated")

    @xg.case
    def training():
        model = small()
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse")
        x, y = xg.normal((5, 3)), xg.normal((5, 4))
        return xg.training(model, x, y, steps=2, weights="generated")
"""


def write(project, source, file="m"):
    project.write(f"models/{file}.py", JAX + textwrap.dedent(source))


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    write(project, CASES)
    project.write("pyproject.toml", f"[tool.xla-golden]\nrequired-targets = ['{CPU_HLO[:-4]}']")
    run = project.run("record")
    assert set(run.statuses.values()) == {"pass"}, run.text
    return project


def test_the_golden_holds_what_the_function_computes(recorded):
    golden = recorded.golden("m/step")
    assert golden.lowered.parameters == ("input.1.w", "input.2", "input.4", "input.5")
    assert golden.lowered.aliases == {"output.0.w": "input.1.w"}
    np.testing.assert_allclose(golden.outputs["output.0.w"], np.arange(4) - np.tanh(1) ** 2, 1e-5)
    wide = recorded.golden("m/wide")
    assert (wide.outputs["output"] != wide.data.inputs["input.0"]).all()
    assert b"/models/" not in golden.lowered.module
    assert "traced by: JAX" in recorded.run("show", "m/step").text


def test_a_check_uses_jaxs_xla_and_no_tensorflow(recorded, tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os; os._exit(7)")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    for cached in (False, True):
        run = recorded.spawn("check", "--changed", PYTHONPATH=path)
        assert run.code == 0, run.text
        assert {(r["target"], r["cached"]) for r in run.results} == {
            (f"jax-{CPU_HLO[:-4]}", cached)
        }
    assert recorded.run("report", recorded.keep_result_file()).code == 0


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("jnp.tanh", "jnp.sin", {"outputs", "lowered-hlo", "optimized-hlo"}),
        ("2, 0.5,", "3, 0.5,", {"outputs", "lowered-hlo", "optimized-hlo"}),
        ("2, 0.5,", "2, 0.25,", {"stale-golden"}),
        ("key(0)", "key(1)", {"stale-golden"}),
    ],
)
def test_an_edit_fails(recorded, project, old, new, kinds):
    project.copy_of(recorded).edit(old, new)
    assert project.run("check", "m/step").kinds() == kinds


def test_the_required_target_takes_in_jaxs(recorded, project):
    (project.copy_of(recorded).goldens / f"m/wide/jax-{CPU_HLO}").unlink()
    assert project.run("check", "m/wide").kinds() == {"missing-hlo"}


def test_it_replays_and_can_be_audited_and_timed(recorded):
    assert set(recorded.run("check", "--platform", "pjrt-cpu").statuses.values()) == {"pass"}
    assert recorded.run("audit", "m/step", "--faults", "2").code == 0
    runtimes = [word for name in ("eager", "xla", "function") for word in ("--runtime", name)]
    run = recorded.run("bench", "m/step", *runtimes, "--rounds", "10", "--json", "bench.json")
    (timed,) = json.loads((recorded.root / "bench.json").read_text())["results"]
    assert [bool(each["rounds"]) for each in timed["timings"]] == [True, True, False], run.text
    assert "only TensorFlow" in run.text


def test_one_file_mixes_frameworks(project):
    source = """
        import tensorflow as tf

        @xg.case(params={"tensorflow": tf.sin, "jax": jax.jit(jnp.sin)})
        def of(function):
            return xg.Program(function, [xg.normal(3)])
    """
    write(project, source)
    found = [(each["status"], each["target"]) for each in project.run("record").results]
    assert found == [("pass", f"jax-{CPU_HLO[:-4]}"), ("pass", CPU_HLO[:-4])]


def test_a_module_is_a_program_and_bad_cases_say_why(project):
    write(
        project,
        """
        import equinox as eqx

        @xg.case
        def of_equinox():
            model = eqx.nn.MLP(3, 2, 4, 1, jnp.tanh, key=jax.random.key(0))
            return xg.Program(model, [xg.normal(3)], weights="generated")

        @xg.case(params={"traced": xg.normal(3), "at_hand": jnp.ones(3)})
        def plain(x):
            return xg.Program(lambda x: jnp.sin(x), [x])

        @xg.case
        def eig():
            return xg.Program(jax.jit(jnp.linalg.eigvals), [xg.normal((3, 3))])

        @xg.case
        def impure():
            traced = lambda x: isinstance(x, jax.core.Tracer)
            return xg.Program(jax.jit(lambda x: x * (2 if traced(x) else 3)), [xg.normal(3)])
        """,
    )
    run = project.run("record")
    assert run.result("of_equinox")["status"] == "pass"
    assert "model/layers/0/weight" in project.golden("m/of_equinox").data.recipes
    for case in ("plain-traced", "plain-at_hand"):
        assert "jax.jit(fn)" in run.message("bad-case", case)
    assert "geev" in run.message("no-reference", "eig")
    assert "explain" not in run.findings("eig")[0]["remedy"]
    assert run.result("impure")["status"] == "pass"  # what runs op by op is the traced program


def test_a_model_is_verified_with_what_it_changes_in_place(project):
    write(
        project,
        """
        import equinox as eqx

        @jax.tree_util.register_pytree_node_class
        class Box:
            def __init__(self, value):
                self.value = value

            def tree_flatten(self):
                return [self.value], None

            @classmethod
            def tree_unflatten(cls, _, leaves):
                return cls(*leaves)

        class Counter(eqx.Module):
            state: dict

            def __call__(self, box, unused):
                self.state["var"] += 1
                box.value *= 2
                return box.value.sum()

        @xg.case
        def net():
            first, second = ([Box(jnp.full(2, n)), xg.normal(3)] for n in (1.0, 5.0))
            model = Counter({"var": jnp.ones(2)})
            return xg.Program(model, first, more=[second], steps=2, weights="generated")
        """,
    )
    run = project.run("record")
    assert run.statuses["m/net"] == "pass", run.text
    outputs = {name: each.tolist() for name, each in project.golden("m/net").outputs.items()}
    assert (outputs["model/state/var"], outputs["updated.input.0.0"]) == ([3, 3], [4, 4])


def test_files_can_each_choose_their_devices_but_not_drop_a_configs_flags(project):
    for count in (2, 3):
        source = f"""
            import os
            os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count={count}"
            assert len(jax.devices()) == {count}

            @xg.case
            def net():
                return xg.Program(jax.jit(jnp.sin), [xg.normal(3)])
        """
        write(project, source, f"on{count}")
    assert project.run("record").statuses == {"on2/net": "pass", "on3/net": "pass"}
    assert "replaces XLA_FLAGS" in project.run("check", "on2", "--config", "O0").text


def test_keras_cases_work_on_both_backends_and_agree(project):
    project.write("models/m.py", KERAS)
    assert project.run("record").code == 0
    crossed = project.spawn("check", "--hlo", "off", KERAS_BACKEND="jax")
    assert crossed.result("inference")["status"] == "pass", crossed.text
    # JAX counts steps in 32 bits. All else is the same.
    assert {f["output"] for f in crossed.findings("training")} == {
        None,
        "sgd/iteration",
        "step1.sgd/iteration",
    }
    assert "TensorFlow traced its golden, and now JAX" in crossed.text
    assert project.spawn("record", "m/inference", KERAS_BACKEND="jax").code == 0
    assert project.golden("m/inference").framework == "JAX"
    assert project.run("check", "m/inference").kinds() == {"lowered-hlo"}


def test_keras_on_jax_builds_layers_as_usual_and_takes_a_test_step(project):
    source = """
        import keras

        class Shift(keras.Layer):
            def build(self, shape):
                self.by = self.add_weight((), "zeros", name="by")
                self.by.assign(2.0)

            def call(self, x):
                return x + self.by

        @xg.case
        def unbuilt():
            return xg.Program(Shift(), [xg.normal(3)])

        @xg.case
        def evaluated():
            model = keras.Sequential([keras.Input((1,)), keras.layers.ReLU()])
            model.compile("sgd", "mse")
            return xg.Program(model.test_step, [(np.float32([[3]]), np.float32([[1]]))])

        @xg.case
        def anew():
            return xg.Program(lambda x: Shift()(x), [xg.normal(3)])
    """
    write(project, source)
    run = project.spawn("record", KERAS_BACKEND="jax")
    assert project.golden("m/unbuilt").data.weights == {"shift/by": 2}, run.text
    assert project.golden("m/evaluated").outputs["loss"] == 4
    assert "anew on each call" in run.message("bad-case", "anew")


def test_the_snapshot_fixture_takes_a_jax_program(project):
    test = """
        def test_it(xla_snapshot):
            assert xg.Program(jax.jit(jnp.sin), [xg.normal(3)]) == xla_snapshot
    """
    project.write("test_it.py", JAX + textwrap.dedent(test))
    assert project.pytest("--snapshot-update").code == 0
    project.edit("sin", "cos", "test_it.py")
    assert "output 'output' differs" in project.pytest().text
