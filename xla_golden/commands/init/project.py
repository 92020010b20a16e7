"""Writes a project's files. It creates and appends, and never overwrites."""

import contextlib
import functools
import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from xla_golden.cases import selection
from xla_golden.cases.paths import files_under
from xla_golden.cases.settings import Settings
from xla_golden.commands.init import inspection
from xla_golden.commands.init.request import ModelFacts, ModelRequest
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError

Done = tuple[Literal["created", "extended", "left alone"], Path]

_HERE = Path(__file__).parent
#: Above this, a model's weights stay in its file.
_LARGE_BYTES = 5_000_000
_TABLE = """\
[tool.xla-golden]  # this table also makes pytest run the cases
required-targets = ["{target}"]
"""
_CASE = """\
{imports}import xla_golden as xg


@xg.case
def model():
    return xg.from_model(
{arguments}    )
"""
_HLO_NAME = re.compile(r"\.(hlo|mlir|mlirbc|stablehlo|hlo\.pb)$|^module_\d+\..*\.(txt|pb)$")
_HLO_START = re.compile(rb"^\s*(HloModule|ENTRY|func\.func) |ML\xefR", re.MULTILINE)
_ATTRIBUTES = ("*.hlo text eol=lf diff=hlo", "golden.h5 -text -merge diff=golden")


def initialize(settings: Settings, model: ModelRequest | None, workflow: bool) -> list[Done]:
    """Looks into the model first, so that one that cannot be loaded changes nothing."""
    case = _model_case(settings, model) if model else None
    if case is None and not (settings.models.is_dir() and selection.case_files(settings)):
        case = settings.models / "example.py", (_HERE / "example.py.txt").read_text()
    try:
        done = set_up(settings.root)
        if case:
            done.append(_create(*case))
        if workflow:
            path = settings.root / ".github" / "workflows" / "xla-golden.yml"
            done.append(_create(path, (_HERE / "workflow.yml").read_text()))
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return done


def set_up(root: Path) -> list[Done]:
    """Adds the settings table and git's attributes, where they are missing."""
    return [_settings(root / "pyproject.toml"), _attributes(root)]


def _settings(path: Path) -> Done:
    existing = path.read_bytes().decode("utf-8-sig", "replace") if path.exists() else ""
    target = f"cpu-{os.uname().machine}"
    table = _TABLE.format(target=target)
    try:
        if "xla-golden" in tomllib.loads(existing).get("tool", {}):
            return "left alone", path
        tomllib.loads(f"{existing}\n{table}")
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} cannot be extended: {error}. Mend it, and try again.") from error
    return _append(path, "\n" * bool(existing) + table)


def _attributes(root: Path) -> Done:
    path = root / ".gitattributes"
    existing = path.read_bytes().decode(errors="replace") if path.exists() else ""
    missing = [line for line in _ATTRIBUTES if line.split()[-1] not in existing.split()]
    return (
        _append(path, "".join(f"{line}\n" for line in missing)) if missing else ("left alone", path)
    )


def _append(path: Path, text: str) -> Done:
    if not path.exists():
        return _create(path, text)
    existing = path.read_bytes()
    if existing and not existing.endswith(b"\n"):
        text = f"\n{text}"
    with path.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in existing else "\n") as file:
        file.write(text)
    return "extended", path


def _create(path: Path, text: str) -> Done:
    if path.exists():
        return "left alone", path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return "created", path


def _model_case(settings: Settings, model: ModelRequest) -> tuple[Path, str]:
    if not model.path.exists():
        raise UsageError(f"There is no model at {model.path}. Check the path.")
    if _holds_hlo(model.path):
        raise UsageError(
            f"{model.path} holds a compiler's modules, not a model. Run: "
            + shlex.join(["xla-golden", "import", os.path.relpath(model.path)])
        )
    with Runner(settings) as runner:
        outcome = runner.pool().run(functools.partial(inspection.inspect, settings, model))
    if outcome.death:
        raise UsageError(f"{model.path}: {outcome.death.message}. Check that Keras loads it.")
    place = model.path.absolute()
    name = _identifier(
        model.name or (place.parent if place.name == "saved_model.pb" else place).stem
    )
    path = settings.models / f"{name}.py"
    arguments = "".join(
        f"        {each},\n" for each in _arguments(settings, model, outcome.events[0])
    )
    imports = "".join(
        f"import {module}{'' if alias == module else f' as {alias}'}\n"
        for module, alias in sorted(model.aliases.items())
    )
    text = _CASE.format(imports=imports, arguments=arguments)
    if path.exists() and path.read_bytes() != text.encode():
        raise UsageError(f"{path} exists, and is left alone. Choose another name with --name.")
    return path, text


def _holds_hlo(path: Path) -> bool:
    """Judges by names and first bytes, since it only chooses the advice."""
    if path.is_dir():
        is_model = any(path.glob("saved_model.pb*")) or (path / "config.json").exists()
        return not is_model and any(map(_holds_hlo, files_under(path)))
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(_HLO_NAME.search(path.name) or _HLO_START.search(file.read(4096)))
    return False


def _arguments(settings: Settings, model: ModelRequest, facts: ModelFacts) -> Iterator[str]:
    def relative(path: Path) -> str:
        way = os.path.relpath(path.parent.resolve() / path.name, settings.models.resolve())
        return json.dumps(way, ensure_ascii=False)

    yield relative(model.path.absolute())
    yield relative(model.inputs.absolute()) if model.inputs else facts.inputs
    files = [model.path] if model.path.is_file() else model.path.rglob("*")
    large = sum(file.stat().st_size for file in files) > _LARGE_BYTES
    if (weights := model.weights or ("file" if large else "stored")) != "stored":
        yield f'weights="{weights}"'
    if facts.custom_objects:
        pairs = (f'"{name}": {code}' for name, code in facts.custom_objects.items())
        yield f"custom_objects={{{', '.join(pairs)}}}"
    if model.signature:
        yield f"signature={json.dumps(model.signature)}"
    if model.unsafe:
        yield "safe_mode=False"


def _identifier(name: str) -> str:
    """A file's name that pytest and Python leave alone, and that is not a helper's."""
    cleaned = re.sub(r"\W+", "_", name).strip("_") or "model"
    return f"{cleaned}_model" if cleaned == "conftest" else cleaned
