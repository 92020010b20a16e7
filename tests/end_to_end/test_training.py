"""Training steps, further input sets, and outputs that are too large to store."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

from xla_golden.numerics.generate import generate
from xla_golden.store.golden_file import write_golden

TRAINING = """
@xg.case()
def net():
    layers = keras.layers
    model = keras.Sequential([
        keras.Input((400,)), layers.Dense(400, "relu"), layers.BatchNormalization(),
        layers.Dropout(0.2), layers.Dense(5),
    ])
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    model.compile(keras.optimizers.Adam(0.001, beta_2=0.999), loss, metrics=["accuracy"])
    labels = np.eye(5)[[0, 1, 2, 3, 4, 0, 1, 2]]
    return xg.training(model, xg.normal((8, 400)), labels, steps=2, weights="generated")
"""


@pytest.fixture(scope="module")
def trained(new_project):
    project = new_project()
    project.cases(TRAINING)
    run = project.run("record")
    assert (run.code, run.result()["findings"]) == (0, []), run.text
    return project


def test_two_steps_pass_everywhere_from_a_small_golden(trained):
    run = trained.run("check", "--platform=cpu", "--platform=pjrt-cpu", "--config=O0")
    assert [(each["status"], each["findings"]) for each in run.results] == [("pass", [])] * 2
    assert "through a sketch that covers every element" in run.text
    assert len(trained.files()["m/net/golden.h5"]) < 1_500_000
    outputs = trained.golden("m/net").outputs
    assert (outputs["step1.adam/iteration"], outputs["adam/iteration"]) == (1, 2)
    assert outputs["step2.loss"] < outputs["step1.loss"]
    before = trained.files()
    assert (trained.run("record").code, trained.files()) == (0, before)
    assert "as a sketch" in trained.run("show", "m/net").text
    assert trained.run("bench", "--runtime=xla", "--rounds=6").code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("smoothing=0.1", "smoothing=0.101"),
        ("beta_2=0.999", "beta_2=0.99899"),
        ("steps=2", "steps=3"),
    ],
)
def test_a_small_change_fails_on_outputs_in_a_short_report(trained, project, old, new):
    project.copy_of(trained).edit(old, new)
    run = project.run("check", "--hlo", "off")
    assert run.kinds() == {"outputs"}
    assert "The program changed" in run.text
    assert len(run.text.splitlines()) < 40


def test_a_declaration_takes_globs(trained, project):
    project.copy_of(trained).edit("beta_2=0.999", "beta_2=0.99899")
    project.edit(
        "case()", "case(tolerance=xg.Tolerance(rtol=0.5, outputs='*l_velocity', reason='why'))"
    )
    wrong = [each["output"] for each in project.run("check", "--hlo", "off").findings()]
    assert "step1.adam/sequential_dense_1_bias_velocity" in wrong
    assert not [name for name in wrong if name.endswith("kernel_velocity")]
    project.edit("*l_velocity", "*_speed")
    assert "bad-case" in project.run("check", "--hlo", "off").kinds()


def test_a_steps_outputs_are_what_fit_gives(project):
    project.cases("""
        class Halving(keras.Sequential):
            def train_step(self, data):
                x, y, weight = data
                return super().train_step((x / 2, y, weight))

        def made():
            keras.utils.set_random_seed(1)
            keras.mixed_precision.set_global_policy("mixed_float16")
            model = Halving([keras.Input((3,)), keras.layers.Dense(1, name="last")], name="net")
            model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "mse", jit_compile=True)
            return model

        @xg.case
        def custom():
            x, y, weight = np.random.rand(4, 3), np.random.rand(4, 1) / 9, np.random.rand(4) / 9
            fitted = made()
            fitted.fit(x, y, sample_weight=weight, epochs=3, shuffle=False, verbose=0)
            np.save(__file__ + ".npy", fitted.get_weights()[0])
            return xg.training(made(), x, y, steps=3, sample_weight=weight)
    """)
    run = project.run("record")
    assert run.code == 0, run.text
    golden, fitted = project.golden("m/custom"), np.load(project.root / "models/m.py.npy")
    start, end = golden.data.weights["net/last/kernel"], golden.outputs["net/last/kernel"]
    assert (start != end).all()
    np.testing.assert_allclose(end - start, fitted - start, rtol=0.02)


def test_what_xla_does_not_compile_gets_directions(project):
    project.cases("""
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        x = np.ones((2, 3), "float32")
        sizes = np.int32([3, 2])
        WAYS = {
            "fit": lambda: xg.Program(model.fit, [x, x]),
            "predict": lambda: xg.Program(model.predict, [x]),
            "dataset": lambda: xg.Program(model, tf.data.Dataset.from_tensors(x)),
            "uncompiled": lambda: xg.training(model, x, x),
            "shape": lambda: xg.Program(model, [x], more=[[x[:1]]]),
            "size": lambda: xg.Program(tf.reshape, [x, sizes], more=[[x, sizes[::-1]]]),
        }

        @xg.case(params=WAYS)
        def wrong(build):
            return build()
    """)
    run = project.run("record")
    for way, words in {
        "fit": "xg.training(model, x, y)",
        "predict": "xg.Program(model, [x])",
        "dataset": "next(iter(dataset))",
        "uncompiled": "model.compile(",
        "shape": "float32[1,3]",
        "size": "compiled into the program",
    }.items():
        assert words in run.message("bad-case", f"wrong-{way}")


def test_further_inputs_reach_a_branch_that_the_first_do_not(project):
    project.cases("""
        @xg.case
        def branches():
            total = tf.Variable(1.0, name="total")

            def run(x):
                y = tf.cond(x > 0, lambda: tf.sin(x), lambda: tf.exp(x))
                return total.assign_add(y)

            return xg.Program(run, [np.float32(1)], more=[])
    """)
    project.run("record")
    assert "no input reaches the false branch of `cond`" in project.run("check").text
    with h5py.File(project.goldens / "m/branches/golden.h5") as file:
        assert file.attrs["format_version"] == 1
    project.edit("more=[]", "more=[[np.float32(-1)]]")
    assert "stale-golden" in project.run("check").kinds()
    run = project.run("record", "--platform=cpu", "--platform=pjrt-cpu")
    assert (run.code, "no input reaches" in run.text) == (0, False)
    assert project.golden("m/branches").outputs["more.0.total"] == pytest.approx(1 + np.exp(-1))
    project.edit("tf.exp(x)", "tf.exp(x) * 1.001")
    wrong = {each["output"] for each in project.run("check", "--hlo", "off").findings()}
    assert wrong == {"more.0.output", "more.0.total"}


def test_a_fault_in_further_inputs_is_explained(project):
    project.cases("""
        @xg.case(weak="zero is right")
        def nan():
            more = [[np.float32([1, np.nan])]]
            return xg.Program(lambda x: x - x, [np.float32([1, 2])], more=more)
    """)
    project.run("record")
    run = project.run("explain", "--config=fast-math", "--max-compiles=5")
    assert "--xla_cpu_enable_fast_math=false" in run.text
    assert "Reproducer:" in run.text


def test_the_audit_catches_local_faults_in_a_sketch(project):
    project.cases("""
        @xg.case
        def product():
            inputs = [xg.normal((600, 64)), xg.normal((64, 600))]
            return xg.Program(lambda a, b: tf.tanh(a @ b / 8), inputs)
    """)
    assert project.run("record").code == 0
    trials = project.run("audit", "--faults=30").result()["trials"]
    local = [each["caught"] for each in trials if "of 'output'" in each["place"]]
    assert local == [True] * 10
    assert {"wrong row", "exchanged neighbours", "wrong tail rows"} < {e["kind"] for e in trials}


def test_a_large_argmax_with_ties_is_held_to_its_candidates(project):
    project.cases("""
        @xg.case
        def best():
            scores = xg.normal((270_000, 3), "bfloat16")
            return xg.Program(lambda x: tf.argmax(tf.exp(x), 1), [scores])
    """)
    run = project.run("record")
    assert (run.code, "up to 3 right answers" in run.text) == (0, True), run.text
    assert len(project.files()["m/best/golden.h5"]) < 500_000
    trials = project.run("audit", "--faults=9").result()["trials"]
    assert [each["caught"] for each in trials if each["kind"] == "wrong index"] == [True] * 3


def test_an_element_that_may_be_anything_must_be_declared(project):
    project.cases("""
        @xg.case
        def pole():
            x = np.complex64([1, 2, 3j])
            return xg.Program(lambda x: 1 / (tf.exp(x) - tf.exp(x * [1, 2, 2])), [x])
    """)
    run = project.run("record")
    assert (run.code, run.kinds()) == (1, {"weak-golden"})
    assert "1 elements that may be anything" in run.text


def test_a_golden_with_the_embeddings_of_an_earlier_release_is_not_stale(project):
    project.cases("""
        @xg.case
        def table():
            layer = keras.layers.Embedding(9, 4)
            return xg.Program(layer, [xg.integers(5, 9)], weights="generated")
    """)
    project.run("record")
    golden = project.golden("m/table")
    name, ids = "embedding/embeddings", golden.data.inputs["input.0"]
    recipe = replace(golden.data.recipes[name], parameters=(0.0, 1.0))
    data = replace(golden.data, weights={name: generate(recipe)}, recipes={name: recipe})
    earlier = replace(golden, data=data, outputs={"output": generate(recipe)[ids]})
    write_golden(project.goldens / "m/table/golden.h5", earlier)
    before = project.files()
    assert project.run("check").code == project.run("record").code == 0
    assert project.files() == before


def test_a_tie_that_rounding_decides_is_said_to_be_barely_checked(project):
    project.cases("""
        @xg.case
        def ties():
            run = lambda x: tf.where(x > tf.reduce_mean(x, 1, keepdims=True), tf.sin(x), 3.0)
            return xg.Program(run, [np.linspace(-2, 2, 30, dtype="float32").reshape(6, 5)])
    """)
    assert "6 of 30 elements of 'output' are barely checked" in project.run("record").text


def test_an_op_inside_a_fusion_has_a_budget(project):
    project.write(
        "models/fused.hlo",
        """
        HloModule m
        fused { x = f32[999] parameter(0)
          ROOT y = f32[999] tanh(x) }
        ENTRY e { x = f32[999] parameter(0)
          ROOT y = f32[999] fusion(x), kind=kLoop, calls=fused }
        """,
    )
    project.cases('@xg.case\ndef fused():\n    return xg.from_hlo("fused.hlo", [xg.normal(999)])')
    run = project.run("record")
    assert 0 < run.result()["budget_used"] <= 1, run.text


def test_a_changed_learning_rate_is_stale_and_fails_on_outputs(trained, project):
    project.copy_of(trained).edit("Adam(0.001", "Adam(0.00101")
    run = project.run("check")
    assert run.kinds() == {"outputs", "stale-golden"}
    assert "the compiler is at fault" not in run.text


def test_an_erratic_step_cannot_lose_a_sparse_update(project):
    project.cases("""
        class Net(keras.Sequential):
            def train_step(self, data):
                table = self.layers[0].embeddings
                old = tf.identity(table)
                logs = super().train_step(data)
                table.assign(old + 1.0 * (table - old))
                return logs

        @xg.case
        def sparse():
            layers, policy = keras.layers, "mixed_bfloat16"
            model = Net([
                keras.Input((), dtype="int32"), layers.Embedding(1000, 8, dtype=policy),
                *(layers.Dense(16, "relu", dtype=policy) for _ in range(2)), layers.Dense(1),
            ])
            model.compile("adam", "mse")
            return xg.training(model, xg.integers(64, 1000), xg.normal((64, 1)))
    """)
    run = project.run("record")
    assert run.code == 0, run.text
    trials = project.run("audit", "--faults=6").result()["trials"]
    assert [each["caught"] for each in trials if each["kind"] == "wrong tail rows"] == [True] * 2
    project.edit("1.0 *", "0.0 *")
    assert project.run("check", "--hlo", "off").kinds() == {"outputs"}


def test_gradient_accumulation_is_not_weak_and_mistakes_name_their_remedy(project):
    project.cases("""
        def model(optimizer):
            made = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
            made.compile(optimizer, "mse")
            return made

        X, Y = xg.normal((3, 4)), xg.normal((3, 2))

        @xg.case
        def accumulating():
            adam = keras.optimizers.Adam(gradient_accumulation_steps=2)
            return xg.training(model(adam), X, Y, steps=3)

        @xg.case(params={"target": ["sgd", None], "optimizer": [None, Y], "array": ["sgd", [1, 2]]})
        def no(given):
            return xg.training(model(given[0]), X, given[1])

        @xg.case
        def clash():
            return xg.Program(lambda x: {"a": x, "more.0.a": -x}, [X], more=[[X]])
    """)
    run = project.run("record")
    assert [each["findings"] for each in run.results if each["case"] == "m/accumulating"] == [[]]
    for advice in ("needs targets", "model.compile(...)", "np.array", "named 'more.0.a'"):
        assert advice in run.text
