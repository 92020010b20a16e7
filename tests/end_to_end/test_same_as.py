"""`same_as`: a golden that is held to another implementation."""

import pytest
from manual.pages import REPO, blocks

import xla_golden as xg

CASES = """
import jax
import jax.numpy as jnp

W = np.random.default_rng(0).normal(size=(8, 8)).astype("float32")

def in_numpy(x, scale):
    y = np.tanh(x.astype("float64") @ W) * scale
    return {"y": y, "best": y.argmax(-1), "more": x}

def port(x, scale):
    y = tf.tanh(x @ W)
    y = y * scale
    return {"y": y, "best": tf.argmax(y, -1, tf.int32)}

def of(other):
    return xg.Program(port, [xg.normal((4, 8))], kwargs={"scale": 2.0}, same_as=other)

@xg.case
def numpy():
    return of(in_numpy)

@xg.case
def other_framework():
    def in_jax(x, scale):
        return {"y": (y := jnp.tanh(jnp.dot(x, W)) * scale), "best": y.argmax(-1)}
    return of(in_jax)
"""


def test_a_port_is_held_to_its_original_at_each_check(project):
    project.cases(CASES)
    run = project.run("record")
    assert [e["checks"]["same-as"]["outcome"] for e in run.results] == ["matched"] * 2, run.text
    project.edit("@ W) * scale", "@ W) * scale * 1.0001")
    assert project.run("check", "m/numpy").kinds() == {"same-as"}
    project.edit('"best": y.argmax(-1), "more"', '"more"')
    assert "Wrap one of them" in project.run("check", "m/numpy").message("bad-case")


def test_explain_names_the_line_where_the_other_side_shows_its_values(project):
    project.cases(CASES.replace("y = y * scale", "y = y * (scale + 0.01)"))
    run = project.run("explain")
    assert run.kinds("numpy") == run.kinds("other_framework") == {"same-as"}
    assert run.result("other_framework")["explanation"]["source"] == "models/m.py:17"
    assert "shows no values" in run.result("numpy")["explanation"]["caveats"][0]


def test_what_cannot_be_compared_is_refused():
    with pytest.raises(TypeError, match="a model or a function"):
        xg.Program(abs, same_as=[1.0])
    with pytest.raises(ValueError, match="keeps its own weights"):
        xg.Program(abs, same_as=abs, weights="generated")


def test_the_manuals_port_of_a_pytorch_model(project):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    (text,) = (e.text for e in blocks(REPO / "docs/how-to/port.md") if "import torch" in e.text)
    project.write("models/bert.py", text)
    found = project.run("explain").result()["explanation"]
    line = text[: text.index("gelu(")].count("\n") + 1
    assert found["source"] == f"models/bert.py:{line}" and "layer.0" in found["counterpart"]
    project.edit('.intermediate.dense", x))', '.intermediate.dense", x), False)', "models/bert.py")
    assert project.run("record").code == 0
