import json
import shutil
import subprocess
import zipfile

import pytest
from harness import CPU_HLO, REPO

from xla_golden.commands.matrix import environments
from xla_golden.errors import UsageError

INSTALLED = environments.installed_version("tensorflow")


def test_prints_cases_by_versions_with_hlo_changes_as_warnings(recorded, rewrite):
    recorded.edit("tanh(", "sine(", f"goldens/m/dense/{CPU_HLO}")
    outputs = recorded.golden("m/step").outputs
    rewrite("m/step", outputs={**outputs, "total": outputs["total"] + 1})
    run = recorded.run("matrix", "m/dense", "m/step", "--tensorflow", INSTALLED, "--json", "m.json")
    assert run.code == 1
    assert [line.split() for line in run.text.splitlines() if line.startswith(("case", "m/"))] == [
        ["case", f"cpu@{INSTALLED}"],
        ["m/dense", "pass", "(optimized-hlo)"],
        ["m/step", "fail", "(outputs)"],
    ]
    assert len(json.loads((recorded.root / "m.json").read_text())["results"]) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--tensorflow", "2.19"], "versions such as"),
        (["--tensorflow", "2.22.0,"], "versions such as"),
        (["--tensorflow", "2.18.0"], "too old"),
        (["--tensorflow", INSTALLED, "--platform", "pjrt-cpu"], "does not use TensorFlow"),
        (["--tensorflow", INSTALLED, "--config", "O4"], "There is no config 'O4'"),
        (["--tensorflow", INSTALLED], f"Under TensorFlow {INSTALLED}: There is no folder"),
    ],
)
def test_bad_usage_is_refused(project, arguments, words):
    run = project.run("matrix", *arguments)
    assert run.code == 2 and words in run.text


def test_uv_builds_an_environment_once(tmp_path, monkeypatch):
    wheel = tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "")
        info = "tiny-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("XLA_GOLDEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")

    python = environments.python_with(["tiny==1.0"])
    alone = "import tiny, importlib.util as u; assert not u.find_spec('tensorflow')"
    subprocess.run([python, "-c", alone], check=True)
    with pytest.raises(UsageError, match=r"cannot build an environment with tiny==2\.0"):
        environments.python_with(["tiny==2.0"])
    wheel.unlink()
    shutil.rmtree(tmp_path / "uv")
    assert environments.python_with(["tiny==1.0"]) == python
    assert [each for each in python.parents[2].iterdir() if each.is_dir()] == [python.parents[1]]


def test_only_tensorflow_changes(tmp_path, monkeypatch):
    wanted = environments.requirements("2.19.1")
    assert [each for each in wanted if "tensorflow" in each] == ["tensorflow==2.19.1"]
    assert f"keras=={environments.installed_version('keras')}" in wanted
    assert [r for r in environments.requirements("2.19.1", ["keras==3.9"]) if "keras==" in r] == [
        "keras==3.9"
    ]
    assert environments.PACKAGE.parent == REPO
    monkeypatch.setattr(environments, "PACKAGE", tmp_path / "xla_golden")  # as if installed
    from_metadata = environments.requirements("2.19.1")
    assert from_metadata == [each.replace("ml_dtypes", "ml-dtypes") for each in wanted]
