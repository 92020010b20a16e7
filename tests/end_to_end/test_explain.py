"""Real faults of XLA's, most of them hidden inside a model."""

import subprocess
import sys
from pathlib import Path

from xla_golden.commands.explain.reduction import Reduction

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
    assert "ENTRY" in report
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
    project.cases(HIDDEN.format(LOST_NAN, 7))
    found = explained(project)
    assert (found["stage"], found["pass"]) == ("codegen", None)
    assert "functional/culprit/Max" in found["source"]
    assert found["workaround"] == "--xla_cpu_enable_fast_min_max=false"
    assert_small(found)


def test_a_stored_module_is_explained_on_a_platform_that_replays(project):
    project.cases(HIDDEN.format(SKIPPED_LOOP, 2))
    project.run("record")
    (project.root / "models/m.py").unlink()
    (project.root / "models").rmdir()
    found = explained(project, "--platform", "pjrt-cpu")
    assert (found["pass"], found["confirmed"]) == ("simplify-while-loops", True)
    assert "functional/culprit/while" in found["source"]
    assert found["sizes"][1] <= 30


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
    assert (found["stage"], found["source"], found["reproducer"]) == (
        "model",
        "sequential/dense",
        None,
    )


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
