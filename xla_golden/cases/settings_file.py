"""Reads `[tool.xla-golden]` from the nearest `pyproject.toml` that has it."""

import platform
import shlex
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from xla_golden.cases.captures import Capture
from xla_golden.cases.declarations import Declarations, Known, Tolerance, Weak
from xla_golden.cases.limits import as_names
from xla_golden.cases.settings import (
    BUILT_IN_CONFIGS,
    COSTS,
    NAME,
    Config,
    Configs,
    HloMode,
    OfflineDevice,
    Plugin,
    Requirement,
    Settings,
)
from xla_golden.errors import UsageError, suggestion
from xla_golden.numerics.compare import Precision

#: For each key of a table: its type, and that type in words.
_Keys = Mapping[str, tuple[Any, str]]


def _one_or_more(pattern: str) -> Any:
    item: Any = Annotated[str, Meta(pattern=f"^(?:{pattern})$")]
    return item | Annotated[list[item], Meta(min_length=1)]


_INSTRUCTION_SETS = "SSE4_2 AVX AVX2 AVX512 AVX512_VNNI AVX512_BF16 AMX AMX_FP16 NEON SVE SVE2"
_ANY_INSTRUCTION_SET = _INSTRUCTION_SETS.replace(" ", "|").replace("_", "[_.]")
_TEXT = Annotated[str, Meta(min_length=1)], "a string"
_NAMES = str | list[str], "a list of strings"
_SWITCH = bool, "true or false"
_POSITIVE = Annotated[float, Meta(gt=0)], "a number above zero"
_PERCENTAGE = Annotated[float, Meta(ge=0, le=sys.float_info.max)], "a number of percent, such as 5"
_NAMED_TABLES = (
    dict[Annotated[str, Meta(pattern=f"^{NAME}$")], Any],
    "a table whose names are made of letters, digits, - and _",
)


class _Tagged(msgspec.Struct, forbid_unknown_fields=True):
    target: str
    tags: str | Annotated[list[str], Meta(min_length=1)]


_SETTINGS: _Keys = {
    "models": _TEXT,
    "goldens": _TEXT,
    "platforms": (_one_or_more(".+"), "a list of strings"),
    "required-targets": (
        str | _Tagged | list[str | _Tagged],
        'a list like ["cpu-x86_64", {target = "...", tags = ["..."]}]',
    ),
    "hlo": (HloMode, '"strict", "warn" or "off"'),
    "timeout": _POSITIVE,
    "memory-limit": _POSITIVE,
    "pytest": _SWITCH,
    "configs": _NAMED_TABLES,
    "snapshot-configs": _NAMES,
    "offline": _NAMED_TABLES,
    "plugins": _NAMED_TABLES,
    "max-growth": (Any, "a table"),
    "captures": _NAMED_TABLES,
}
_TABLES = dict[str, Any] | list[dict[str, Any]], "a table, or a list of tables"
_CAPTURE: _Keys = {
    "command": (
        Annotated[list[str], Meta(min_length=1)],
        'a list with one word in each string, like ["pytest", "tests"]',
    ),
    "folder": _TEXT,
    "keep-data": _SWITCH,
    "min-ops": (Annotated[int, Meta(ge=0)], "a whole number"),
    "max-ops": (Annotated[int, Meta(ge=0)], "a whole number"),
    "jax-functions": _SWITCH,
    "constants": (Literal["program", "data"], '"program" or "data"'),
    "tags": _NAMES,
    "exclude": _NAMES,
    "cases": (dict[str, Any], "a table whose names are ids, folders or globs"),
}
_DECLARED: _Keys = {
    "tags": _NAMES,
    "known": _TABLES,
    "tolerance": _TABLES,
    "weak": (str | _TABLES[0], f"a reason, {_TABLES[1]}"),
    "config": _TEXT,
}
_DEVICE: _Keys = {"gpu": _TEXT, "tpu": _TEXT}
_PLUGIN: _Keys = {
    "library": _TEXT,
    "options": (
        dict[str, str | bool | int | float | list[int]],
        "a table of strings, booleans, numbers and lists of integers",
    ),
    "precision": (Precision, '"full", "tf32", "bfloat16" or "tpu"'),
    "exclusive": _SWITCH,
    **_DEVICE,
}
_CONFIG: _Keys = {
    "optimization-level": (Annotated[int, Meta(ge=0, le=3)], "0, 1, 2 or 3"),
    "fast-math": _SWITCH,
    "strict-min-max": _SWITCH,
    "max-isa": (
        Annotated[str, Meta(pattern=f"(?i)^({_ANY_INSTRUCTION_SET})$")],
        f"one of {', '.join(_INSTRUCTION_SETS.split())}",
    ),
    "disable-passes": (_one_or_more("[^,\"']+(,[^,\"']+)*"), "a list of the names of passes"),
    # XLA stops reading at the first word that is not a flag, and says nothing.
    "flags": (
        _one_or_more(r"""--\w+(=([^\s"']*|"[^"]*"|'[^']*'))?"""),
        'a list with one flag in each string, like ["--xla_name=value"]',
    ),
}


def load_settings(start: Path) -> Settings:
    """Returns the settings at or above `start`; with none, `models/` and `goldens/` in `start`."""
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        tools = _tools(file)
        if "xla_golden" in tools:
            raise UsageError(f"{file}: write [tool.xla-golden], with a dash.")
        if "xla-golden" in tools:
            return _settings(folder, tools, {"pytest": True, **_parsed(file, tools["xla-golden"])})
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


