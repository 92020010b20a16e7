"""Real faults of XLA's, most of them hidden inside a model."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from xla_golden.commands.explain import experiments
from xla_golden.commands.explain.experiments import Reduction
from xla_golden.commands.explain.samples import Sample, Symptom
from xla_golden.numerics.compare import Expected
from xla_golden.protos import array_literals, proto

HIDDEN = """
class Culprit(keras.layers.Layer):
    def call(self, x):
        {}

@xg.case
def hidden():
    x = start = keras.Input((4, 8))
    for block in range({}):
        if block == 1:
            x = Culprit(name="culprit")(x)
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(8, "tanh")(x))
    return xg.Program(keras.Model(start, x), [xg.normal((2, 4, 8))])
"""
SKIPPED_LOOP = (
    "return x + tf.cast(tf.while_loop(lambda k: k < 1, lambda k: [k + 7], [0])[0], 'float32')"
)
LOST_NAN = (
    "peak = tf.reduce_max(tf.where(tf.range(8) == 1, np.nan, x), -1, keepdims=True)\n"
    "        return x * tf.where(tf.math.is_nan(peak), 0.5, peak)"
)


def explained(project, *options):
    run = project.run("explain", "m", *options)
    assert run.code == 1, run.text
    return run.result()["explanation"]


def run_script(explanation, **options):
    script = Path(explanation["reproducer"]).with_name("reproduce.py")
    return subprocess.run([sys.executable, script], capture_output=True, text=True, **options)


def assert_small(explanation):
    lines = Path(explanation["reproducer"]).read_text().splitlines()
    assert explanation["sizes"][0] >= 500
    assert explanation["sizes"][1] == sum(" = " in line for line in lines[1:]) <= 30
    assert explanation["compiles"] <= 100


def test_a_pass_is_named_with_its_layer_and_a_reproducer_that_is_a_case(project):
    project.cases(HIDDEN.format(SKIPPED_LOOP, 7))
    found = explained(project)
    assert (found["stage"], found["pass"], found["confirmed"]) == (
        "pass",
        "simplify-while-loops",
        True,
    )
    assert "while removed" in found["diff"]
    assert "functional/culprit/while" in found["source"]
    assert found["source"].endswith("models/m.py:8")
    assert found["workaround"] == "--xla_disable_hlo_passes=simplify-while-loops"
    assert_small(found)
    assert not project.goldens.exists()
    report = Path(found["reproducer"]).with_name("report.md").read_text()
    assert "`simplify-while-loops` (tensorflow 2." in report
    before, after = report.split("## Before the pass")[1].split("## After the pass")
    folder = Path(found["reproducer"]).parent
    assert " while(" in (folder / "before.hlo").read_text()
    assert (folder / "after.hlo").read_text() in after and "1 add removed" in after
    assert "ENTRY" in before or "the module above" in before
    assert Path(found["script"]).read_text() in report
    assert found["varies"] is None
    shown = run_script(found)
    assert (shown.returncode, "outputs: output" in shown.stdout) == (1, True)
    Path(found["reproducer"]).parent.rename(project.root / "models" / "kept")
    assert project.run("record", "kept").kinds() == {"outputs"}
    assert project.run("check", "kept", "--hlo", "off", XLA_FLAGS=found["workaround"]).code == 0


TWO_FAULTS = """
    @xg.case({})
    def two():
        def run(x):
            peak = tf.reduce_max(tf.where(tf.range(8) == 1, np.nan, x), -1)
            steps = tf.while_loop(lambda k: k < 1, lambda k: [k + 7], [0])[0]
            return {{"a_peak": peak, "b_loop": x + tf.cast(steps, "float32")}}

        return xg.Program(run, [xg.normal((3, 8))])
