"""The scripts that the page of known issues links to show their faults."""

import platform
import subprocess
import sys

import pytest
from harness import REPO

#: One never ends, and the other corrupts the heap, which does not always show.
UNRELIABLE = {"endless_chain", "heap_corruption"}
SCRIPTS = sorted((REPO / "docs" / "reproducers").glob("*.py"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the faults were seen on x86-64")
@pytest.mark.parametrize(
    "script", [each for each in SCRIPTS if each.stem not in UNRELIABLE], ids=lambda each: each.stem
)
def test_the_script_gives_the_right_answer_and_then_fails(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert " gives " in done.stdout, done.stderr
    causes = "AssertionError", "JaxRuntimeError"
    assert done.returncode < 0 or any(cause in done.stderr for cause in causes), done.stderr


def test_the_page_links_to_every_script():
    page = (REPO / "docs" / "known-issues.md").read_text()
    assert [each.name for each in SCRIPTS if f"(reproducers/{each.name})" not in page] == []
