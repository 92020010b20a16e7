"""Tells whether a program that has no golden is the one whose record failed.

Such a program may never reach HLO. So `no-reference.json` holds a digest of the case's source, and
one of the traced program under the toolchain that traced it.
"""

import ast
import hashlib
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from xla_golden.cases.case import Case
from xla_golden.frontends.base import Traced
from xla_golden.workers.reads import INSTALLED

_SOURCE = "source"
_OURS = str(Path(__file__).parents[1])
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def agree(fresh: Mapping[str, str], recorded: Mapping[str, str]) -> bool:
    return all(fresh[key] == recorded[key] for key in fresh.keys() & recorded.keys())


def to_store(fresh: Mapping[str, str], recorded: Mapping[str, str]) -> Mapping[str, str]:
    """Keeps the recorded ones if they say the same, so that another machine changes no file."""
    return recorded if _SOURCE in recorded and agree(fresh, recorded) else fresh


def of_traced(program: Traced) -> dict[str, str]:
    toolchain = ", ".join(filter(None, (*program.versions.values(), os.uname().machine)))
    return {f"traced by {toolchain}": _digest(program.fingerprint())}


def of_case(root: Path, file: Path, case: Case) -> dict[str, str]:
    """A worker has imported only this case's file, so every module of the project may count."""
    name = getattr(case.builder, "__name__", "")
    return _of_function(file, name, _own_files(root, sys.modules.values()), case.decorated_above)


def of_test(root: Path, test: Any) -> dict[str, str]:
    """pytest has imported other tests too, so only the modules that this one's file names count."""
    home = sys.modules[test.__module__]
    named = _own_files(root, map(inspect.getmodule, vars(home).values()))
    return _of_function(Path(inspect.getfile(home)), test.__name__, named, False)


def _of_function(file: Path, called: str, others: set[Path], is_wrapped: bool) -> dict[str, str]:
    """Digests a function, and whatever it names in its own file and the others, and so on.

    Comments, docstrings, layout, declarations and the file's other cases do not count.
    """
    own = ast.parse(file.read_bytes()).body
    statements = list(own)
    for path in others - {file.resolve()}:
        statements += ast.parse(path.read_bytes()).body
    by_name = defaultdict(list)
    for statement in statements:
        for name in _defined_by(statement):
            by_name[name].append(statement)
    builders = [each for each in own if isinstance(each, ast.FunctionDef) and each.name == called]
    for function in builders:
        above = function.decorator_list[:-1] if is_wrapped else []
        given = (node for each in function.decorator_list for node in ast.walk(each))
        params = [e.value for e in given if isinstance(e, ast.keyword) and e.arg == "params"]
        function.decorator_list = [*above, *params]
    waiting, reached = list(builders or own), set[ast.stmt]()
    while waiting:
        if (statement := waiting.pop()) not in reached:
            reached.add(statement)
            waiting += [each for name in _named_in(statement) for each in by_name[name]]
    code = (_outline(each) for each in reached if not isinstance(each, ast.Import | ast.ImportFrom))
    return {_SOURCE: _digest(repr(sorted(map(repr, code))).encode())}


def _own_files(root: Path, modules: Iterable[object]) -> set[Path]:
    files = (vars(each).get("__file__") for each in list(modules) if each)
    own = (
        f for f in files if str(f).endswith(".py") and not str(f).startswith((*INSTALLED, _OURS))
    )
    return {
        path for path in (Path(str(f)).resolve() for f in own) if root.resolve() in path.parents
    }


def _defined_by(statement: ast.stmt) -> set[str]:
    """Returns the names that a top-level statement binds, or whose objects it may change."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {each.asname for each in statement.names if each.asname}
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement]
    nodes = [node for target in targets for node in ast.walk(target)]
    return {node.id for node in nodes if isinstance(node, ast.Name)} | {
        node.name for node in nodes if isinstance(node, _DEFINITIONS)
    }


def _named_in(statement: ast.stmt) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name", ast.arg: "arg"}
    return {
        getattr(node, fields[type(node)]) for node in ast.walk(statement) if type(node) in fields
    }


def _outline(node: object) -> object:
    """Does as `ast.dump`, but leaves out docstrings and what varies with Python's version."""
    if isinstance(node, list):
        constants = [
            e for e in node if isinstance(e, ast.Expr) and isinstance(e.value, ast.Constant)
        ]
        return [_outline(each) for each in node if each not in constants]
    if not isinstance(node, ast.AST):
        return node
    given = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return type(node).__name__, [(name, _outline(value)) for name, value in given]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
