"""Imports case files, and lists or builds their cases."""

import ast
import importlib.machinery
import importlib.util
import re
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from xla_golden.cases.case import CASES, Case, Listing
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.errors import CaseError
from xla_golden.workers.protocol import Stage

#: Case files are imported inside this package, so that none can shadow a real module.
_PACKAGE = "xla_golden_models"
_OURS = str(Path(__file__).parents[1])


def list_cases(settings: Settings, files: Sequence[str]) -> Iterator[Stage | list[Listing]]:
    """One list for each file, in order."""
    for file in files:
        yield Stage(f"importing {file}")
        try:
            cases = _cases(settings, file)
        except (Exception, SystemExit) as error:
            cause = f"{file} cannot be imported: {describe(error, settings.root)}"
            yield [Listing(id_prefix(file), Declarations(), file, cause, user_traceback(error))]
        else:
            yield [Listing(name, case.declarations, file) for name, case in cases.items()]


def id_prefix(file: str) -> str:
    return file.removesuffix(".py")


def build(settings: Settings, listing: Listing) -> Program:
    from xla_golden.frontends.tensorflow.trace import seed_globals

    assert listing.file is not None
    seed_globals(listing.file)  # for models that are built while the file is imported
    case = _cases(settings, listing.file)[listing.id]
    seed_globals(listing.id)
    program = case.build()
    if not isinstance(program, Program):
        raise CaseError(
            f"the builder returned {type(program).__name__}; return xg.Program(fn, inputs)"
        )
    return program


def describe(error: BaseException, root: Path) -> str:
    """The exception's first words, and the last line of the user's code that it passed."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(root) and not _is_library(frame.filename)
    ]
    place = (
        f" ({Path(frames[-1].filename).relative_to(root)}:{frames[-1].lineno})" if frames else ""
    )
    return f"{type(error).__name__}: {str(error).strip()[:1500]}{place}"


def user_traceback(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def _is_library(filename: str) -> bool:
    return "site-packages" in filename or filename.startswith(_OURS)


def _cases(settings: Settings, file: str) -> dict[str, Case]:
    module = _imported(settings, file)
    builders = {id(v): v for v in vars(module).values() if CASES in getattr(v, "__dict__", ())}
    cases: dict[str, Case] = {}
    for builder in builders.values():
        if _defined_in_another_case_file(builder, module, settings):
            continue
        for case in getattr(builder, CASES):
            case_id = f"{id_prefix(file)}/{case.name}"
            if case_id in cases:
                raise ValueError(f"two cases have the id '{case_id}'; rename one")
            cases[case_id] = case
    return cases


def _defined_in_another_case_file(
    builder: object, module: types.ModuleType, settings: Settings
) -> bool:
    home = getattr(sys.modules.get(builder.__module__), "__file__", None)
    if home is None or home == module.__file__ or not Path(home).is_relative_to(settings.models):
        return False
    return not any(p.startswith("_") for p in Path(home).relative_to(settings.models).parts)


def _imported(settings: Settings, file: str) -> types.ModuleType:
    path = settings.models / file
    # Bytecode is trusted by size and whole seconds, so a quick edit could run the old program.
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(each) for each in settings.import_paths if str(each) not in sys.path]
    sys.path += [str(each) for each in (path.parent, settings.models) if str(each) not in sys.path]
    if _PACKAGE not in sys.modules:
        package = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
        package.submodule_search_locations = [str(settings.models)]
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(package)
    parts = [part.replace(".", "_") for part in PurePosixPath(id_prefix(file)).parts]
    spec = importlib.util.spec_from_file_location(".".join([_PACKAGE, *parts]), path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    source = path.read_bytes()
    _refuse_redefined_cases(source, path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _refuse_redefined_cases(source: bytes, path: Path) -> None:
    """Python lets a second `def` replace the first, which would silently drop a case."""
    seen: set[str] = set()
    for node in ast.parse(source, path.name).body:
        if isinstance(node, ast.FunctionDef):
            if node.name in seen:
                raise ValueError(
                    f"the case '{node.name}' is defined again on line {node.lineno}; rename one"
                )
            if any(re.match(r"(\w+\.)?case\b", ast.unparse(each)) for each in node.decorator_list):
                seen.add(node.name)
