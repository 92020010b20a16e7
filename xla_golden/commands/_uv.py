"""Runs uv with the user's settings for reaching a package index, and with none of their others.

The others are meant for their project. Here they would send our output to their files, or install
another version than the one asked for.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.version import Version

from xla_golden.errors import UsageError
from xla_golden.workers import temporary

#: Their values are URLs, or paths from the file that sets them.
_LOCATIONS = ("index", "index-url", "extra-index-url", "find-links", "url")
#: How the names of the settings that are kept start. Those of uv's variables start alike.
_KEPT = (
    *_LOCATIONS,
    *"default-index no-index offline keyring credentials allow-insecure-host insecure-host".split(),
    *"native-tls system-certs http no-proxy concurrent cache-dir no-cache link-mode".split(),
)
#: uv's exit status where it has found nothing that fits. After a network error it is 2.
_NOTHING_FITS = 1
_MINOR = sys.version_info.minor
#: This Python, some later ones, and the earlier ones that xla-golden runs on.
_PYTHONS = [f"3.{minor}" for minor in (*range(_MINOR, _MINOR + 4), *range(_MINOR - 1, 10, -1))]


class UvError(UsageError):
    """uv ran and failed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoIndexError(UsageError):
    """The package index does not answer, so nothing is known about its versions."""


def run(*arguments: str, given: str = "") -> str:
    """Returns what uv prints. `given` is its standard input."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or name[3:].lower().replace("_", "-").startswith(_KEPT)
    }
    settings: dict[str, Any] = {}
    for folder, table in _user_settings():
        settings = _merged(settings, _kept(table, folder))
    with temporary.folder() as scratch:
        file = scratch / "uv.toml"
        file.write_text("".join(f"{k} = {_toml(v)}\n" for k, v in settings.items()), "utf-8")
        command = [_program(), "--quiet", "--color=never", f"--config-file={file}", *arguments]
        done = subprocess.run(
            command, input=given, env=environment, capture_output=True, text=True, errors="replace"
        )
    if done.returncode:
        raise UvError(done.stderr.strip()[-2000:], done.returncode)
    return done.stdout


def newest(package: str, limits: str = "", prereleases: bool = True) -> Version | None:
    """Returns the newest version within limits such as ">1,<2" that exists for any Python.

    To uv, an index that refuses us or is offline is one without the package. So None is returned
    only if the index lists some other version, and otherwise `NoIndexError` is raised.
    """
    found, errors = [], list[UvError]()
    for python in _PYTHONS:
        try:
            pinned = _pinned(python, package + limits, prereleases)
            found.append(Version(pinned.partition("==")[2].split()[0]))
        except UvError as error:
            errors.append(error)
            if error.status != _NOTHING_FITS:
                break
    if all(e.status == _NOTHING_FITS for e in errors) and (found or (limits and newest(package))):
        return max(found, default=None)
    raise NoIndexError(
        f"uv cannot look up the versions of {package}. Check that the package index can be "
        f"reached, accepts your credentials, and has it.\n{errors[-1]}"
    ) from errors[-1]


def python_that_takes(requirement: str) -> str:
    """Returns the path of the nearest installed Python for which this package has a wheel.

    That is this Python if none has, so that installing it then says why.
    """
    fitting = []
    for python in _PYTHONS:
        with contextlib.suppress(UvError):
            _pinned(python, requirement, prereleases=True)
            fitting.append(python)
            return sys.executable if python == _PYTHONS[0] else _installed_python(python)
    if not fitting:
        return sys.executable
    raise UsageError(
        f"{requirement} needs Python {' or '.join(fitting)}, and there is none here. "
        f"Run: uv python install {fitting[0]}"
    )


def _installed_python(version: str) -> str:
    """uv sees only the active one of pyenv's versions, so the others are looked for first."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = max(pyenv.glob(f"versions/{version}.*/bin/python"), default=None)
    return str(found or run("python", "find", "--system", "--no-project", version).strip())


def _pinned(python: str, requirement: str, prereleases: bool) -> str:
    options = ["--no-deps", "--no-header", "--no-annotate", "--only-binary", ":all:"]
    options += ["--python", sys.executable, "--python-version", python]
    options += ["--prerelease", "allow" if prereleases else "disallow"]
    return run("pip", "compile", "-", *options, given=requirement)


def _program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise UsageError("uv builds the environments, and is absent. Run: pip install uv") from None


def _user_settings() -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields the tables that uv would read here, with their folders: project, user, system."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield from _tables(Path(named).absolute())
    elif os.environ.get("UV_NO_CONFIG", "").lower() not in ("1", "true", "yes", "on"):
        folders, names = (Path.cwd(), *Path.cwd().parents), ("uv.toml", "pyproject.toml")
        above = list(_tables(*(folder / name for folder in folders for name in names)))
        workspace = next((folder for folder, table in above if "workspace" in table), None)
        yield from [each for each in above if workspace in (None, each[0])][:1]
        home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        yield from _tables(Path(home, "uv/uv.toml"))
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        yield from list(_tables(*(Path(each, "uv/uv.toml") for each in system)))[:1]


def _tables(*paths: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in filter(os.path.isfile, paths):
        try:
            table = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read uv's settings in {path}: {error}.") from error
        if path.name != "pyproject.toml":
            yield path.parent, table
        elif "uv" in table.get("tool", {}):
            yield path.parent, table["tool"]["uv"]


def _kept(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    kept = {k: _absolute(k, v, folder) for k, v in table.items() if k.startswith(_KEPT)}
    return kept | ({"pip": _kept(table["pip"], folder)} if "pip" in table else {})


def _absolute(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_absolute(key, each, folder) for each in value]
    if isinstance(value, dict):
        return {name: _absolute(name, each, folder) for name, each in value.items()}
    return str(folder / value) if key in _LOCATIONS and ":" not in str(value) else value


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """As in uv, lists are joined and otherwise the first wins."""
    merged = second | first
    for key in first.keys() & second.keys():
        if key == "pip":
            merged[key] = _merged(first[key], second[key])
        elif isinstance(first[key], list):
            merged[key] = first[key] + second[key]
    if "index" in merged:  # one file may hold a name only once, and only one default
        seen: set[tuple[str, Any]] = set()
        indexes, merged["index"] = merged["index"], []
        for index in indexes:
            marks = {(key, index[key]) for key in ("name", "default") if index.get(key)}
            merged["index"] += [] if marks & seen else [index]
            seen |= marks
    return merged


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)
