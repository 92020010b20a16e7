"""A new name for a layer or a case needs no new numbers, and hides no other change."""

import shutil
from dataclasses import replace

import pytest
from harness import CPU_HLO
from review.histories import commit, git

from xla_golden.store.golden_file import write_golden

CASES = """
SHARED = keras.layers.Dense(4, name="made_on_import")
SHARED.build((2, 4))

def layers():
    first = keras.layers.Dense(4, "tanh")
    second = keras.layers.Dense(4, "tanh")
    return keras.Sequential([keras.Input((4,)), first, second, keras.layers.Dense(4, name="head")])

@xg.case
def generated():
    return xg.Program(layers(), [xg.normal((2, 4))], weights="generated")

@xg.case
def stored():
    model = layers()
    return xg.Program(lambda x: SHARED(model(x)), [np.random.normal(size=(2, 4)).astype("float32")])

@xg.case
def trained():
    (model := layers()).compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse")
    return xg.training(model, xg.normal((2, 4)), xg.normal((2, 4)), steps=2, weights="generated")
"""
PYTREE = """
import equinox as eqx

class Net(eqx.Module):
    inner: jax.Array
    outer: jax.Array

    def __call__(self, x):
        return jax.numpy.tanh(x @ self.inner) @ self.outer

@xg.case
def pytree():
    net = Net(jax.numpy.ones((4, 4)), jax.numpy.ones((4, 4)))
    return xg.Program(net, [xg.normal((2, 4))], weights="generated")
"""
NAME_THE_FIRST = "first = keras.layers.Dense(4,", 'first = keras.layers.Dense(4, name="stem",'


@pytest.fixture(scope="module")
def committed(new_project):
    project = new_project()
    project.cases(CASES.replace('"tanh"', 'activation="tanh"'))
    project.jax_cases(PYTREE, file="j")
    run = project.run("record")
    assert run.code == 0, run.text
    assert project.run("record", "m/trained", "--platform", "pjrt-cpu").code == 0
    project.write(".gitignore", "result.json")
    git(project.root, "init")
    commit(project.root)
    return project


@pytest.fixture
def recorded(committed, project):
    return project.copy_of(committed)


def numbers(project, case):
    golden = project.golden(case)
    groups = golden.data.arrays, golden.outputs, golden.budgets.limits["full"]
    return [sorted(array.tobytes() for array in group.values()) for group in groups]


def move(project, old, new):
    (project.root / "models" / new).parent.mkdir(exist_ok=True)
    (project.root / f"models/{old}.py").rename(project.root / f"models/{new}.py")
    shutil.move(project.goldens / old, project.goldens / new)


def test_renamed_layers_pass_and_are_recorded_with_the_same_numbers(committed, recorded):
    recorded.edit(*NAME_THE_FIRST)
    recorded.edit("inner", "projection", "models/j.py")
    before, run = recorded.files(), recorded.run("check")
    assert (set(run.statuses.values()), recorded.files()) == ({"pass"}, before), run.text
    for result in run.results:
        assert {each["outcome"] for each in result["checks"].values()} == {"matched"}
        assert (result["findings"], "were renamed" in result["notes"][0]) == ([], True)

    run = recorded.run("record")
    assert (run.code, "renamed" in run.text) == (0, False), run.text
    for case in run.statuses:
        assert numbers(recorded, case) == numbers(committed, case)
    assert "step1.sequential/stem/kernel" in recorded.golden("m/trained").outputs
    text = (recorded.goldens / "m/generated" / CPU_HLO).read_text()
    assert '%sequential/stem/kernel = f32[4,4]{1,0} parameter("sequential/stem/kernel")' in text
    # Another target's snapshot follows, without its compiler.
    replay = recorded.run("check", "m/trained", "--platform", "pjrt-cpu")
    assert (replay.code, replay.result()["findings"]) == (0, []), replay.text

    shown = recorded.run("diff").text
    assert "No expected output moved. Cases: 4 renamed." in shown, shown
    assert "`sequential/dense_1/kernel` → `sequential/dense/kernel`" in shown


