"""`init`: sets a project up, and writes the case for a model file. It never overwrites."""

import contextlib
import enum
import functools
import glob
import importlib.util
import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from xla_golden.backends import registry
from xla_golden.cases import selection
from xla_golden.cases.paths import SNAPSHOT_SUFFIX, files_under
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._environments import NUMPY_FOR_TENSORFLOW
from xla_golden.engine import ignored
from xla_golden.engine.runner import Runner
from xla_golden.errors import CaseError, UsageError
from xla_golden.numerics.recipe import Recipe
from xla_golden.store import git
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, LOWERED
from xla_golden.workers.protocol import enter_stage

Done = tuple[Literal["created", "extended", "left alone"], Path]

_HERE = Path(__file__).parent
#: Above this, a model's weights stay in its file.
_LARGE_BYTES = 5_000_000
_TABLE = "[tool.xla-golden]  # this table also makes pytest run the cases"
_ANY_CASE = "file/case"
#: For each kind of file in a case's folder: an example, and its pattern.
_STORED = {
    GOLDEN: GOLDEN,
    LOWERED: "*.hlo",
    FAILED_RECORD: FAILED_RECORD,
    f"eager{KNOWN_SUFFIX}": f"*{KNOWN_SUFFIX}",
}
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
#: By architecture, GitHub's runner that can check what was recorded on it.
_RUNNERS = {"aarch64": "ubuntu-24.04-arm", "arm64": "macos-15"}
_DEFAULT_RUNNER = "ubuntu-24.04"


class Weights(enum.StrEnum):
    stored = enum.auto()
    generated = enum.auto()
    file = enum.auto()


@dataclass(frozen=True)
class ModelRequest:
    path: Path
    #: The case's name; by default, from the file's.
    name: str | None
    shapes: Mapping[str, Sequence[int]]
    inputs: Path | None
    signature: str | None
    #: Modules that define custom layers.
    imports: tuple[str, ...]
    unsafe: bool

    @property
    def aliases(self) -> dict[str, str]:
        """What the case file calls each module, since it has a `model` and an `xg` of its own."""
        return {
            name: f"{name.replace('.', '_')}_module"
            if name.partition(".")[0] in ("model", "xg")
            else name
            for name in self.imports
        }


@dataclass(frozen=True)
class ModelFacts:
    #: Python for the list of its inputs; empty if they come from a file.
    inputs: str
    #: Python for each custom object, by name.
    custom_objects: Mapping[str, str]


def command(
    model: Annotated[
        Path | None, typer.Argument(help="A .keras file, a Keras .h5 file or a SavedModel.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The case file's name.")] = None,
    shape: Annotated[
        list[str] | None, typer.Option(help="An input's sizes, as NAME=2,64,64,3. Repeatable.")
    ] = None,
    inputs: Annotated[Path | None, typer.Option(help="Read inputs from a .npy or .npz.")] = None,
    signature: Annotated[str | None, typer.Option(help="Which of a SavedModel's.")] = None,
    imports: Annotated[
        list[str] | None, typer.Option("--import", help="A module that defines custom layers.")
    ] = None,
    unsafe: Annotated[bool, typer.Option("--unsafe", help="Turn Keras' safe mode off.")] = False,
    weights: Annotated[
        Weights | None, typer.Option(help="Where they are kept. By default, file above 5 MB.")
    ] = None,
    workflow: Annotated[bool, typer.Option("--workflow", help="Add a GitHub workflow.")] = False,
) -> None:
    """Set a project up, with an example case or the case for MODEL. Overwrites nothing."""
    if model is None and (name or shape or inputs or signature or imports or unsafe or weights):
        raise UsageError("Those options describe a model. Name its file: xla-golden init MODEL")
    settings, case = options.settings_with(), None
    if model:  # first, so that one that cannot be loaded changes nothing
        shapes, data = dict(map(_sizes, shape or ())), inputs and inputs.absolute()
        modules = tuple(imports or ())
        request = ModelRequest(model.absolute(), name, shapes, data, signature, modules, unsafe)
        with output.progress_bar() as progress:
            progress("Looking into the model", 0, 0)
            case = _model_case(settings, request, weights)
    elif not (settings.models.is_dir() and selection.case_files(settings)):
        example = "jax_example.py.txt" if _has_only_jax() else "example.py.txt"
        case = settings.models / "example.py", (_HERE / example).read_text()
    files = filter(None, (case, _workflow(settings.root) if workflow else None))
    done = [*set_up(settings), *(_create(*each) for each in files)]
    for what, path in done:
        output.show(f"{what:10} {os.path.relpath(path)}")
    # The rules that `set_up` cannot override, such as one for a whole folder.
    for each in ignored.findings(settings.goldens / _ANY_CASE, _STORED):
        output.show(f"{'warning':10} {each.message}. {each.remedy}")
    lacks_reference = _has_only_jax() and not registry.reference_folder().is_dir()
    output.show(f"Next, run: {'xla-golden setup && ' * lacks_reference}xla-golden record")


