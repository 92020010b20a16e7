"""`import`, on files written here and on real dumps."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

NEGATE = "ENTRY e {\n x = f32[3] parameter(0)\n ROOT y = f32[3] negate(x)\n}\n"
#: It says that it is optimized, and the CPU has no code for `cholesky` until a pass expands it.
HALF_OPTIMIZED = """HloModule m, is_scheduled=true
    ENTRY e { x = f32[3,3] parameter(0)  ROOT y = f32[3,3] cholesky(x), lower=true }
"""
TRAINING = """
import jax, jax.numpy as jnp, keras, numpy as np

def loss(weights, ids, labels):
    hidden = weights["table"][ids].mean(1)
    hidden *= jax.lax.rsqrt(hidden.var(-1, keepdims=True) + 1e-5)
    scores = jax.nn.log_softmax(hidden @ weights["kernel"])
    return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

@jax.jit(compiler_options={"xla_dump_hlo_snapshots": True, "xla_dump_hlo_as_text": True})
def step(weights, squares, ids, labels):
    value, slopes = jax.value_and_grad(loss)(weights, ids, labels)
    squares = jax.tree.map(lambda v, g: 0.9 * v + 0.1 * g * g, squares, slopes)
    moved = jax.tree.map(lambda w, v, g: w - 0.1 * g / jnp.sqrt(v + 1e-7), weights, squares, slopes)
    return moved, squares, value

rng = np.random.default_rng(0)
weights = {"table": rng.random((20, 6), "f"), "kernel": rng.random((6, 3), "f")}
step(weights, jax.tree.map(np.ones_like, weights), np.arange(8).reshape(4, 2), np.arange(4) % 3)

jax.jit(lambda x: x + 1)(jax.random.normal(jax.random.key(0), [3]))

shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 2"), "float32")
doubled = jax.jit(lambda unused, d: jnp.log(jnp.concatenate([d["x"], d["x"]])))
open("exported.bin", "wb").write(jax.export.export(doubled)(shape, {"x": shape}).serialize())

model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy", jit_compile=True)
model.fit(rng.random((4, 5), "f"), np.arange(4) % 3, verbose=0)
"""


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    """A folder with `dump/`, of one training step in each framework, and `exported.bin`."""
    folder = tmp_path_factory.mktemp("dumped")
    flags = "--xla_dump_to=dump"
    environment = {**os.environ, "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", TRAINING], cwd=folder, env=environment, check=True)
    return folder


def test_training_dumps_pass_before_and_after_optimization(project, dumped):
    assert (
        f"xla-golden import {os.path.relpath(dumped, project.root)}"
        in project.run("init", dumped).text
    )
    imported = project.run("import", dumped / "dump")
    assert "Took 5 modules from 5 files" in imported.text, imported.text
    assert "fewer than 4 ops" in imported.text and "JAX's own functions" in imported.text
    assert "optimized=" not in imported.text
    run = project.run("record")
    steps = (
        f"{name}_{stage}"
        for name in ("jit_step", "one_step_on_data")
        for stage in ("before", "after")
    )
    assert run.statuses == {f"dump/{name}": "pass" for name in (*steps, "jit_step_snapshot")}
    assert [each["findings"] for each in run.results] == [[]] * 5
    for case in run.statuses:
        assert all(np.isfinite(each).all() for each in project.golden(case).outputs.values())
    real = project.golden("dump/jit_step_snapshot").data.inputs
    assert real["input.4"].tolist() == np.arange(8).reshape(4, 2).tolist()


def test_an_exported_function_takes_its_sizes_from_the_inputs(project, dumped):
    project.cases(f"""
        GIVEN = [np.ones((3, 2), "f"), {{"x": xg.uniform((3, 2), 1, 2)}}]

        @xg.case(params={{"given": GIVEN, "made": []}})
        def f(inputs):
            return xg.from_hlo({str(dumped / "exported.bin")!r}, inputs)
    """)
    assert project.run("record").statuses == {"m/f-given": "pass", "m/f-made": "pass"}
    assert project.golden("m/f-given").outputs["output"].shape == (6, 2)
    assert np.isfinite(project.golden("m/f-made").outputs["output"]).all()


def test_a_folder_gives_cases_and_a_reason_for_all_else(project):
    files = {
        "class.hlo": f"{NEGATE}// -----\n{NEGATE.replace('negate', 'sqrt')}// -----\nnonsense",
        "deep/er/1 st.txt": HALF_OPTIMIZED,
        "split.hlo": NEGATE.replace("negate(x)", "abs(x), sharding={devices=[3]0,1,2}"),
        "twin.hlo": NEGATE.replace(" y ", " z "),
        "module_1.hlo": NEGATE.replace("negate(x)", 'custom-call(x), custom_call_target="mine"'),
        "elided.hlo": NEGATE.replace("parameter(0)", "constant({...})"),
        "README.md": "# Our tests",
    }
    for name, text in files.items():
        project.write(f"tests/{name}", text)
    run = project.run("import", "tests", "--tag", "theirs", "--config", "O1")
    for words in (
        "class.hlo, module 2: invalid HLO",
        "twin.hlo: the same program as tests/class.hlo",
        "module_1.hlo: XLA's interpreter cannot evaluate it",
        "elided.hlo has elided constants",
        "README.md: invalid HLO",
        "with optimized=False. Otherwise",
        "Took 4 modules from 3 files, and left 4 files.",
    ):
        assert words in run.text
    recorded = project.run("record", "--tag", "theirs")
    assert recorded.statuses == {
        f"tests/{n}": "pass" for n in ("class_0", "class_1", "deep_er_1_st", "split")
    }

    written = (project.root / "models/tests.py").read_text()
    refused = project.run("import", "tests/twin.hlo", "--name", "tests")
    assert (refused.code, "nothing was written" in refused.text) == (2, True)
    assert (project.root / "models/tests.py").read_text() == written
    assert not (project.root / "models/tests_files/twin.hlo").exists()

    assert "first delete its tests.py and tests_files" in refused.text
    (project.root / "models/tests.py").unlink()
    shutil.rmtree(project.root / "models/tests_files")
    assert project.run("import", "tests/twin.hlo", "--name", "tests").code == 0


def test_with_nothing_to_take_it_writes_nothing(project):
    project.write("empty.hlo", "")
    assert project.run("import", "absent.hlo").code == project.run("import", "empty.hlo").code == 2
    assert [each.name for each in project.root.iterdir()] == ["empty.hlo"]


def test_an_interrupted_import_keeps_what_it_finished_and_the_next_adds_the_rest(
    project, monkeypatch
):
    for name, op in (("a-b", "sqrt"), ("a_b", "negate")):
        project.write(f"tests/{name}.hlo", NEGATE.replace("negate", op))

    def only_the_last(runner, work, jobs, doing, progress, on_done):
        on_done(1, work[1]())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("xla_golden.commands.import_.in_parallel", only_the_last)
        assert project.run("import", "tests").code == 130
    assert "negate" in (project.root / "models/tests_files/a_b.hlo").read_text()
    assert project.run("import", "tests").code == 0
    assert "sqrt" in (project.root / "models/tests_files/a_b_2.hlo").read_text()
    written = (project.root / "models/tests.py").read_text()
    assert (written.count("def "), "interrupted" in written) == (2, False)