def _parsed(file: Path, table: Any) -> dict[str, Any]:
    """Returns the table as arguments for `Settings`."""
    given = _checked(file, "", table, _SETTINGS)
    as_init_writes = [] if "platforms" in given else [f"cpu-{platform.machine()}"]
    required = given.get("required-targets", as_init_writes)
    given |= {
        "lists-required-targets": "required-targets" in given,
        "platforms": as_names(given.get("platforms", ())),
        "required-targets": tuple(
            Requirement(each)
            if isinstance(each, str)
            else Requirement(each.target, as_names(each.tags))
            for each in (required if isinstance(required, list) else [required])
        ),
        "configs": _configs(file, given.get("configs", {})),
        "snapshot-configs": as_names(given.get("snapshot-configs", "default")),
        "offline": {
            name: _device(file, f".offline.{name}", table)
            for name, table in given.get("offline", {}).items()
        },
        "plugins": _plugins(file, given.get("plugins", {})),
        "captures": {n: _capture(file, n, each) for n, each in given.get("captures", {}).items()},
        "max-growth": _checked(
            file, ".max-growth", given.get("max-growth", {}), dict.fromkeys(COSTS, _PERCENTAGE)
        ),
    }
    known = Configs(given["configs"])
    for name in (each for each in given["snapshot-configs"] if each not in known):
        raise UsageError(
            f"{file}, [tool.xla-golden]: 'snapshot-configs' lists '{name}', and there is no "
            f"such config. {suggestion(name, known)}"
        )
    return {key.replace("-", "_"): value for key, value in given.items()}


def _checked(file: Path, subtable: str, table: Any, keys: _Keys) -> dict[str, Any]:
    place = f"{file}, [tool.xla-golden{subtable}]"
    if not isinstance(table, dict):
        raise UsageError(f"{place} must be a table.")
    given = {}
    for key, value in table.items():
        if key not in keys:
            raise UsageError(f"{place}: there is no setting '{key}'. {suggestion(key, keys)}")
        kind, words = keys[key]
        try:
            given[key] = msgspec.convert(value, kind)
        except msgspec.ValidationError:
            raise UsageError(f"{place}: '{key}' must be {words}, and is {value!r}.") from None
    return given


def _configs(file: Path, tables: Mapping[str, Any]) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    for name, table in tables.items():
        # Without regard to case, since each names a file.
        if name.lower() in map(str.lower, [*BUILT_IN_CONFIGS, *configs]):
            raise UsageError(
                f"{file}, [tool.xla-golden.configs.{name}]: there is such a config already. "
                "Rename it."
            )
        given = _checked(file, f".configs.{name}", table, _CONFIG)
        configs[name] = Config(name, tuple(f for pair in given.items() for f in _flags(*pair)))
    return configs


def _flags(key: str, value: Any) -> Iterator[str]:
    """Yields the XLA flags behind one key of a config."""
    match key:
        case "optimization-level":
            yield from BUILT_IN_CONFIGS[f"O{value}"].flags
        case "fast-math":
            yield f"--xla_cpu_enable_fast_math={str(value).lower()}"
        case "strict-min-max":
            for device in ("cpu", "gpu"):
                yield f"--xla_{device}_enable_fast_min_max={str(not value).lower()}"
        case "max-isa":
            yield f"--xla_cpu_max_isa={value.upper().replace('.', '_')}"
        case "disable-passes":
            yield f"--xla_disable_hlo_passes={shlex.quote(','.join(as_names(value)))}"
        case "flags":
            yield from as_names(value)


def _plugins(file: Path, tables: Mapping[str, Any]) -> dict[str, Plugin]:
    plugins: dict[str, Plugin] = {}
    for name, table in tables.items():
        subtable = f".plugins.{name}"
        place = f"{file}, [tool.xla-golden{subtable}]"
        # Without regard to case, since each names a file.
        if name.lower() in map(str.lower, ["cpu", "gpu", "tpu", *plugins]):
            raise UsageError(f"{place}: there is a platform 'pjrt-{name}' already. Rename it.")
        entry = table if isinstance(table, dict) else {"library": table}
        given = _checked(file, subtable, entry, _PLUGIN)
        if "library" not in given:
            raise UsageError(f'{place}: name its shared library, as library = "build/plugin.so".')
        device = {key: given.pop(key) for key in _DEVICE if key in given}
        plugins[name] = Plugin(**given, offline=_device(file, subtable, device) if device else None)
    return plugins


def _device(file: Path, subtable: str, table: Any) -> OfflineDevice:
    given = _checked(file, subtable, table, _DEVICE)
    if len(given) != 1:
        raise UsageError(
            f'{file}, [tool.xla-golden{subtable}]: give either gpu = "a100" or tpu = "v6e:2x2".'
        )
    ((kind, description),) = given.items()
    return OfflineDevice("gpu" if kind == "gpu" else "tpu", description)


def _capture(file: Path, name: str, table: Any) -> Capture:
    given = _checked(file, subtable := f".captures.{name}", table, _CAPTURE)
    given |= {key: as_names(given.get(key, ())) for key in ("command", "tags", "exclude")}
    given["declared"] = {
        pattern: _declarations(file, f'{subtable}.cases."{pattern}"', each)
        for pattern, each in given.pop("cases", {}).items()
    }
    return Capture(name, **{key.replace("-", "_"): value for key, value in given.items()})


def _declarations(file: Path, subtable: str, table: Any) -> Declarations:
    """The keys of a table such as `known` are the arguments of its class."""
    given = _checked(file, subtable, table, _DECLARED)
    try:
        for key, kind in (("known", Known), ("tolerance", Tolerance), ("weak", Weak)):
            if not isinstance(tables := given.get(key, []), str):
                given[key] = [
                    kind(**{name.replace("-", "_"): value for name, value in each.items()})
                    for each in (tables if isinstance(tables, list) else [tables])
                ]
        return Declarations.of(**given)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{file}, [tool.xla-golden{subtable}]: {error}") from error
