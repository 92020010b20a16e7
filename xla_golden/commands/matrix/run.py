"""Checks the same goldens under several TensorFlow versions."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xla_golden.commands.matrix import environments
from xla_golden.errors import UsageError


def versions_in(texts: Sequence[str]) -> list[str]:
    versions = [version.strip() for text in texts for version in text.split(",")]
    for version in versions:
        if not re.fullmatch(r"\d+\.\d+\.\d+((a|b|rc|\.post|\.dev)\d+)?", version):
            raise UsageError(f"--tensorflow takes versions such as 2.19.1,2.22.0, not '{version}'.")
        if tuple(map(int, version.split(".")[:2])) < (2, 19):
            raise UsageError(f"TensorFlow {version} is too old. Choose 2.19.0 or later.")
    return list(dict.fromkeys(versions))


def python_for(version: str, extras: Sequence[str]) -> Path:
    """The environment in use stands for its own version: it is what an upgrade starts from."""
    if not extras and environments.installed_version("tensorflow") == version:
        return Path(sys.executable)
    return environments.python_with(environments.requirements(version, extras))


def check_with(python: Path, version: str, arguments: Sequence[str]) -> str:
    """Runs this very copy of xla-golden's `check` there, and gives its result file."""
    with tempfile.TemporaryDirectory(prefix="xla-golden-") as folder:
        # Alone in a folder: beside an installed package lies another TensorFlow.
        Path(folder, "xla_golden").symlink_to(environments.PACKAGE)
        paths = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
        results = Path(folder, "results.json")
        done = subprocess.run(
            [python, "-P", "-m", "xla_golden", "check", "--json", results, *arguments],
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if not results.exists():
            cause = done.stderr.strip().removeprefix("Error: ")[-3000:]
            raise UsageError(f"Under TensorFlow {version}: {cause or 'the check died.'}")
        return results.read_text("utf-8")
