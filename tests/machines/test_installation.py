"""What is installed beside us is the user's choice, so it is checked when it is used."""

import tomllib

import keras
import numpy as np
import pytest
from harness import REPO
from packaging.requirements import Requirement

import xla_golden as xg
from xla_golden.backends import registry
from xla_golden.errors import CaseError

PROJECT = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]


def names(requirements):
    return {Requirement(each).name for each in requirements}


def test_only_the_extra_brings_a_tensorflow_or_a_keras():
    extras = dict(PROJECT["optional-dependencies"])
    assert names(extras.pop("tensorflow")) >= {"tensorflow", "keras"}
    others = [*PROJECT["dependencies"], *(each for extra in extras.values() for each in extra)]
    assert not names(others) & {"tensorflow", "keras"}
    assert not any("tensorflow" in Requirement(each).extras for each in others)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ModuleNotFoundError('it is absent', name='tensorflow')", "it is absent"),
        ("__version__ = '2.15.1'", "TensorFlow 2.15.1 is too old"),
    ],
)
def test_a_missing_or_old_tensorflow_says_what_to_install(project, source, cause):
    project.write("site/tensorflow.py", source)
    project.write("site/keras.py", "")
    project.cases("")
    path = f"{project.root / 'site'}:{REPO}"
    for command in (["record"], ["check"], ["doctor", "--platform", "interpreter"]):
        run = project.spawn(*command, PYTHONPATH=path)
        assert run.code == 2 and f"{cause}. Run: pip install 'tensorflow>=2.19" in run.text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_no_code_runs_from_a_model_file_in_safe_mode(tmp_path, monkeypatch, name):
    """With the lowest Keras that we allow, this also shows that its bound is high enough."""
    double = keras.layers.Lambda(lambda x: x * 2, output_shape=(2,))
    keras.Sequential([keras.Input((2,)), double]).save(file := tmp_path / name)
    with pytest.raises(CaseError, match="would run Python code"):
        xg.load_model(file)
    monkeypatch.setattr(keras, "__version__", "3.11.2")
    with pytest.raises(CaseError, match=r"not loaded.*pip install 'keras>=3\.11\.3'"):
        xg.load_model(file)
    assert np.array_equal(xg.load_model(file, safe_mode=False)(np.ones((1, 2))), [[2, 2]])


def test_only_workers_that_need_tensorflow_get_the_one_from_setup(monkeypatch):
    def search_path(platform):
        return registry.environment_of(platform).get("PYTHONPATH", "")

    assert not search_path(registry.CPU)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert search_path(registry.CPU).startswith(str(registry.reference_folder()))
    assert not search_path(registry.PJRT_CPU)
