"""One real review, from `record` to every report."""

import re
import subprocess
import sys

import pytest
from harness import CPU_HLO
from review.histories import commit, git

ONE_WRONG_CELL = re.compile(r'"cells":\["0000","000[4-9]"]')
CASE = """
@xg.case
def capped():
    return xg.Program(lambda x: tf.nn.relu(x) * 3, [np.arange(8, dtype="float32").reshape(2, 4)])
"""


@pytest.fixture(scope="module")
def reviewed(new_project):
    """With `relu` committed, then `relu6` checked and recorded."""
    project = new_project()
    project.cases(CASE)
    assert project.run("record").code == 0
    git(project.root, "init")
    commit(project.root)
    project.edit("relu", "relu6")
    reports = "--json", "check.json", "--html", "check.html", "--markdown", "check.md"
    assert project.run("check", *reports).code == 1
    assert project.run("record", "--markdown", "record.md").code == 0
    return project


def test_diff_shows_numbers_and_hlo(reviewed):
    run = reviewed.run("diff")
    assert run.code == 0
    assert "[1, 3] now 18.0, was 21.0" in run.text
    assert f"`{CPU_HLO}` changed\n      - 1 new clamp" in run.text
    assert "The model or its lowering changed." in run.text


@pytest.mark.parametrize(("name", "file"), [("html", "check.html"), ("markdown", "check.md")])
def test_report_makes_from_result_files_what_check_wrote(reviewed, name, file):
    assert reviewed.run("report", "check.json", "--format", name, "--output", "again").code == 1
    assert (reviewed.root / "again").read_text() == (reviewed.root / file).read_text()


def test_a_check_carries_its_pictures_and_diffs(reviewed):
    assert ONE_WRONG_CELL.search((reviewed.root / "check.html").read_text())
    assert "```diff" in (reviewed.root / "check.md").read_text()
    assert "1 passed" in (reviewed.root / "record.md").read_text()


def test_diff_imports_no_compiler(reviewed):
    command = [sys.executable, "-X", "importtime", "-m", "xla_golden", "diff", "--format", "html"]
    done = subprocess.run(command, cwd=reviewed.root, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "h5py" in imported
    assert not imported & {"tensorflow", "keras", "jax"}
    assert ONE_WRONG_CELL.search(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nope"], "Git knows no commit 'nope'"),
        (["--format", "htm"], "Did you mean 'html'?"),
        (["--output", "goldens/m/capped/golden.h5"], "is among the goldens"),
    ],
)
def test_bad_usage_loses_nothing(reviewed, arguments, words):
    before = reviewed.files()
    run = reviewed.run("diff", *arguments)
    assert (run.code, reviewed.files()) == (2, before)
    assert words in run.text