def _has_only_jax() -> bool:
    return not importlib.util.find_spec("tensorflow") and bool(importlib.util.find_spec("jax"))


def _sizes(given: str) -> tuple[str, list[int]]:
    name, _, sizes = given.rpartition("=")
    parts = sizes.strip("()[] ").replace("x", ",").split(",")
    if not all(part.strip().isdecimal() for part in parts):
        raise UsageError(f"--shape {given} is not NAME=SIZES, such as image=2,64,64,3.")
    return name, list(map(int, parts))


def set_up(settings: Settings) -> list[Done]:
    """Adds the settings table and git's attributes, and keeps git from ignoring goldens."""
    root = settings.root
    return [
        _settings(root / "pyproject.toml"),
        _attributes(root / ".gitattributes"),
        *_not_ignored(settings),
    ]


def _not_ignored(settings: Settings) -> Iterator[Done]:
    """Many projects ignore `*.h5`, to keep models out of git."""
    path, folder = settings.root / ".gitignore", settings.goldens / _ANY_CASE
    existing = _text_of(path).splitlines()
    # Only among the goldens, since a project may well ignore the `*.hlo` of its dumps.
    goldens = glob.escape(os.path.relpath(settings.goldens, settings.root))
    places = os.path.normpath(f"/{goldens}/**"), f"**/*{SNAPSHOT_SUFFIX}"
    lines = [f"!{at}/{_STORED[name]}" for name in git.ignored(folder, _STORED) for at in places]
    missing = [line for line in dict.fromkeys(lines) if line not in existing]
    if missing and not ignored.as_a_whole(folder):
        yield _append(path, ["# xla-golden's files", *missing])


def _settings(path: Path) -> Done:
    existing = _text_of(path)
    try:
        if "xla-golden" in tomllib.loads(existing).get("tool", {}):
            return "left alone", path
        tomllib.loads(f"{existing}\n{_TABLE}")
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} cannot be extended: {error}. Mend it, and try again.") from error
    return _append(path, ["", _TABLE] if existing else [_TABLE])


def _attributes(path: Path) -> Done:
    missing = [line for line in _ATTRIBUTES if line.split()[-1] not in _text_of(path).split()]
    return _append(path, missing) if missing else ("left alone", path)


def _text_of(path: Path) -> str:
    with output.writing(path):
        return path.read_text("utf-8-sig", "replace") if path.exists() else ""


def _append(path: Path, lines: Sequence[str]) -> Done:
    """Keeps the file's bytes as they are, and follows its kind of line end."""
    text = "".join(f"{line}\n" for line in lines)
    if not path.exists():
        return _create(path, text)
    with output.writing(path):
        existing = path.read_bytes()
        line_end = "\r\n" if b"\r\n" in existing else "\n"
        with path.open("a", encoding="utf-8", newline=line_end) as file:
            file.write(text if existing[-1:] in b"\n" else f"\n{text}")
    return "extended", path


def _create(path: Path, text: str) -> Done:
    if path.exists():
        return "left alone", path
    with output.writing(path), path.open("x", encoding="utf-8") as file:
        file.write(text)
    return "created", path


def _model_case(
    settings: Settings, model: ModelRequest, weights: Weights | None
) -> tuple[Path, str]:
    if not model.path.exists():
        raise UsageError(f"There is no model at {model.path}. Check the path.")
    if _holds_hlo(model.path):
        raise UsageError(
            f"{model.path} holds a compiler's modules, not a model. Run: "
            + shlex.join(["xla-golden", "import", os.path.relpath(model.path)])
        )
    with Runner(settings) as runner:
        outcome = runner.pool().run(functools.partial(inspect, settings, model))
    if outcome.death:
        raise UsageError(f"{model.path}: {outcome.death.message}. Check that Keras loads it.")
    folder_or_file = model.path.parent if model.path.name == "saved_model.pb" else model.path
    path = settings.models / f"{_identifier(model.name or folder_or_file.stem)}.py"
    given = _arguments(settings, model, outcome.events[0], weights)
    arguments = "".join(f"        {each},\n" for each in given)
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


