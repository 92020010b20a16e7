"""`diff` finds goldens wherever a repository keeps them, also in the workflow from `init`."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from harness import REPO, Project
from review.histories import VALUES, History, git, golden

from xla_golden.errors import UsageError

MOVED = golden({"y": VALUES + 1})
SNAPSHOT = "__snapshots__/test_net/test_forward.xla"
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")


@pytest.fixture(autouse=True)
def users_git_settings(tmp_path_factory, monkeypatch):
    """As on a runner: Git LFS is set up if it is there. Submodules may come from folders."""
    path = tmp_path_factory.mktemp("home") / "gitconfig"
    path.write_text('[protocol "file"]\nallow = always\n[user]\nname = T\nemail = t@example.org\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if shutil.which("git-lfs"):
        shell(path.parent, "git lfs install --skip-repo")


def shell(folder, script, **environment):
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


def changes(history, revision="HEAD"):
    return {each.name: each.status for each in history.review(revision).entries}


def advice(text):
    return re.search(r"Run: (git .*)", text)[1]


def test_xla_snapshot_goldens_need_no_goldens_folder(empty):
    empty.record(f"../tests/unit/{SNAPSHOT}")
    empty.record(f"../tests/gone/{SNAPSHOT}", golden({"z": VALUES}))
    empty.commit()
    empty.goldens.rmdir()
    shutil.rmtree(empty.root / "tests/gone")
    empty.record(f"../tests/unit/{SNAPSHOT}", MOVED)
    empty.record(f"../src/{SNAPSHOT}")
    assert changes(empty) == {
        f"src/{SNAPSHOT}": "added",
        f"tests/gone/{SNAPSHOT}": "removed",
        f"tests/unit/{SNAPSHOT}": "changed",
    }
    assert "Outputs moved beyond their budget in 1 case." in empty.text()


def test_tests_beside_the_project_count_and_another_projects_do_not(empty):
    history = History(empty.root, "package")
    history.record()
    history.commit()
    for folder in ("tests", "other/tests"):
        empty.record(f"../{folder}/{SNAPSHOT}")
    (empty.root / "other/pyproject.toml").write_text("[tool.xla-golden]")
    assert changes(history) == {f"../tests/{SNAPSHOT}": "added"}


def test_goldens_in_a_repository_of_their_own_hide_no_snapshot(empty):
    empty.record()
    shell(empty.goldens, "git init && git add . && git commit -m Record")
    (empty.root / ".gitignore").write_text("/goldens")
    empty.record(f"../{SNAPSHOT}")
    empty.commit()
    empty.record(stored=MOVED)
    empty.record(f"../{SNAPSHOT}", MOVED)
    assert changes(empty) == {"a/b": "changed", SNAPSHOT: "changed"}


def test_a_moved_case_is_renamed_and_an_unrelated_one_is_not(history):
    history.record("c/d", golden({"z": VALUES}))
    history.commit()
    (history.goldens / "a").rename(history.goldens / "e")
    shutil.rmtree(history.goldens / "c")
    history.record("f/g", MOVED)
    assert changes(history) == {"c/d": "removed", "e/b": "renamed", "f/g": "added"}


def published(tmp_path, folder=".", submodule=False, lfs=False):
    """Returns a repository whose last commit moves the outputs of its one case."""
    (origin := tmp_path / "origin" / folder).mkdir(parents=True)
    git(tmp_path / "origin", "init")
    history = History(tmp_path / "origin", folder)
    assert Project(origin, {}).run("init", "--workflow").code == 0
    home = history.goldens if submodule else history.root
    if submodule:
        shell(tmp_path, "git init --bare store && git clone store seed")
        shell(tmp_path / "seed", "git commit --allow-empty -m Start && git push")
        shell(origin, f"git submodule add file://{tmp_path}/store goldens")
    if lfs:
        shell(home, "git lfs track '*.h5'")
    for stored in (golden(), MOVED):
        history.record(stored=stored)
        if submodule:
            shell(home, "git add . && git commit -m Record && git push")
            shell(home, "git lfs push --all origin" if lfs else "")
        shell(history.root, "git add . && git commit -m Record")
    return history


def cloned(tmp_path, folder=".", options=""):
    shell(tmp_path, f"git clone --depth 2 {options} file://{tmp_path}/origin clone")
    return History(tmp_path / "clone", folder)


def test_a_revision_is_the_projects_and_not_the_submodules(tmp_path):
    history = published(tmp_path, submodule=True)
    assert (changes(history), changes(history, "HEAD~")) == ({}, {"a/b": "changed"})
    history.record(optimized=("sine",), stored=MOVED)
    shell(history.goldens, "git commit -am 'Not yet in the project'")
    assert (changes(history), history.review().notes) == ({"a/b": "changed"}, ())


def test_a_submodule_that_cannot_be_read_says_what_to_run(tmp_path, monkeypatch):
    published(tmp_path, submodule=True)
    clone = cloned(tmp_path)
    monkeypatch.chdir(clone.root)
    with pytest.raises(UsageError, match="is not checked out") as error:
        clone.review("HEAD~")
    shell(clone.root, advice(str(error.value)) + " --depth 1")
    with pytest.raises(UsageError, match="lacks that revision's commit") as error:
        clone.review("HEAD~")
    shell(clone.root, advice(str(error.value)))
    assert changes(clone, "HEAD~") == {"a/b": "changed"}


@needs_lfs
def test_an_lfs_file_that_is_not_here_says_what_to_run(tmp_path, monkeypatch):
    published(tmp_path, lfs=True)
    clone = cloned(tmp_path)
    monkeypatch.chdir(clone.root)
    shell(clone.root, advice(clone.text("HEAD~")))
    assert "1,024× budget" in clone.text("HEAD~")
    shutil.rmtree(clone.root / ".git/lfs")
    assert changes(clone) == {}


@pytest.mark.parametrize(
    ("folder", "submodule", "lfs"),
    [(".", False, False), (".", False, True), ("ml: a/b", False, True), ("ml", True, True)],
)
@needs_lfs
def test_the_workflows_summary(tmp_path, folder, submodule, lfs):
    """Runs its shell steps in a clone like the one that GitHub's checkout leaves."""
    published(tmp_path, folder, submodule, lfs)
    clone = cloned(tmp_path, folder, "--recurse-submodules --shallow-submodules")
    (path,) = (clone.root / ".github/workflows").iterdir()
    text = path.read_text()
    fetch, summarize = map(textwrap.dedent, re.findall(r"run: \|\n((?: {10}.*\n)+)", text))
    shell(clone.root, fetch)
    working_directory = re.search(r'working-directory: "(.*)"', text)[1]
    shell(clone.root / working_directory, summarize, GITHUB_STEP_SUMMARY=str(tmp_path / "summary"))
    assert "Outputs moved beyond their budget in 1 case" in (tmp_path / "summary").read_text()
    assert changes(clone) == {}


