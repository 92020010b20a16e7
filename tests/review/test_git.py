"""How `diff` finds the revision's files."""

import hashlib
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from harness import REPO
from review.histories import VALUES, History, commit, git, golden

from xla_golden.errors import UsageError
from xla_golden.hlo.snapshot import HUNK_HEADER


def test_outside_a_repository(tmp_path):
    with pytest.raises(UsageError, match=r"not in a git repository.*git init"):
        History(tmp_path).review()


def test_without_git(history, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="Cannot run git"):
        history.review()


def test_before_the_first_commit(empty):
    empty.record()
    with pytest.raises(UsageError, match="no commit yet"):
        empty.review()


def test_without_any_golden(empty):
    git(empty.root, "commit", "--allow-empty", "-m", "Start")
    with pytest.raises(UsageError, match="There is no golden in"):
        empty.review()


@pytest.mark.parametrize(
    "name", ["nope", "HEAD~5", "--all", "", "HEAD..HEAD", "HEAD:goldens", "^HEAD"]
)
def test_a_bad_revision(history, name):
    with pytest.raises(UsageError, match="Git knows no commit"):
        history.review(name)


def test_an_earlier_revision(history):
    git(history.root, "tag", "-am", "First", "v1")
    history.record(optimized=("sine",))
    history.commit()
    assert [len(history.review(name).entries) for name in ("HEAD", "HEAD~", "v1")] == [0, 1, 1]


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_project_in_a_subfolder_even_once_its_goldens_are_gone(tmp_path, hashes):
    git(tmp_path, "init", f"--object-format={hashes}")
    history = History(tmp_path, "é [x]/project")
    history.record("ü/a b")
    History(tmp_path).record("another/project")
    history.commit()
    assert (history.review().verdict, history.review().notes) == (
        "No golden changed. Cases: 1 unchanged.",
        (),
    )
    shutil.rmtree(history.goldens)
    assert [(each.name, each.status) for each in history.review().entries] == [("ü/a b", "removed")]


def test_untracked_and_ignored_files_are_compared_and_named(history):
    (history.root / ".gitignore").write_text("*.h5\n")
    history.record("c/d")
    git(history.root, "add", ".")
    before = git(history.root, "status", "--porcelain")
    assert "added    c/d" in history.text()
    assert "a commit would leave out: `c/d/golden.h5`." in history.text()
    assert git(history.root, "status", "--porcelain") == before


def test_other_line_ends_are_no_change(history):
    path = history.goldens / "a/b/cpu.hlo"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not history.review().entries


def test_a_revision_that_holds_an_lfs_pointer(empty):
    path = empty.record() / "golden.h5"
    content = path.read_bytes()
    oid = hashlib.sha256(content).hexdigest()
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 1\n")
    empty.commit()
    empty.record(stored=golden({"y": VALUES + 1}))
    assert "lfs fetch origin" in empty.text()
    stored = empty.root / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid
    stored.parent.mkdir(parents=True)
    stored.write_bytes(content)
    assert "1,024× budget" in empty.text()
    empty.record()
    assert not empty.review().entries


def test_git_diff_with_the_documented_settings(empty, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    page = (REPO / "docs/how-to/review.md").read_text()
    steps = [shlex.split(line) for line in page.splitlines() if line.startswith("git config ")]
    assert HUNK_HEADER in [step[-1] for step in steps]
    for step in steps:
        git(empty.root, *step[1:])
    shutil.copy(REPO / ".gitattributes", empty.root)
    path = empty.record(optimized=["tanh"] * 6 + ["sine"]) / "golden.h5"
    commit(empty.root)
    # One element's budget, which moves no median.
    stored = golden()
    stored.budgets.limits["full"]["y"][0, 0] = 1
    empty.record(stored=stored, optimized=["tanh"] * 6 + ["cosine"])
    shown = git(empty.root, "diff")
    assert "@@ ENTRY %main\n" in shown
    assert "\n+  budget digest" in shown
    path.write_bytes(b"damaged")
    assert "golden.h5 cannot be read" in git(empty.root, "diff")
