"""After an edit: the first line of each result, and the line that `explain` names."""

import importlib.util
import shutil
import subprocess

import h5py
import pytest
from harness import REPO

REWRITES = REPO / "tools/rewrites"
spec = importlib.util.spec_from_file_location("plant", REWRITES / "plant.py")
spec.loader.exec_module(plant := importlib.util.module_from_spec(spec))
COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a commit -qm a"


def test_the_line_is_named_through_a_rewrite_or_else_is_a_candidate(project):
    """Through a scan, a backward function and Keras' own layers."""
    mistakes = {"decoder": 0, "mixer": 0, "classifier": 0}
    shutil.copytree(REWRITES / "before", project.root / "models")
    for unused in plant.MISTAKES.keys() - mistakes.keys():
        (project.root / f"models/{unused}.py").unlink()
    assert project.run("record").code == 0
    before = project.files()
    lines = {m: plant.plant(project.root, m, *plant.MISTAKES[m][n]) for m, n in mistakes.items()}
    found = {e["case"].split("/")[0]: e["explanation"] for e in project.run("explain").results}
    left_out = found.pop("mixer")  # a step, which either of two lines may lack
    assert left_out["source"] is None and left_out["candidates"][0].startswith(lines.pop("mixer"))
    assert {model: each["source"] for model, each in found.items()} == lines
    assert found["classifier"]["scope"] == "classifier/norm" and found["decoder"]["difference"]
    assert project.files() == before


STEP = """
import jax.numpy as jnp

def step(w, x):
    def loss(w):
        with jax.named_scope("attn"):
            h = jnp.tanh(x @ w["attn"]["q"]) * (x @ w["attn"]["k"])
        return jnp.mean((h @ w["out"]) ** 2)
    value, gradients = jax.value_and_grad(loss)(w)
    return {"w": jax.tree.map(lambda w, g: w - 0.5 * g, w, gradients), "the_loss": value}

@xg.case(params=[4, 5, 6])
def train(rows):
    w = {"attn": {"q": xg.normal((8, 8)), "k": xg.normal((8, 8))}, "out": xg.normal((8, 3))}
    return xg.Program(jax.jit(step), [w, xg.normal((rows, 8))])
"""


@pytest.fixture(scope="module")
def recorded(new_project):
    (project := new_project()).jax_cases(STEP)
    assert project.run("record").code == 0
    subprocess.run(COMMIT, shell=True, cwd=project.root, check=True)
    return project


def test_new_keys_and_scopes_keep_the_numbers(project, recorded):
    project.copy_of(recorded).edit('"attn"', '"attention"')
    result = project.run("check", "m/train-4").result()
    assert (result["status"], result["edit"]) == ("pass", "only names changed")
    assert project.run("record", "m/train-4").code == 0
    old, new = (each.golden("m/train-4").outputs for each in (recorded, project))
    assert (old["w.attn.q"] == new["w.attention.q"]).all()
    assert "only names changed" in project.run("diff").text
    project.edit('"attention"', '"self_attention"')  # which now comes after "out"
    assert project.run("check", "m/train-4").result()["edit"] == "only names changed"


def test_a_new_key_hides_no_edit(project, recorded):
    project.copy_of(recorded).edit('"attn"', '"attention"')
    project.edit("jnp.tanh", "jnp.sin")
    assert project.run("check", "m/train-4").result()["edit"] == "the outputs changed"
    project.edit("jnp.sin", "jnp.tanh")
    project.edit('"the_loss"', '"cost"')
    assert "outputs" in project.run("check", "m/train-4").kinds()


def test_long_reports_are_short_and_start_with_the_loss_and_the_line(project, recorded):
    project.copy_of(recorded).edit("jnp.tanh", "jnp.sin")
    run = project.run("check")
    assert run.findings("train-4")[0]["output"] == "the_loss"
    assert "lowered.hlo, at models/m.py:11" in run.message("lowered-hlo", "train-4")
    assert run.text.count("\n") < 50 and "-v shows" in run.text
    project.run("record")
    short, whole = (project.run("diff", *more).text for more in ((), ["-v"]))
    assert short.count("\n") < 45 < 100 < whole.count("\n")
    assert short.count(": the outputs changed") == 3