def test_two_projects_get_a_workflow_each_and_find_their_requirements(empty):
    for folder in ("a", "b"):
        Project(empty.root, {}).write(f"{folder}/models/m.py", "")
    for place in ("requirements.txt", "b/requirements.txt"):
        (empty.root / place).touch()
    for folder, requirements in (("a", "../requirements.txt"), ("b", "requirements.txt")):
        Project(empty.root / folder, {}).run("init", "--workflow")
        text = (empty.root / f".github/workflows/xla-golden-{folder}.yml").read_text()
        assert f"pip install -r {requirements}\n" in text


@pytest.mark.parametrize(
    ("machine", "runner"), [("x86_64", "ubuntu-24.04"), ("aarch64", "ubuntu-24.04-arm")]
)
def test_the_workflow_runs_on_this_machines_architecture(tmp_path, monkeypatch, machine, runner):
    uname = os.uname_result([*os.uname()[:4], machine])
    monkeypatch.setattr(os, "uname", lambda: uname)
    Project(tmp_path, {}).run("init", "--workflow")
    assert f"runs-on: {runner}\n" in (tmp_path / ".github/workflows/xla-golden.yml").read_text()


def test_the_workflow_saves_and_restores_the_cache_that_its_check_uses(tmp_path):
    Project(tmp_path, {}).run("init", "--workflow")
    text = (tmp_path / ".github/workflows/xla-golden.yml").read_text()
    (used,) = re.findall(r"run: XLA_GOLDEN_CACHE=(\S+) xla-golden check", text)
    assert re.findall(r" path: (\S+)", text) == [used, used]


def test_only_a_pull_request_reuses_earlier_passes(tmp_path):
    Project(tmp_path, {}).run("init", "--workflow")
    text = (tmp_path / ".github/workflows/xla-golden.yml").read_text()
    (only,) = [line.strip() for line in text.splitlines() if "--changed" in line]
    assert only == "CHANGED: ${{ github.event_name == 'pull_request' && '--changed' || '' }}"
    assert "xla-golden check $CHANGED " in text
    assert "--changed" not in (REPO / ".github/workflows/goldens.yml").read_text()


def test_init_makes_no_target_optional(tmp_path):
    Project(tmp_path, {}).run("init")
    assert tomllib.loads((tmp_path / "pyproject.toml").read_text()) == {"tool": {"xla-golden": {}}}
