"""Imports a case file, and finds its cases."""

import contextlib
import importlib.machinery
import importlib.util
import io
import linecache
import os
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from xla_golden.cases.case import CASES, Case, Listing
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.settings import Settings
from xla_golden.workers.reads import INSTALLED

#: Case files are imported inside this package, so that none can shadow a real module.
_PACKAGE = "xla_golden_models"
_OURS = str(Path(__file__).parents[1])
#: By path, the source that is imported in the place of a file's own.
_edited: dict[str, str] = {}


def listings_in(settings: Settings, file: str) -> list[Listing]:
    """Lists a file's cases. A file that cannot be imported gives one listing with the error."""
    try:
        cases = cases_in(settings, file)
    except BaseException as error:  # in a worker, which Ctrl-C never reaches
        cause = f"{file} cannot be imported: {describe(error, settings.root)}"
        details = "".join(traceback.format_exception(error))
        return [Listing(id_prefix(file), Declarations(), file, cause, details)]
    return [Listing(name, case.declarations, file) for name, case in cases.items()]


def cases_in(settings: Settings, file: str) -> dict[str, Case]:
    """Returns, by id, the cases that the file makes, and those that it imports from a helper."""
    module = _imported(settings, file)
    own = vars(module).get(CASES, [])
    values = {id(value) for value in vars(module).values()}
    imported = [
        case
        for other in list(sys.modules.values())
        for case in getattr(other, "__dict__", {}).get(CASES, ())
        if not _is_case_file(case.made_in, settings)
        and not values.isdisjoint(map(id, (case.builder, *_holders(case, other))))
    ]
    cases: dict[str, Case] = {}
    for case in {id(each): each for each in (*own, *imported)}.values():
        case_id = f"{id_prefix(file)}/{case.name}"
        if case_id in cases:
            raise ValueError(
                f"the case '{case.name}' is defined again; give each function its own name, or "
                "make several cases with params="
            )
        cases[case_id] = _with_outer_decorators(case, module)
    return cases


@contextlib.contextmanager
def edited(root: Path, file: str, source: str) -> Iterator[None]:
    """Inside it, a case that is built sees this source in the place of the project's file."""
    path, getlines = str(root / file), linecache.getlines

    def lines_of(name: str, *others: Any) -> list[str]:
        """TensorFlow's AutoGraph reads a function's source again."""
        return io.StringIO(source).readlines() if name == path else getlines(name, *others)

    _forget_modules(root)
    _edited[path], linecache.getlines = source, lines_of  # type: ignore[assignment]
    try:
        yield
    finally:
        del _edited[path]
        linecache.getlines = getlines
        _forget_modules(root)


def _forget_modules(root: Path) -> None:
    for name, module in list(sys.modules.items()):
        path = str(getattr(module, "__dict__", {}).get("__file__"))
        is_own = path.startswith(f"{root}/") and not path.startswith((*INSTALLED, _OURS))
        if is_own and path.endswith(".py"):
            del sys.modules[name]


def id_prefix(file: str) -> str:
    return file.removesuffix(".py")


def file_of(case_id: str) -> str:
    return f"{case_id.rpartition('/')[0]}.py"


def is_helper(file: Path) -> bool:
    """Whether a Python file, given relative to the models folder, is no case file."""
    return file.name == "conftest.py" or any(part[0] in "_." for part in file.parts)


def describe(error: BaseException, root: Path) -> str:
    """Returns the exception's first words, and the last line of the user's code that it passed."""
    line = users_line(traceback.extract_tb(error.__traceback__), root)
    return f"{type(error).__name__}: {str(error).strip()[:1500]}{f' ({line})' if line else ''}"


def users_line(frames: Iterable[Any], root: Path) -> str:
    """Returns the innermost frame that is in the project as "file:line"; empty if none is."""
    own = [
        frame
        for frame in frames
        if Path(frame.filename).is_relative_to(root)
        and "site-packages" not in frame.filename
        and not frame.filename.startswith(_OURS)
    ]
    return f"{Path(own[-1].filename).relative_to(root)}:{own[-1].lineno}" if own else ""


def _holders(case: Case, module: types.ModuleType) -> list[Any]:
    """Returns what the names on the way to a builder are bound to now, outermost first.

    For `Suite.net` those are the class and its member. A builder that a function made is looked
    for among the module's values, through `functools.wraps`.
    """
    path = getattr(case.builder, "__qualname__", "").split(".")
    home, found = sys.modules.get(case.builder.__module__), []
    if path[-1] == case.builder.__name__ and "<locals>" not in path:
        for name in path:
            found.append(home := getattr(home, name, None))
        return [each for each in found if each is not None] if found[-1] is not None else []
    marked = (value for value in vars(module).values() if isinstance(value, types.FunctionType))
    return [value for value in marked if any(case is each for each in getattr(value, CASES, ()))][
        :1
    ]


def _with_outer_decorators(case: Case, module: types.ModuleType) -> Case:
    """Builds a case through whatever its name is bound to in the end."""
    name, bound = case.builder.__name__, (_holders(case, module) or [None])[-1]
    if bound is case.builder:
        return case
    code = getattr(bound, "__code__", None)
    if code and code.co_qualname == getattr(case.builder, "__qualname__", ""):
        raise ValueError(
            f"the case '{name}' is defined again on line {code.co_firstlineno}; rename one"
        )
    if callable(bound):
        return replace(case, builder=bound)
    if case.decorated_above and "<locals>" in case.builder.__qualname__:
        raise ValueError(f"a decorator above @xg.case would not reach '{name}'; put @xg.case first")
    return case


def _is_case_file(path: Path, settings: Settings) -> bool:
    return path.is_relative_to(settings.models) and not is_helper(path.relative_to(settings.models))


def _ignore_bytecode_of_users() -> None:
    """Python trusts bytecode by size and whole seconds, so a quick edit could run the old code."""
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def from_source_unless_installed(self: Any, name: str) -> Any:
        path = os.fspath(self.get_filename(name))
        if path.startswith((*INSTALLED, _OURS)):
            return get_code(self, name)
        return self.source_to_code(_edited.get(path) or self.get_data(path), path)

    loader.get_code = from_source_unless_installed


def _imported(settings: Settings, file: str) -> types.ModuleType:
    path = settings.models / file
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(each) for each in settings.import_paths if str(each) not in sys.path]
    sys.path += [str(each) for each in (path.parent, settings.models) if str(each) not in sys.path]
    if _PACKAGE not in sys.modules:
        _ignore_bytecode_of_users()
        package = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
        package.submodule_search_locations = [str(settings.models)]
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(package)
    parts = [part.replace(".", "_") for part in PurePosixPath(id_prefix(file)).parts]
    spec = importlib.util.spec_from_file_location(".".join([_PACKAGE, *parts]), path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    source = _edited.get(str(path)) or path.read_bytes()
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module