"""


def test_of_two_faults_one_is_explained_throughout(project):
    project.cases(TWO_FAULTS.format(""))
    found = explained(project)
    assert (found["stage"], found["pass"]) == ("codegen", None)
    assert found["workaround"] == "--xla_cpu_enable_fast_min_max=false"
    assert "op Max" in found["source"]
    assert "while" not in Path(found["reproducer"]).read_text()
    assert any("'b_loop'" in caveat for caveat in found["caveats"])


def test_a_new_fault_is_explained_before_a_declared_one(project):
    project.cases(TWO_FAULTS.format('known=xg.Known("outputs", "loses NaN", outputs="a_peak")'))
    assert project.run("record").code == 1
    found = explained(project)
    assert (found["pass"], found["confirmed"]) == ("simplify-while-loops", True)
    assert "maximum" not in Path(found["reproducer"]).read_text()


def test_code_generation_is_blamed_with_the_flag_that_mends_it(project):
    project.cases(HIDDEN.format(LOST_NAN, 2))
    found = explained(project)
    assert (found["stage"], found["pass"]) == ("codegen", None)
    assert "functional/culprit/Max" in found["source"]
    assert found["workaround"] == "--xla_cpu_enable_fast_min_max=false"
    assert found["sizes"][1] <= 30


def test_a_stored_module_is_explained_on_a_platform_that_replays(project):
    project.cases(HIDDEN.format(SKIPPED_LOOP, 2))
    project.run("record")
    (project.root / "models/m.py").unlink()
    (project.root / "models").rmdir()
    found = explained(project, "--platform", "pjrt-cpu")
    assert (found["pass"], found["confirmed"]) == ("simplify-while-loops", True)
    assert "functional/culprit/while" in found["source"]
    assert found["sizes"][1] <= 30
    # With TensorFlow and xla-golden out of reach.
    hidden = "import sys; sys.modules.update(tensorflow=None, xla_golden=None); import runpy; "
    command = [sys.executable, "-c", hidden + "runpy.run_path(sys.argv[1], run_name='__main__')"]
    for flags, code, words in (("", 1, "XLA gives"), (found["workaround"], 0, "does not show")):
        environment = {**os.environ, "XLA_FLAGS": flags}
        shown = subprocess.run(
            [*command, found["script"]], capture_output=True, text=True, env=environment
        )
        assert (shown.returncode, words in shown.stdout + shown.stderr) == (code, True)


@pytest.mark.skipif(not tf.__version__.startswith("2.22."), reason="the fault is that release's")
def test_a_fault_of_a_library_kernel_that_needs_a_large_array(project):
    project.cases("""
        from tensorflow.compiler.tf2xla.python import xla

        @xg.case
        def window():
            scalars = [tf.TensorSpec((), "float32")] * 2
            add = tf.function(lambda a, b: a + b).get_concrete_function(*scalars)
            run = lambda x: xla.reduce_window(x, 0.0, add, [2, 1], [2, 1], base_dilations=[1, 2])
            return xg.Program(run, [xg.normal((200, 96))])
    """)
    found = explained(project)
    assert found["workaround"] == "--xla_cpu_experimental_ynn_fusion_type=-reduce"
    assert found["elements"][0] == 200 * 96 and 4000 < found["elements"][1] < 5000
    assert "xla_golden" not in Path(found["script"]).read_text()
    # The arguments for run_hlo_module are those of the reproducer.
    folder = Path(found["reproducer"]).parent
    assert "--input_literals_file=inputs.txtpb reproducer.hlo" in (folder / "report.md").read_text()
    _, argument, _ = (folder / "inputs.txtpb").read_text().splitlines()
    literal = text_format.Parse(argument.removeprefix("  arguments {")[:-1], proto.new_literal())
    np.testing.assert_array_equal(
        array_literals.read(literal), np.load(folder / "data.npz")["input0"]
    )


def test_runs_differ_only_beyond_rounding():
    sample = Sample(None, {}, {"full": Expected({"y": np.zeros(2)}, {"y": np.full(2, 1e-3)})})

    def described(*values):
        runs = [v and Symptom("outputs", "", {"y": ""}, {"y": np.array(v)}) for v in values]
        return experiments.variation_of(runs, "outputs", sample, "full")

    assert described([5.0, np.nan], [5.0001, np.nan]) is None
    assert "3 runs gave 2 different" in described([5.0, 0], [7.0, 0], [5.0, 0])
    assert "showed in 1 of 2 runs" in described(None, [5.0, 0])
    assert "2 different" in described([5.0], [5.0, 0, 0])


def test_a_fault_of_a_config_in_a_later_step_of_a_loop(project):
    project.cases("""
        @xg.case
        def looped():
            step = lambda total, x: tf.tanh(total) * 3 + (x - x)
            xs = np.float32([[1], [2], [3], [np.inf]])
            return xg.Program(lambda xs: tf.foldl(step, xs), [xs])
    """)
    found = explained(project, "--config", "fast-math")
    assert found["workaround"] == "--xla_cpu_enable_fast_math=false"
    assert "HLO subtract" in found["source"]
    assert "while(" not in Path(found["reproducer"]).read_text()


def test_the_config_that_a_case_needs_reaches_every_experiment(project):
    project.cases("""
        @xg.case(config="fast-math")
        def lost():
            return xg.Program(lambda x: x - x, [np.float32([1, np.inf])])
    """)
    found = explained(project, "--max-compiles", "0")
    assert "--xla_cpu_enable_fast_math=true" in Path(found["script"]).read_text()


def test_a_lowering_fault_names_its_op(project):
    index = "tf.argmax(tf.where(tf.range(8) == 7, np.nan, x), -1)"
    body = f"return tf.cast({index}, 'float32')[..., None] * x"
    project.cases(HIDDEN.format(body, 2))
    # A cast that also disagrees, and comes first, but that no output shows.
    project.edit(
        "keras.Model(start, x)",
        "lambda v, m=keras.Model(start, x): [tf.cast(v * np.inf, 'int32'), m(v)][1]",
    )
    found = explained(project)
    assert (found["stage"], found["pass"]) == ("lowering", None)
    assert found["source"] == "functional/culprit/ArgMax at models/m.py:8"
    shown = run_script(found)
    assert (shown.returncode, "Arrays are not equal" in shown.stderr) == (1, True)


def test_a_refusal_is_reduced(project):
    project.cases(
        HIDDEN.format("return x + tf.reduce_sum(tf.bitcast(tf.where(x > 0), 'float32'))", 2)
    )
    found = explained(project)
    assert (found["stage"], found["pass"], found["confirmed"]) == ("pass", "dynamic_padder", False)
    assert "culprit/Bitcast" in found["source"]
    assert found["sizes"][1] < 10


def test_a_changed_model_is_not_blamed_on_the_compiler(recorded):
    passing = recorded.run("explain", "m/net")
    assert (passing.code, passing.result()["explanation"]) == (0, None)
    assert "m/net [cpu] passes" in passing.text
    recorded.edit('"tanh"', '"relu"')
    found = explained(recorded)
    assert (found["stage"], found["reproducer"]) == ("model", None)
    assert (found["source"], found["scope"]) == ("models/m.py:8", "sequential/dense")


def test_an_interrupted_search_keeps_its_best_result(project, monkeypatch):
    real = Reduction._try

    def interrupted(self, sample, cut):
        if cut.kind == "tail":
            raise KeyboardInterrupt
        return real(self, sample, cut)

    monkeypatch.setattr(Reduction, "_try", interrupted)
    project.cases(HIDDEN.format(LOST_NAN, 2))
    run = project.run("explain")
    found = run.result()["explanation"]
    assert (run.code, "was interrupted" in run.text) == (130, True)
    assert 30 < found["sizes"][1] < found["sizes"][0]
    assert Path(found["reproducer"]).exists()


def test_a_zeros_wrong_sign_gets_a_script(project):
    project.jax_cases("""
        @xg.case
        def net():
            fn = jax.jit(lambda x: jax.numpy.concatenate([x * 0, x]))
            return xg.Program(fn, [np.float32([-1, -2, 3])])
    """)
    run = project.run("explain", "--config", "fast-math", "--max-compiles", "2")
    assert run.result()["explanation"]["script"], run.text
