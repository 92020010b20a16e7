"""Nothing that we print is a command to a CI system, whatever a user's text holds."""

import html
import json
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.text import Text

from xla_golden.reports import log

TEXT = "one\n::error::x\n \u00a0::stop-commands::y ##[error]z ##vso[task.complete]"
CASES = f"""
TEXT = {TEXT!r}

@xg.case
def raises():
    raise ValueError(TEXT)

@xg.case(tags=["##[error]tag", "::error::tag"])
def named():
    return xg.Program(lambda x: {{TEXT: x + 1}}, [xg.normal((2,))])

@xg.case(known=xg.Known("compile-error", reason=TEXT))
def declared():
    return xg.Program(lambda x: tf.strings.length(tf.as_string(x)), [xg.normal((2,))])
"""


def commands_in(printed):
    """The lines that a runner would obey, by GitHub's and Azure's own rules."""
    lines = printed.replace("\r", "\n").split("\n")
    return [x for x in lines if x.lstrip().startswith("::") or "##[" in x or "##vso[" in x]


@pytest.fixture(scope="module")
def failing(new_project):
    """A project whose every finding quotes `TEXT`, with its goldens changed since a commit."""
    project = new_project()
    project.write("pyproject.toml", "[tool.xla-golden]\n")
    project.cases(CASES)
    for words in ("init -q", "-c user.name=a -c user.email=a@b commit -q --allow-empty -m a"):
        subprocess.run(["git", *words.split()], cwd=project.root, check=True)
    assert project.run("record").statuses == {
        "m/raises": "fail",
        "m/named": "pass",
        "m/declared": "xfail",
    }
    project.edit("x + 1", "x + 2")
    project.run("check")
    project.keep_result_file()
    return project


@pytest.mark.parametrize(
    "words",
    [
        "check --verbose --traceback",
        "list",
        "show m/named",
        "diff",
        "diff --format markdown",
        "diff --format html",
        "check ##[error]",
        *(f"report kept-0.json --format {name}" for name in ("markdown", "junit", "html", "json")),
    ],
)
def test_no_command_prints_a_workflow_command(failing, words):
    printed = failing.run(*words.split()).text
    assert "error]" in printed
    assert commands_in(printed) == []


def test_nor_does_pytest(failing):
    printed = failing.pytest("-rA", "-vv").text
    assert ":\\:error::x" in printed
    assert commands_in(printed) == []


def test_printed_data_read_as_their_files_do(failing):
    for name, read in (("json", json.loads), ("junit", ElementTree.canonicalize)):
        failing.run("report", "kept-0.json", "--format", name, "--output", "file")
        stored = (failing.root / "file").read_text()
        printed = failing.run("report", "kept-0.json", "--format", name).text
        assert "##[error]" in stored
        assert read(printed) == read(stored)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([":", "::", "#", "##", "[", "vso", " ", "\n", "\u3000", "a"])))
def test_an_escape_leaves_no_command_and_loses_nothing(pieces):
    text = "".join(pieces)
    assert commands_in(log.escaped(text)) == []
    assert log.escaped(text).replace("\\", "") == text
    assert html.unescape(log.escaped(text, "html")) == text
    styled = Text.assemble(*((piece, "red") for piece in pieces))
    assert log.escaped_with_styles(styled).plain == log.escaped(text)


@pytest.mark.parametrize("name", ["json", "markdown"])
def test_a_report_that_is_written_to_the_log_holds_no_command(failing, name):
    words = "report", "kept-0.json", "--format", name, "--output", "/dev/stdout"
    printed = failing.spawn(*words).text
    assert ("error]" in printed, commands_in(printed)) == (True, [])
