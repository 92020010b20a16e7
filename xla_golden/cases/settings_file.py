"""Reads `[tool.xla-golden]` from the nearest `pyproject.toml` that has it."""

import math
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args

from xla_golden.cases.settings import (
    BUILT_IN_CONFIGS,
    COSTS,
    NAME,
    Config,
    OfflineDevice,
    Requirement,
    Settings,
)
from xla_golden.errors import UsageError, suggestion
from xla_golden.verdict.judge import HloMode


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
    file = root / "pyproject.toml"
    given = _read(file, "tool.xla-golden", table, _READERS)
    if "configs" in given:
        given["configs"] = _configs(file, given["configs"])
    if "offline" in given:
        given["offline"] = {name: _device(file, name, t) for name, t in given["offline"].items()}
    if "max_growth" in given:
        readers = dict.fromkeys(COSTS, _percentage)
        limits = _read(file, "tool.xla-golden.max-growth", given["max_growth"], readers)
        given["max_growth"] = {key.replace("_", "-"): limit for key, limit in limits.items()}
    known = {**BUILT_IN_CONFIGS, **given.get("configs", {})}
    for name in given.get("snapshot_configs", ()):
        if name not in known:
            raise UsageError(
                f"{file}, [tool.xla-golden]: 'snapshot-configs' lists '{name}', and there is no "
                f"such config. {suggestion(name, known)}"
            )
    return given


def _read(
    file: Path, heading: str, table: Any, readers: Mapping[str, Callable[[Any], Any]]
) -> dict[str, Any]:
    place = f"{file}, [{heading}]"
    if not isinstance(table, dict):
        raise UsageError(f"{place} must be a table.")
    given = {}
    for key, value in table.items():
        if key not in readers:
            raise UsageError(f"{place}: there is no setting '{key}'. {suggestion(key, readers)}")
        try:
            given[key.replace("-", "_")] = readers[key](value)
        except ValueError as error:
            raise UsageError(f"{place}: '{key}' must be {error}, and is {value!r}.") from None
    return given


def _configs(file: Path, tables: Mapping[str, Any]) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    for name, table in tables.items():
        heading = f"tool.xla-golden.configs.{name}"
        # Without regard to case, since each names a file.
        if name.lower() in map(str.lower, [*BUILT_IN_CONFIGS, *configs]):
            raise UsageError(f"{file}, [{heading}]: there is such a config already. Rename it.")
        parts = _read(file, heading, table, _CONFIG_READERS).values()
        configs[name] = Config(name, tuple(flag for flags in parts for flag in flags))
    return configs


def _device(file: Path, name: str, table: Any) -> OfflineDevice:
    heading = f"tool.xla-golden.offline.{name}"
    given = _read(file, heading, table, {"gpu": _text, "tpu": _text})
    if len(given) != 1:
        raise UsageError(f'{file}, [{heading}]: give either gpu = "a100" or tpu = "v6e:2x2".')
    ((kind, description),) = given.items()
    return OfflineDevice("gpu" if kind == "gpu" else "tpu", description)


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


def _percentage(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError("a number of percent, such as 5")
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


def _named_tables(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(re.fullmatch(NAME, name) for name in value):
        raise ValueError("a table whose names are made of letters, digits, - and _")
    return value


def _level(value: Any) -> tuple[str, ...]:
    if type(value) is not int or value not in range(4):
        raise ValueError("0, 1, 2 or 3")
    return BUILT_IN_CONFIGS[f"O{value}"].flags


def _fast_math(value: Any) -> tuple[str, ...]:
    return (f"--xla_cpu_enable_fast_math={str(_switch(value)).lower()}",)


def _strict_min_max(value: Any) -> tuple[str, ...]:
    fast = str(not _switch(value)).lower()
    return tuple(f"--xla_{device}_enable_fast_min_max={fast}" for device in ("cpu", "gpu"))


def _max_isa(value: Any) -> tuple[str, ...]:
    if (name := str(value).upper().replace(".", "_")) not in _INSTRUCTION_SETS:
        raise ValueError(f"one of {', '.join(_INSTRUCTION_SETS)}")
    return (f"--xla_cpu_max_isa={name}",)


def _disabled_passes(value: Any) -> tuple[str, ...]:
    names = ",".join(_texts(value))
    if not all(names.split(",")) or re.search("[\"']", names):
        raise ValueError("a list of the names of passes")
    return (f"--xla_disable_hlo_passes={shlex.quote(names)}",)


def _flags(value: Any) -> tuple[str, ...]:
    """XLA stops reading at the first word that is not a flag, and says nothing."""
    flags = _texts(value)
    if not all(re.fullmatch(r"""--\w+(=([^\s"']*|"[^"]*"|'[^']*'))?""", flag) for flag in flags):
        raise ValueError('a list with one flag in each string, like ["--xla_name=value"]')
    return flags


_INSTRUCTION_SETS = (
    "SSE4_2 AVX AVX2 AVX512 AVX512_VNNI AVX512_BF16 AMX AMX_FP16 NEON SVE SVE2".split()
)
_CONFIG_READERS: dict[str, Callable[[Any], tuple[str, ...]]] = {
    "optimization-level": _level,
    "fast-math": _fast_math,
    "strict-min-max": _strict_min_max,
    "max-isa": _max_isa,
    "disable-passes": _disabled_passes,
    "flags": _flags,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "models": _text,
    "goldens": _text,
    "platforms": _texts,
    "required-targets": _requirements,
    "hlo": _hlo_mode,
    "timeout": _positive,
    "memory-limit": _positive,
    "pytest": _switch,
    "configs": _named_tables,
    "snapshot-configs": lambda value: () if value == [] else _texts(value),
    "offline": _named_tables,
    "max-growth": lambda table: table,
}
