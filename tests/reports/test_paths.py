"""A report takes the place only of nothing, an empty file, or an earlier report."""

import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from harness import REPO

from xla_golden.commands.bench import report as bench
from xla_golden.commands.bench.measurements import Bench, CaseBench
from xla_golden.commands.explain import reproducer
from xla_golden.errors import UsageError
from xla_golden.reports import formats
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run

RUN = Run((Result("m/a", "cpu", "default", "fail", (Finding("crash", "it died"),)),))
RESULTS = formats.of_run(RUN)["json"]()
EVERY_FORMAT = "--json --junit --html --markdown"
OPTIONS = {
    "check": EVERY_FORMAT,
    "record": EVERY_FORMAT,
    "bench": "--json --html --markdown",
    "compare": "--json --html --markdown",
    "matrix": "--json --junit",
    "bisect m/a": "--json",
    "explain": "--json",
    "audit": "--json",
    "list": "--json",
    "doctor": "--json",
    "diff": "--output",
    "report results.json": "--output",
}
WORDS = [[*name.split(), option] for name, given in OPTIONS.items() for option in given.split()]


@pytest.mark.parametrize("words", WORDS, ids=" ".join)
def test_no_option_touches_another_file_or_leaves_an_older_report(project, words):
    project.write("Makefile", "all:\n")
    run = project.run(*words, "Makefile")
    assert (run.code, "Makefile is no report" in run.text) == (2, True)
    assert (project.root / "Makefile").read_text() == "all:\n"
    project.write("old", RESULTS)
    project.write("pyproject.toml", "[tool.xla-golden")
    assert project.run(*words, "old").code == 2
    assert not (project.root / "old").exists()


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,2\n",
        '{"schema": 1, "results": [1, 2]}',
        '{"schema": 1, "learning_rate": 0.1}',
        '{"schema": 1, "required": ["name"], "title": "my config"}',
        '{"schema": 1, "cases": [{"case": "acme v. foo"}]}',
        RESULTS + "my notes",
        '<?xml version="1.0"?><testsuites><testsuite name="pytest" /></testsuites>',
        "<!doctype html><title>xla-golden check</title></html>",
        "# Notes\n\n" + formats.of_run(RUN)["markdown"](),
        "Notes on the run:\n1 of 1 cases timed.",
    ],
)
def test_what_only_resembles_a_report_is_none(tmp_path, content):
    (tmp_path / "file").write_text(content)
    assert not formats.is_report(tmp_path / "file")


def test_every_format_is_recognized_as_is_what_the_release_wrote(tmp_path):
    reports = formats.of_run(RUN), bench.of_bench(Bench(1, (CaseBench("m/a", error="none"),)))
    released = json.loads((REPO / "tests/released/reports.json").read_text())
    for content in (*(render() for each in reports for render in each.values()), *released):
        (tmp_path / "file").write_text(content)
        assert formats.is_report(tmp_path / "file"), content


def test_a_link_is_written_through_and_judged_by_what_it_leads_to(project):
    project.write("results.json", RESULTS)
    (link := project.root / "link").symlink_to("target")
    target = project.root / "target"
    for _ in range(2):
        assert project.run("report", "results.json", "--output", "link").code == 1
        assert link.is_symlink() and "it died" in target.read_text()
    assert project.run("report", "absent.json", "--output", "link").code == 2
    assert link.is_symlink() and not target.read_text()
    target.write_text("mine")
    assert project.run("report", "results.json", "--output", "link").code == 2
    assert target.read_text() == "mine"


def test_a_pipe_and_redirected_output_get_the_report(project):
    project.write("results.json", RESULTS)
    os.mkfifo(pipe := project.root / "pipe")
    got = []
    reader = threading.Thread(target=lambda: got.append(pipe.read_text()), daemon=True)
    reader.start()
    assert project.run("report", "results.json", "--output", "pipe").code == 1
    reader.join(10)
    assert "it died" in got[0]
    project.write("log", "earlier\n")
    command = sys.executable, "-m", "xla_golden", "report", "results.json"
    with (project.root / "log").open("a") as log:
        subprocess.run([*command, "--output", "/dev/stdout"], cwd=project.root, stdout=log)
    assert (project.root / "log").read_text() == "earlier\n" + got[0]


def test_two_reports_cannot_share_a_file(project):
    assert "two reports" in project.run("check", "--json", "r", "--html", "./r").text


def test_explain_removes_only_a_reproducer(tmp_path):
    (tmp_path / "data.npz").write_text("mine")
    with pytest.raises(UsageError, match=r"data\.npz is no report"):
        reproducer.clear(tmp_path)
    assert (tmp_path / "data.npz").read_text() == "mine"
    shutil.copytree(REPO / "tests/released/reproducer", tmp_path / "released")
    (tmp_path / "released/notes.txt").write_text("mine")
    reproducer.clear(tmp_path / "released")
    assert [each.name for each in (tmp_path / "released").glob("*.*")] == ["notes.txt"]