def test_layers_that_trade_places_fail_beside_a_renaming_and_with_hlo_off(recorded):
    recorded.edit("first, second,", "second, first,")
    recorded.edit("self.inner) @ self.outer", "self.outer) @ self.inner", "models/j.py")
    recorded.edit('"head"', '"logits"')
    recorded.edit("inner", "projection", "models/j.py")
    run = recorded.run("check", "m/generated", "j/pytree", "--hlo", "off")
    assert ["outputs" in run.kinds(case) for case in ("generated", "pytree")] == [True, True]


def test_an_edit_beside_a_renaming_is_reported_as_that_edit(recorded):
    recorded.edit(*NAME_THE_FIRST)
    recorded.edit('"tanh"', '"sigmoid"')
    run = recorded.run("check", "m/generated")
    assert run.kinds() == {"outputs", "lowered-hlo", "optimized-hlo"}
    assert "parameters" not in run.message("lowered-hlo")
    assert recorded.run("record", "m/generated").code == 0
    shown = recorded.run("diff").text
    assert "weights were renamed" in shown
    assert "Outputs moved beyond their budget in 1 case. Cases: 1 changed" in shown


def test_layers_that_swap_names_fail(recorded):
    recorded.edit("first = keras.layers.Dense(4,", 'first = keras.layers.Dense(4, name="dense_1",')
    recorded.edit("second = keras.layers.Dense(4,", 'second = keras.layers.Dense(4, name="dense",')
    assert "outputs" in recorded.run("check", "m/generated", "--hlo", "off").kinds()


@pytest.mark.parametrize(
    "edit",
    [
        ("xg.normal((2, 4))", "xg.normal((2, 4), seed=1)"),
        ('weights="generated"', "weights=xg.GeneratedWeights(gain=0.5)"),
    ],
)
def test_other_data_beside_a_renaming_and_a_move_are_stale(recorded, edit):
    recorded.edit(*NAME_THE_FIRST)
    recorded.edit(*edit)
    move(recorded, "m", "n")
    assert recorded.run("check", "n/generated").kinds() == {"stale-golden"}


def test_a_known_fault_keeps_its_elements(project):
    project.cases("""
        @xg.case(known=xg.Known("lowering", "a planted difference"))
        def step():
            w = tf.Variable([1.0, 2.0, 3.0], name="old")
            wrong = [1.0, 0.0, 0.0]
            return xg.Program(
                lambda x: w.assign_add(x + wrong if tf.executing_eagerly() else x) * 0 + x,
                [xg.normal(3)],
            )
    """)
    assert project.run("record").statuses == {"m/step": "xfail"}
    project.edit('"old"', '"new"')
    assert project.run("record").statuses == {"m/step": "xfail"}
    assert '"new": "0"' in (project.goldens / "m/step/eager.known.json").read_text()
    project.edit('"new"', '"newer"')
    project.edit("[1.0, 0.0, 0.0]", "[1.0, 1.0, 0.0]")
    assert project.run("record").kinds() == {"lowering"}


def test_cases_move_with_their_goldens(recorded):
    move(recorded, "m", "vision/nets")
    recorded.edit("def stored", "def kept", "models/vision/nets.py")
    (recorded.goldens / "vision/nets/stored").rename(recorded.goldens / "vision/nets/kept")
    before, run = recorded.files(), recorded.run("check", "vision")
    assert run.code == 0, run.text
    assert (recorded.run("record", "vision/nets/generated").code, recorded.files()) == (0, before)
    shown = recorded.run("diff").text
    assert "renamed  vision/nets/kept" in shown
    assert "renamed from `m/stored`" in shown
    assert "Cases: 3 renamed," in shown

    recorded.edit("np.random.normal(", "np.random.uniform(", "models/vision/nets.py")
    assert recorded.run("check", "vision/nets/kept").kinds() == {"stale-golden"}
    assert recorded.run("record", "vision/nets/kept").code == 0
    assert "Cases: 1 changed, 2 renamed," in recorded.run("diff").text


def test_git_tells_the_seed_of_a_moved_golden_from_an_earlier_release(committed, recorded):
    write_golden(
        recorded.goldens / "m/stored/golden.h5", replace(recorded.golden("m/stored"), seed="")
    )
    commit(recorded.root)
    move(recorded, "m", "n")
    commit(recorded.root)
    assert "has moved from m/stored. One record keeps" in recorded.run("check", "n/stored").text
    assert recorded.run("record", "n/stored").code == 0
    assert numbers(recorded, "n/stored") == numbers(committed, "m/stored")
    assert "Cases: 3 renamed," in recorded.run("diff", "HEAD~").text


