"""Follows each page that has a `console` block from top to bottom, as its reader would.

A block whose first line names a file is saved as that file, or applied to it if it is a diff.
In a `console` block, each command must print the lines below it, where `...` stands for any lines.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import outside_pytest
from manual.pages import PAGES, blocks, is_walkthrough, name

#: What differs between machines: any digest or number, but for the counts of results.
VARYING = re.compile(r"\b[0-9a-f]{10,}\b|-?\b\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?\b(?! passed| failed)")


def pattern(shown):
    lines = shown.replace("x86_64", platform.machine()).splitlines()
    return "".join(
        r"(?:.*\n)*" if line == "..." else r"\S+".join(map(re.escape, VARYING.split(line))) + r"\n"
        for line in lines
    )


def apply(project, diff):
    lines = diff.text.splitlines()[1:]
    old, new = ("\n".join(each[1:] for each in lines if each[0] != other) for other in "+-")
    project.edit(old, new, diff.file)


def run(project, command):
    """Returns a command's exit status and what it printed."""
    if command.startswith("xla-golden "):
        done = project.run(*shlex.split(command)[1:])
        (project.root / "result.json").unlink(missing_ok=True)
        return done.code, done.text
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    author = {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    environment = {**outside_pytest(), **author, "PATH": path, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        command, shell=True, cwd=project.root, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr * bool(done.returncode)


@pytest.mark.parametrize("page", list(filter(is_walkthrough, PAGES)), ids=name)
def test_the_page_does_what_it_shows(page, project):
    if "$ git init" not in page.read_text():
        run(project, "git init --quiet")
    for block in blocks(page):
        if block.file and block.language == "diff":
            apply(project, block)
        elif block.file:
            project.write(block.file, block.text.partition("\n")[2])
        elif block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M):
                code, printed = run(project, command)
                assert re.fullmatch(pattern(shown), printed), f"$ {command}\n{printed}"
                assert code == shown.startswith("fail "), f"$ {command}\n{printed}"


def test_other_output_is_not_taken_for_what_a_page_shows():
    shown = pattern("1 passed\n...\ndiffers in 80 elements\n")
    assert re.fullmatch(shown, "1 passed\nmore\ndiffers in 1,079 elements\n")
    assert not re.fullmatch(shown, "2 passed\ndiffers in 80 elements\n")
    assert not re.fullmatch(shown, "1 passed\ndiffers in 80 elements\na warning\n")
