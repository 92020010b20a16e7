"""From a model's file to a passing check."""

import json
import shutil
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import xla_golden as xg

LAYERS = """
import keras

class Halve(keras.layers.Layer):
    def call(self, x):
        return x / 2
"""


def text_model():
    ids = keras.Input((5,), dtype="int32", name="ids")
    extra = keras.Input((5, 40), name="extra")
    x = keras.layers.Add()([keras.layers.Embedding(13, 40)(ids), extra])
    return keras.Model({"ids": ids, "extra": extra}, keras.layers.Dense(8)(x))


def small_model(shape=(4,), *layers):
    return keras.Sequential([keras.Input(shape, name="x"), *layers, keras.layers.Dense(3)])


def test_two_commands_give_a_first_pass_and_nothing_is_overwritten(project):
    project.write("pyproject.toml", "[project]\nname = 'mine'")
    project.write(".gitattributes", "*.png binary")
    assert project.run("init", "--workflow").code == 0
    assert project.run("record").statuses == {"example/classifier": "pass"}
    assert (project.root / "pyproject.toml").read_text().startswith("[project]\nname = 'mine'\n")
    assert (project.root / ".gitattributes").read_text().startswith("*.png binary\n*.hlo")
    project.edit("Dense(3)", "Dense(4)", "models/example.py")
    files = [path for path in project.root.rglob("*") if path.is_file() and path.suffix != ".json"]
    before = [path.read_bytes() for path in files]
    assert "created" not in project.run("init", "--workflow").text
    assert [path.read_bytes() for path in files] == before


@pytest.mark.parametrize("name", ["my modèle.keras", "text.h5", "exported"])
def test_each_kind_of_file_with_its_weights_left_in_it(project, name, monkeypatch, tmp_path):
    model, path = text_model(), project.root / name
    model.save(path) if "." in name else model.export(str(path), verbose=False)
    assert project.run("init", name, "--name", "text", "--weights", "file").code == 0
    assert "xg.integers((2, 5), 0, 13)" in (project.root / "models/text.py").read_text()
    run = project.run("record", cwd="models")
    assert (run.code, run.kinds()) == (0, set()), run.text
    data = project.golden("text/model").data
    assert sorted(pin.shape for pin in data.pins.values()) == [(13, 40), (40, 8)]
    assert [array.shape for array in data.weights.values()] == [(8,)]
    assert "left alone" in project.run("record").text.splitlines()[-1]

    replay = project.run("check", "--platform", "pjrt-cpu")
    assert (replay.statuses, "model's own file" in replay.text) == ({"text/model": "pass"}, True)
    other = text_model()
    other.save(path) if "." in name else other.export(str(path), verbose=False)
    assert "stale-golden" in project.run("check").kinds()
    replay = project.run("check", "--platform", "pjrt-cpu")
    assert (replay.code, replay.kinds()) == (1, {"stale-golden"})
    shutil.move(path, project.root.with_name(f"{project.root.name}-elsewhere"))
    replay = project.run("check", "--platform", "pjrt-cpu")
    assert (replay.code, "no such file is in the project" in replay.text) == (2, True)


def test_an_unknown_size_is_asked_for_and_inputs_can_come_from_a_file(project):
    small_model((None, 4)).save(project.root / "net.keras")
    refused = project.run("init", "net.keras")
    assert (refused.code, "--shape x=2,N,4" in refused.text) == (2, True)
    assert not (project.root / "pyproject.toml").exists()
    assert project.run("init", "net.keras", "--shape", "1,7,4").code == 0
    assert "xg.normal((1, 7, 4))" in (project.root / "models/net.py").read_text()
    batch = np.linspace(0, 1, 24).reshape(2, 3, 4)
    np.save(project.root / "batch.npy", batch.astype(">f8"))
    assert "--name" in project.run("init", "net.keras", "--inputs", "batch.npy").text
    assert project.run("init", "net.keras", "--inputs", "batch.npy", "--name", "real").code == 0
    assert project.run("record", "real").code == 0
    stored = project.golden("real/model").data.inputs["input.0"]
    assert stored.tobytes() == batch.astype("float32").tobytes()


def test_custom_layers_and_safe_mode(project):
    project.write("model.py", LAYERS)  # the name of the case's own function
    exec(LAYERS, layers := {"__name__": "model"})
    model = small_model((4,), layers["Halve"](), keras.layers.Lambda(lambda x: x * 3))
    model.save(project.root / "net.keras")
    assert "--import MODULE" in project.run("init", "net.keras").text
    assert "--unsafe" in project.run("init", "net.keras", "--import", "model").text
    assert project.run("init", "net.keras", "--import", "model", "--unsafe").code == 0
    assert project.run("record").statuses == {"net/model": "pass"}


def as_keras_2(path):
    """Keras 2 names a module that Keras 3 lacks."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "2.15.0"}))
        config = {"module": "keras.src.engine.functional", "class_name": "Functional", "config": {}}
        archive.writestr("config.json", json.dumps(config))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("old.keras", as_keras_2, r"written by Keras 2.*tf\.saved_model\.save"),
        ("lfs.keras", lambda p: p.write_text("version https://git-lfs"), "git lfs pull"),
        ("only.weights.h5", lambda p: h5py.File(p, "w").close(), "holds only weights"),
        ("bare", lambda p: tf.saved_model.save(tf.Module(), str(p)), "has no signature"),
        ("absent.keras", lambda p: None, "no model at"),
    ],
)
def test_a_file_that_cannot_be_used_says_what_to_do(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(xg.XlaGoldenError, match=message):
        xg.from_model(tmp_path / name)


def test_an_npz_is_matched_by_name_and_must_fit(tmp_path):
    text_model().save(tmp_path / "text.keras")
    ids, extra = np.ones((1, 5), "int64"), np.zeros((1, 5, 40))
    np.savez(tmp_path / "batch.npz", ids=ids, extra=extra)
    (given,) = xg.from_model(tmp_path / "text.keras", tmp_path / "batch.npz").inputs
    assert {k: v.dtype.name for k, v in given.items()} == {"ids": "int32", "extra": "float32"}
    np.savez(tmp_path / "batch.npz", ids=ids + 0.5, extra=extra)
    with pytest.raises(xg.XlaGoldenError, match=r"float64\[1,5\] for the input 'ids'"):
        xg.from_model(tmp_path / "text.keras", tmp_path / "batch.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "batch.npz").read_bytes()[:300])
    with pytest.raises(xg.XlaGoldenError, match=r"cut\.npz cannot be read"):
        xg.from_model(tmp_path / "text.keras", tmp_path / "cut.npz")
