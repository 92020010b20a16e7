"""Runs uv, which finds and installs packages as the user's own settings for it say."""

import shutil
import subprocess
import sys

from packaging.version import Version

from xla_golden.errors import UsageError


class UvError(UsageError):
    """uv ran and failed."""


def run(*arguments: str, given: str = "") -> str:
    """Returns what uv prints. `given` is its standard input."""
    command = [_program(), "--quiet", "--color=never", *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UvError(done.stderr.strip()[-2000:])
    return done.stdout


def newest(package: str, limits: str, prereleases: bool) -> Version | None:
    """Returns the newest version within limits such as ">1,<2" that exists for this Python."""
    options = ["--no-deps", "--no-header", "--no-annotate", "--python", sys.executable]
    options += ["--prerelease", "allow" if prereleases else "disallow"]
    try:
        pinned = run("pip", "compile", "-", *options, given=package + limits)
    except UvError as error:
        if "No solution found" in str(error):  # uv tells this from an outage in no other way
            return None
        raise UsageError(f"uv cannot look up the versions of {package}.\n{error}") from error
    return Version(pinned.partition("==")[2].split()[0])


def _program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise UsageError("uv builds the environments, and is absent. Run: pip install uv") from None
