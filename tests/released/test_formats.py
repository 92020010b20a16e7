"""Files that a release wrote. Those under format-1/, format-2/ and reproducer/ are frozen."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from xla_golden.numerics import sketch
from xla_golden.store.folder import Folder

FROZEN = Path(__file__).with_name("format-1")
FORMAT_2 = FROZEN.with_name("format-2")


def test_format_1_opens_whole():
    golden = Folder(FROZEN / "frozen/step").golden()
    x, kernel = golden.data.inputs["input.0"], golden.data.weights["kernel"]
    assert (x.tolist(), kernel.shape) == ([[1, 2, 3]], (3, 2))
    assert list(golden.data.recipes) == ["kernel"]
    np.testing.assert_allclose(golden.outputs["product"], x @ kernel, rtol=1e-6)
    assert golden.outputs["narrow"].dtype.name == "bfloat16"
    assert golden.outputs["narrow"].tolist() == [[1, 2, 3]]
    assert (golden.outputs["count"], golden.lowered.aliases) == (1, {"count": "count"})
    full, tf32, bfloat16 = (each["product"] for each in golden.budgets.limits.values())
    assert ((full > 0) & (full < tf32) & (tf32 < bfloat16)).all()
    assert [(each.kind, each.output) for each in golden.findings] == [("lowering", "index")]
    assert golden.declarations.known[0].outputs == ("index",)
    assert golden.declarations.tags == ("old",)
    assert Folder(FROZEN / "frozen/step").snapshot("lowered.hlo").body == golden.hlo
    assert Folder(FROZEN / "frozen/refused").failed_record().finding.kind == "compile-error"


def test_format_1_replays(project):
    shutil.copytree(FROZEN, project.goldens)
    run = project.run("check", "--platform", "interpreter")
    assert run.statuses == {"frozen/refused": "skip", "frozen/step": "xfail"}


def test_format_2_opens_whole():
    tie, large, erratic = (
        Folder(FORMAT_2 / "frozen" / name).golden() for name in ("tie", "large", "erratic")
    )
    assert (tie.lowered.more, tie.budgets.limits["full"]["output"].tolist()) == (1, [np.inf, 0, 0])
    assert (erratic.lowered.steps, erratic.budgets.outliers["weight"].most) == (2, 20)
    x, n = large.data.inputs.values()
    right = {"floats": np.tanh(x), "integers": n.T}
    for got, wrong in ((right, 0), ({name: each[::-1] for name, each in right.items()}, 2)):
        assert len(large.expected().mismatches(sketch.applied(large.sketches, got))) == wrong


def test_format_2_passes_untouched_until_record_makes_it_stricter(project):
    shutil.copytree(FORMAT_2 / "frozen", project.goldens / "frozen")
    project.write("models/frozen.py", (FORMAT_2 / "frozen.py").read_text())
    before = project.files()
    run = project.run("check", "--hlo", "off", "-v")
    assert (set(run.statuses.values()), project.files()) == ({"pass"}, before), run.text
    assert all("would make it stricter" in " ".join(each["notes"]) for each in run.results)
    assert project.run("record").code == 0
    tie, large, erratic = (project.golden(f"frozen/{e}") for e in ("tie", "large", "erratic"))
    assert not tie.budgets.limits["full"]["output"].any()
    assert sorted(tie.expected().candidates["output"].values) == [0, 1]
    assert not large.sketches
    assert not erratic.budgets.outliers


@pytest.mark.parametrize(("flags", "code"), [({}, 1), ({"XLA_FLAGS": ""}, 0)])
def test_a_released_reproducer_still_shows_its_fault(tmp_path, flags, code):
    shutil.copytree(FROZEN.with_name("reproducer"), tmp_path, dirs_exist_ok=True)
    done = subprocess.run(
        [sys.executable, tmp_path / "reproduce.py"],
        env=os.environ | flags,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "expected nan" in done.stdout) == (code, bool(code)), done.stderr