TWO_LAYERS = """
class Pair(keras.Model):
    def __init__(self, built):
        super().__init__()
        self.online = keras.layers.Dense(4, name="online")
        self.target = keras.layers.Dense(4, name="target")
        if built:
            self.online.build((2, 4))
            self.target.build((2, 4))
            self.target.set_weights(self.online.get_weights())

    def call(self, x):
        return self.online(x)

@xg.case
def lazy():
    pair = Pair(built=False)
    pair.online.build((2, 4))  # and the other has no weights
    return xg.Program(pair, [xg.normal((2, 4))], weights="generated")

@xg.case
def copied():
    return xg.Program(Pair(built=True), [xg.normal((2, 4))])

@xg.case
def one_weight():
    pair = Pair(built=True)
    fn = lambda x: keras.ops.matmul(x, pair.online.kernel) + pair.layers[0].bias
    return xg.Program(fn, [xg.normal((2, 4))], weights="generated")
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_turn_to_another_layer_is_no_renaming(project, backend):
    project.write("models/m.py", f"import keras\nimport xla_golden as xg\n{TWO_LAYERS}")
    command = project.spawn if backend == "jax" else project.run
    assert command("record", KERAS_BACKEND=backend).code == 0
    project.edit("self.online(x)", "self.target(x)")
    project.edit("pair.online.", "pair.target.")
    run = command("check", "--hlo", "off", KERAS_BACKEND=backend)
    for case in ("lazy", "copied", "one_weight"):
        assert "stale-golden" in run.kinds(case), run.text


def test_a_renamed_head_keeps_its_numbers_though_its_loss_is_a_new_output(project):
    project.cases("""
        @xg.case
        def heads():
            x = keras.Input((4,))
            model = keras.Model(x, [keras.layers.Dense(2, name=n)(x) for n in ("head", "mid")])
            model.compile(keras.optimizers.Adam(), ["mse", "mse"])
            targets = [xg.normal((3, 2)), xg.normal((3, 2))]
            return xg.training(model, xg.normal((3, 4)), targets, weights="generated")
    """)
    assert project.run("record").code == 0
    before = numbers(project, "m/heads")
    project.edit('"head"', '"out"')
    assert project.run("record").code == 0
    assert numbers(project, "m/heads")[:2] == before[:2]


BUILT_BY_THEIR_FIRST_CALL = """
class Layer(tf.Module):
    def __call__(self, x):
        if not hasattr(self, "kernel"):
            self.kernel = tf.Variable(lambda: tf.zeros((4, 4)), name="kernel")
        return tf.tanh(x @ self.kernel)

class Net({base}):
    def __init__(self):
        super().__init__()
        self.up, self.down = {layer}, {layer}
    def {call}(self, x):
        return self.down(self.up(x))

@xg.case
def f():
    return xg.Program(Net(), [xg.normal((2, 4))], weights="generated")
"""


@pytest.mark.parametrize(
    ("base", "layer", "call"),
    [
        ("keras.Model", "keras.layers.Dense(4, 'tanh')", "call"),
        ("tf.Module", "Layer()", "__call__"),
    ],
)
def test_like_layers_that_trade_places_fail(project, base, layer, call):
    source = BUILT_BY_THEIR_FIRST_CALL.format(base=base, layer=layer, call=call)
    # As an earlier release named their weights: by age alone.
    by_age = "from xla_golden.frontends.tensorflow import captures"
    project.cases(f"{source}\n{by_age}\ncaptures._places_in_their_owners = dict")
    assert project.run("record").code == 0
    before = project.golden("m/f")
    project.cases(source)
    run = project.run("check", "-v")
    assert (run.code, "weights were renamed" in run.text) == (0, True), run.text
    assert project.run("record").code == 0
    assert project.golden("m/f").outputs["output"].tolist() == before.outputs["output"].tolist()
    project.edit("self.down(self.up(x))", "self.up(self.down(x))")
    assert project.run("check", "--hlo=off").kinds() == {"outputs"}
