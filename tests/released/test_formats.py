"""Files that a release wrote. Those under format-1/ and reproducer/ are frozen."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from xla_golden.store.folder import Folder

FROZEN = Path(__file__).with_name("format-1")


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