def _arguments(
    settings: Settings, model: ModelRequest, facts: ModelFacts, weights: Weights | None
) -> Iterator[str]:
    def relative(path: Path) -> str:
        way = os.path.relpath(path.parent.resolve() / path.name, settings.models.resolve())
        return json.dumps(way, ensure_ascii=False)

    yield relative(model.path)
    yield relative(model.inputs) if model.inputs else facts.inputs
    files = [model.path] if model.path.is_file() else model.path.rglob("*")
    large = sum(file.stat().st_size for file in files) > _LARGE_BYTES
    if (weights := weights or (Weights.file if large else Weights.stored)) is not Weights.stored:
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


def _workflow(root: Path) -> tuple[Path, str]:
    """Returns the file's path and text. GitHub reads workflows only at a repository's top."""
    real = root.resolve()
    top = git.top_of(real) or real
    folder = real.relative_to(top).as_posix()
    name = "xla-golden" + ("" if real == top else "-" + re.sub(r"[^A-Za-z0-9_]+", "-", folder))
    above = (
        each / "requirements.txt" for each in (real, *real.parents) if each.is_relative_to(top)
    )
    requirements = next(filter(Path.is_file, above), real / "requirements.txt")
    framework = "jax" if _has_only_jax() else "tensorflow"
    values = {
        "NAME": name,
        "PYTHON": f"3.{sys.version_info.minor}",  # on which the versions in use are known to run
        "FRAMEWORK": framework,
        "PACKAGES": "jax" if framework == "jax" else f"tensorflow '{NUMPY_FOR_TENSORFLOW}'",
        "RUNNER": _RUNNERS.get(os.uname().machine, _DEFAULT_RUNNER),
        "FOLDER": json.dumps(folder, ensure_ascii=False),
        "REQUIREMENTS": os.path.relpath(requirements, real),
    }
    template = (_HERE / "workflow.yml").read_text()
    text = re.sub(r"__([A-Z]+)__", lambda found: values[found[1]], template)
    return top / ".github" / "workflows" / f"{name}.yml", text


def inspect(settings: Settings, request: ModelRequest) -> Iterator[ModelFacts]:
    """A job, which alone may import TensorFlow."""
    from xla_golden.frontends.model_files import loaders, signatures
    from xla_golden.frontends.tensorflow.trace import require_supported_keras

    require_supported_keras()
    enter_stage("loading the model")
    sys.path[:0] = map(str, settings.import_paths)
    owned = _defined_in(request.imports)
    try:
        classes = {name: value for name, (_, value) in owned.items()}
        model = loaders.load_model(
            request.path,
            custom_objects=classes,
            safe_mode=not request.unsafe,
            signature=request.signature,
        )
        specs = loaders.specs_of(model)
        if request.inputs:
            signatures.inputs_from_file(specs, request.inputs)
            code = ""
        else:
            code = _code(signatures.generated_inputs(model, specs, request.shapes))
    except CaseError as error:
        raise UsageError(f"{request.path}: {error}") from error
    aliases = request.aliases
    yield ModelFacts(code, {name: f"{aliases[home]}.{name}" for name, (home, _) in owned.items()})


def _defined_in(modules: tuple[str, ...]) -> dict[str, tuple[str, Any]]:
    """The classes and functions that the modules themselves define, with their module."""
    found: dict[str, tuple[str, Any]] = {}
    for name in modules:
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import {name} fails: {type(error).__name__}: {error}") from error
        found |= {
            k: (name, v)
            for k, v in vars(module).items()
            if callable(v) and getattr(v, "__module__", None) == name and k[0] != "_"
        }
    return found


def _code(value: Any) -> str:
    """A nest of recipes as Python."""
    if isinstance(value, Recipe):
        dtype = f', "{value.dtype}"'
        if value.distribution == "integers":
            low, high = value.parameters
            return f"xg.integers({value.shape}, {low}, {high}{dtype * (value.dtype != 'int32')})"
        return f"xg.normal({value.shape}{dtype * (value.dtype != 'float32')})"
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(key)}: {_code(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    items = ", ".join(map(_code, value))
    return f"({items},)" if isinstance(value, tuple) else f"[{items}]"
