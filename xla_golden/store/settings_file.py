"""Reads `[tool.xla-golden]` from the nearest `pyproject.toml` that has it."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from xla_golden.errors import UsageError, suggestion
from xla_golden.values.settings import Requirement, Settings
from xla_golden.values.verdict import HloMode


def load_settings(start: Path) -> Settings:
    """With no such table, `models/` and `goldens/` in `start`."""
    for folder in (start, *start.parents):
        tools = _tools(folder / "pyproject.toml")
        if "xla_golden" in tools:
            raise UsageError(f"{folder / 'pyproject.toml'}: write [tool.xla-golden], with a dash.")
        if "xla-golden" in tools:
            return _settings(
                folder, tools, {"pytest": True, **_parsed(folder, tools["xla-golden"])}
            )
    return _settings(start, _tools(start / "pyproject.toml"), {})


def _tools(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        content = path.read_bytes()
        if b"xla-golden" not in content and b"xla_golden" not in content:
            return {}  # another project's file, whose faults are not ours to report
        return dict(tomllib.loads(content.decode("utf-8-sig")).get("tool", {}))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}. It must be TOML, in UTF-8.") from error


def _settings(root: Path, tools: dict[str, Any], given: dict[str, Any]) -> Settings:
    pytest = tools.get("pytest", {})
    extra = pytest.get("ini_options", pytest).get("pythonpath", [])
    folders = [*(extra.split() if isinstance(extra, str) else extra), ".", "src"]
    return Settings(
        root,
        root / given.pop("models", "models"),
        root / given.pop("goldens", "goldens"),
        import_paths=tuple(root / folder for folder in folders),
        **given,
    )


def _parsed(root: Path, table: Any) -> dict[str, Any]:
    place = f"{root / 'pyproject.toml'}, [tool.xla-golden]"
    if not isinstance(table, dict):
        raise UsageError(f"{place} must be a table.")
    given = {}
    for key, value in table.items():
        if key not in _READERS:
            raise UsageError(f"{place}: there is no setting '{key}'. {suggestion(key, _READERS)}")
        try:
            given[key.replace("-", "_")] = _READERS[key](value)
        except ValueError as error:
            raise UsageError(f"{place}: '{key}' must be {error}, and is {value!r}.") from None
    return given


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("a string")
    return value


def _texts(value: Any) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else value
    if not listed or not isinstance(listed, list) or not all(isinstance(v, str) for v in listed):
        raise ValueError("a list of strings")
    return tuple(listed)


def _positive(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError("a number above zero")
    return float(value)


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _hlo_mode(value: Any) -> str:
    if value not in get_args(HloMode):
        raise ValueError('"strict", "warn" or "off"')
    return str(value)


def _requirements(value: Any) -> tuple[Requirement, ...]:
    found = []
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str):
            found.append(Requirement(each))
        elif isinstance(each, dict) and set(each) == {"target", "tags"}:
            found.append(Requirement(_text(each["target"]), _texts(each["tags"])))
        else:
            raise ValueError('a list like ["cpu-x86_64", {target = "...", tags = ["..."]}]')
    return tuple(found)


_READERS: dict[str, Callable[[Any], Any]] = {
    "models": _text,
    "goldens": _text,
    "platforms": _texts,
    "required-targets": _requirements,
    "hlo": _hlo_mode,
    "timeout": _positive,
    "memory-limit": _positive,
    "pytest": _switch,
}