def test_record_says_what_has_no_effect(project):
    project.jax_cases("""
        W = xg.normal((8, 8))

        @xg.case(params={"warm_up": 0.0, "later": 0.1})
        def step(rate):
            def f(w, x):
                g = jax.grad(lambda w: jax.numpy.tanh(x @ w).sum())(w)
                return w - rate * g, g
            return xg.Program(jax.jit(f), [W, W])

        @xg.case(params={"tokens": 1, "logits": 2})
        def sample(count):
            return xg.Program(jax.jit(lambda w, x: [(y := x @ w).argmax(-1), y][:count]), [W, W])
    """)
    run = project.run("record")
    warned = {each["case"] for each in run.results if each["findings"]}
    assert (run.code, warned) == (0, {"m/step-warm_up", "m/sample-tokens"}), run.text
    assert "warm-up" in run.text and "Return its logits" in run.text


WIRING = """
import jax.numpy as jnp

NEW = False
INPUTS = [{name: xg.normal((8, 8)) for name in "abc"}, xg.normal((4, 8))]

def dense(w, x):
    return jnp.tanh(x @ w)

def wrong_weight(w, x):
    return dense(w["b" if NEW else "c"], dense(w["b"], x)) * w["c"][0]  # here

def further_trip(w, x):
    def body(_, x):
        return jnp.sin(x @ w["a"])
    return jax.lax.fori_loop(0, 3 + NEW, body, x)  # here

def other_branch(w, x):
    def scaled(h):
        return h * 1.5
    return jax.lax.cond(abs(x).mean() > (9 if NEW else 0), jnp.cos, scaled, x @ w["a"])  # here

def first_state(w, x):
    def body(h, row):
        return jnp.tanh(h @ w["a"] + row), None
    return jax.lax.scan(body, jnp.full(8, 1.0 * NEW), x)[0]  # here

def flat_vector(w, x):
    def update(v):
        root = jnp.sqrt(v * v + 1e-3) if NEW else abs(v) + 1e-3  # certain
        return 0.5 * v - 0.1 * (v / root) if NEW else 0.1 * (5 * v - v / root)
    if NEW:
        return jnp.split(update(jnp.concatenate([w["a"], w["b"]])), 2)
    return [update(w["a"]), update(w["b"])]

def step_left_out(w, x):
    kept = x @ w["a"]
    shown = (kept if NEW else jnp.tanh(kept)) @ w["b"]  # certain
    return shown * jnp.cos(kept @ w["c"])

def op_too_many(w, x):
    h = x @ w["a"]
    return jnp.exp(-h if NEW else h)  # certain

def heads(w, x, scale, shift):
    q, k = ((x @ w[name]).reshape(4, 2, 4) for name in "ab")
    if NEW:
        scores = jnp.einsum("qhd,khd->hqk", q, k) * scale  # certain
    else:
        scores = jnp.stack([q[:, h] @ k[:, h].T / 2 for h in range(2)])
    visible = jnp.arange(4)[:, None] >= jnp.arange(4) + shift  # certain
    return jax.nn.softmax(jnp.where(visible, scores, -1e9))

def scale_of_joined_heads(w, x):
    return heads(w, x, 0.25, 0)

def mask_that_hides_most(w, x):
    return heads(w, x, 0.5, int(NEW))

def wrong_order(w, x):
    rolled = jnp.roll(jnp.tanh(x @ w["a"]), 3 if NEW else -1, 0)[::-1 if NEW else 1]  # here
    return jnp.sin(rolled.reshape(2, 16) * 3)

def new_table(w, x):
    speeds = np.geomspace(1, 9 if NEW else 100, 8, dtype="f")
    return jnp.sin(x * speeds)  # here

def right_by_chance(w, x):
    far = 1 - x @ x.T if NEW else 2 - 2 * x @ x.T  # here
    return jax.nn.softmax(-far / 0.5)

SURE = flat_vector, step_left_out, op_too_many, scale_of_joined_heads, mask_that_hides_most
UNSURE = wrong_weight, further_trip, other_branch, first_state, wrong_order, new_table
UNSURE += (right_by_chance,)

@xg.case(params={f.__name__: f for f in (*UNSURE, *SURE)})
def f(function):
    return xg.Program(jax.jit(function), INPUTS)
"""


NO_EDITS = "; import xla_golden.commands.explain.difference.edits as e; e.of_line = lambda *_: ()"


