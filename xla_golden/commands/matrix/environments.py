"""Cached Python environments, each with one TensorFlow version, built with uv."""

import fcntl
import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from xla_golden.errors import UsageError

PACKAGE = Path(__file__).parents[2]
#: The first is replaced; a check needs none of the others.
_LEFT_OUT = ("tensorflow", "uv", "pytest", "syrupy")


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def requirements(tensorflow: str, extras: Sequence[str] = ()) -> list[str]:
    """Keras stays at the version in use unless `extras` names it, so that one thing changes."""
    own = [each for each in _dependencies() if _name(each) not in _LEFT_OUT]
    keras = installed_version("keras")
    held = [f"keras=={keras}"] if keras and "keras" not in map(_name, extras) else []
    return [f"tensorflow=={tensorflow}", *held, *own, *extras]


def python_with(packages: Sequence[str]) -> Path:
    """The interpreter of an environment with these packages. Builds it unless it is cached."""
    identity = "\n".join([sys.version, str(Path(sys.executable).resolve()), *packages])
    label = re.sub(r"[^\w.]+", "-", packages[0])[:40]
    folder = _cache() / f"{label}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    python, finished = folder / "bin" / "python", folder / "finished"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (finished.exists() and python.exists()):
                _build(folder, python, packages)
                finished.touch()
    except OSError as error:
        raise UsageError(
            f"Cannot build an environment in {folder.parent}: {error}. "
            "Set XLA_GOLDEN_CACHE to a folder with room."
        ) from error
    return python


def _build(folder: Path, python: Path, packages: Sequence[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
    uv = _uv()
    for command in (
        ["venv", "--no-project", "--python", sys.executable, str(folder)],
        ["pip", "install", "--compile-bytecode", "--python", str(python), "--", *packages],
    ):
        done = subprocess.run(
            [uv, "--quiet", *command], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            shutil.rmtree(folder, ignore_errors=True)
            raise UsageError(
                f"uv cannot build an environment with {packages[0]}. Check that the version "
                f"exists for this Python.\n{done.stderr.strip()[-2000:]}"
            )


def _uv() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise UsageError("uv builds the environments, and is absent. Run: pip install uv") from None


def _cache() -> Path:
    root = os.environ.get("XLA_GOLDEN_CACHE") or (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xla-golden"
    )
    return Path(root).absolute() / "environments"


def _dependencies() -> list[str]:
    """From the checkout that this runs from, or else from the installed package."""
    if (file := PACKAGE.parent / "pyproject.toml").is_file():
        project = tomllib.loads(file.read_text("utf-8")).get("project", {})
        if project.get("name") == "xla-golden":
            return sorted(project["dependencies"])
    if installed_version("xla-golden") is None:
        raise UsageError("xla-golden is neither installed nor in its checkout. Install it.")
    return sorted(r for r in importlib.metadata.requires("xla-golden") or () if "extra ==" not in r)


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower()
