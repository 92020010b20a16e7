"""`from_hlo`: a test file, a reproducer or a compiler's dump as a regression test."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xla_golden.cases.paths import beside_caller
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files import HloFile

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]++|\\.)*+")|//[^\n]*|/\*(?s:.*?)\*/')
_ELIDED = re.compile(r"\{\s*\.\.\.\s*\}|\b__elided__\b")
_SEPARATOR = re.compile(r"^[ \t]*// -{5}[ \t]*$", re.MULTILINE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")


def from_hlo(
    path: str | os.PathLike[str],
    inputs: Sequence[Any] = (),
    *,
    module: int | None = None,
    optimized: bool | None = None,
    sharded: bool = True,
) -> Program:
    """A program from HLO or StableHLO, as text or in binary, or from a `jax.export` artifact.

    `inputs` has an array or a generated input for each parameter, and a list for a tuple. Those
    that are None or left out are generated to suit the module. `module` picks, from 0, one of
    several that `// -----` lines divide. `optimized` says whether to compile without XLA's passes;
    by default that is done for a module that has a schedule. `sharded=False` makes a module
    for several devices one for a single device. A relative path is looked for beside the calling
    file, and then in the current folder.
    """
    file = beside_caller(path)
    modules = modules_in(file)
    if module is None and len(modules) > 1:
        raise CaseError(
            f"{file.name} has {len(modules)} modules. Pick one with module=0 to "
            f"{len(modules) - 1}, or make a case of each with `xla-golden import`."
        )
    if module not in (None, *range(len(modules))):
        raise CaseError(f"module= must be from 0 to {len(modules) - 1} for {file.name}.")
    content = modules[module or 0]
    if isinstance(content, str):
        _refuse_text_that_cannot_run(file.name, code_of(content))
    return Program(HloFile(file.name, content, optimized, sharded), inputs)


def modules_in(file: Path) -> Sequence[str | bytes]:
    """Returns the text of each module, with its lines where they are in the file.

    A binary file comes whole.
    """
    try:
        content = file.read_bytes()
    except IsADirectoryError:
        raise CaseError(f"{file} is a folder. Make its cases with `xla-golden import`.") from None
    except OSError as error:
        raise CaseError(f"{file} cannot be read: {error.strerror}. Check the path.") from None
    # Only comments and metadata can hold anything but ASCII, so nothing that runs is replaced.
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    if _CONTROL_CHARACTER.search(text):
        return [content]
    modules, lines_above = [], 0
    for part in _SEPARATOR.split(text):
        if code_of(part).strip():
            modules.append("\n" * lines_above + part)
        lines_above += part.count("\n")
    if not modules:
        raise CaseError(f"{file.name} has no module: it is empty, or has only comments.")
    return modules


def code_of(text: str) -> str:
    """Returns the text without comments, and with every string empty."""
    return _STRING_OR_COMMENT.sub(lambda match: '""' if match[1] else " ", text)


def _refuse_text_that_cannot_run(name: str, code: str) -> None:
    if 'parameter("' in code:
        raise CaseError(
            f"{name} is in review form, which cannot be run. Use a dump of XLA's, or a "
            "reproducer from `xla-golden explain`."
        )
    if _ELIDED.search(code):
        raise CaseError(
            f"{name} has elided constants, which XLA would read as garbage. Dump it with "
            "--xla_dump_large_constants=true, or use the .hlo.pb of --xla_dump_hlo_as_proto."
        )