def test_a_line_is_blamed_only_if_it_is_not_just_wrongly_reached(project):
    project.jax_cases(WIRING)
    project.run("record")
    project.edit("NEW = False", "NEW = True")
    project.edit("import jax.numpy as jnp", "import jax.numpy as jnp" + NO_EDITS)
    lines = list(enumerate((project.root / "models/m.py").read_text().splitlines(), 1))
    planted, certain = (
        [f"models/m.py:{number}" for number, text in lines if mark in text]
        for mark in ("# here", "# certain")
    )
    run = project.run("explain")
    names = "flat_vector", "step_left_out", "op_too_many"
    names += "scale_of_joined_heads", "mask_that_hides_most"
    assert [run.result(f"f-{name}")["explanation"]["source"] for name in names] == certain
    names = "wrong_weight", "further_trip", "other_branch", "first_state"
    names += "wrong_order", "new_table", "right_by_chance"
    for name, line in zip(names, planted, strict=True):
        found = run.result(f"f-{name}")["explanation"]
        assert found["source"] is None and line in [e.split()[0] for e in found["candidates"]]


def test_keys_that_trade_places_under_a_new_key_are_no_renaming(project, recorded):
    project.copy_of(recorded).edit('"attn"', '"attention"')
    project.edit('["q"]) * (x @ w["attention"]["k"])', '["k"]) * (x @ w["attention"]["q"])')
    assert "stale-golden" in project.run("check", "m/train-4").kinds()


HELPER = """
import {library} as ops

def gated(x):
    gate, up = x[:4], x[4:]
    return ops.tanh(gate) * up

def scores(x, y):
    scaled = x * 0.5  # é
    return ops.tanh(scaled * y) if ops.__name__ != "tensorflow" or x[0, 0] < 9 else y
"""


@pytest.mark.parametrize(("library", "wrap"), [("jax.numpy", "jax.jit"), ("tensorflow", "")])
def test_a_line_is_named_if_only_an_edit_to_it_mends_the_outputs(project, library, wrap):
    project.write("models/_helper.py", HELPER.format(library=library))
    (project.jax_cases if wrap else project.cases)(f"""
        import _helper

        @xg.case(params={{"gated": 1, "scores": 2}})
        def f(count):
            function = _helper.gated if count == 1 else _helper.scores
            return xg.Program({wrap}(function), [xg.normal((8, 8), seed=n) for n in range(count)])
    """)
    project.edit("x * 0.5  # é", "x * y", "models/_helper.py")
    project.edit("scaled * y", "scaled / 2", "models/_helper.py")
    assert project.run("record").code == 0
    helper = HELPER.format(library=library).replace("gate, up =", "up, gate =")
    project.write("models/_helper.py", written := helper.replace("0.5", "0.25"))
    run = project.run("explain")
    scale, swap = (run.result(name)["explanation"] for name in ("f-scores", "f-gated"))
    assert (scale["source"], scale["candidates"]) == ("models/_helper.py:9", [])
    assert "With `x * 0.5` for `x * 0.25`, every output is right" in scale["cause"]
    assert swap["source"] is None and swap["cause"].count("every output is right") == 2
    assert (project.root / "models/_helper.py").read_text() == written


def test_an_edit_that_makes_up_for_another_line_names_none_and_writes_no_file(project):
    project.jax_cases(f"""
        import h5py

        def net(x):
            middle = (x[1:] + x[:-1]) / 2
            return x[1:] + 0.1 * middle

        @xg.case(params={{"plain": False, "exporting": True}})
        def f(exports):
            if exports:
                with h5py.File({str(project.root / "export.h5")!r}, "a") as file:  # native code
                    file.require_group(str(jax.make_jaxpr(net)(np.ones(4))))
            return xg.Program(jax.jit(net), [xg.normal((8, 6))])
    """)
    assert project.run("record").code == 0
    project.edit(" / 2", "")
    (project.root / "export.h5").unlink()
    run = project.run("explain")
    plain, exporting = (run.result(name)["explanation"] for name in ("f-plain", "f-exporting"))
    assert plain["source"] is None and "With `x[1:] + 0.05 * middle` at" in plain["cause"]
    assert "no edits were tried, since it writes to" in exporting["caveats"][0]
    with h5py.File(project.root / "export.h5") as file:
        assert len(file) == 1
