"""Turns the Python warnings of a builder or a trace into findings."""

import contextlib
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from xla_golden.cases import importing
from xla_golden.verdict.finding import Advice, Advisory, Fact, Kind
from xla_golden.workers.reads import INSTALLED

#: These are for the author of the line that they point at, and not for that author's users.
_FOR_THE_AUTHOR = DeprecationWarning, PendingDeprecationWarning, FutureWarning
#: AutoGraph makes a traced function's calls for it, so a warning for the user's line points here.
_AUTOGRAPH = "/autograph/impl/api.py"
_OURS = str(Path(__file__).parents[1])
_LONGEST, _MOST, _QUOTED = 1500, 20, 60


@contextlib.contextmanager
def collected(root: Path, findings: list[Fact]) -> Iterator[None]:
    """Adds a finding for each distinct warning. Python's filters apply, also those set inside.

    Left out is what the user cannot mend: a library's use of something deprecated, and whatever a
    library says while it is imported.
    """

    def collect(message: object, category: type[Warning], filename: str, *_: object) -> None:
        frames = traceback.StackSummary.extract(traceback.walk_stack(None), lookup_lines=False)
        in_a_library = _is_installed(filename) and not filename.endswith(_AUTOGRAPH)
        if (in_a_library and issubclass(category, _FOR_THE_AUTHOR)) or _imports_a_library(frames):
            return
        finding = _finding(category, str(message), importing.users_line(reversed(frames), root))
        if len(findings) < _MOST and all(each.message != finding.message for each in findings):
            findings.append(finding)

    with warnings.catch_warnings():
        warnings.showwarning = collect  # type: ignore[assignment]
        yield


def show_deprecations() -> None:
    """Does as test runners do, since Python hides them unless it is told otherwise."""
    if not sys.warnoptions:
        warnings.simplefilter("default", DeprecationWarning)


def _is_installed(filename: str) -> bool:
    return filename.startswith((*INSTALLED, _OURS, "<frozen "))


def _imports_a_library(frames: Sequence[traceback.FrameSummary]) -> bool:
    """Whether the innermost module whose top-level code is running is an installed one."""
    module = next((each for each in frames if each.name == "<module>"), None)
    importer = any(each.filename.startswith("<frozen importlib") for each in frames)
    return importer and module is not None and _is_installed(module.filename)


def _finding(category: type[Warning], text: str, line: str) -> Fact:
    # Enough of its start to match no other warning. Keras' counters vary with what else was built.
    pattern = re.sub(r"_\d+|[^\w ',:`=-]", lambda found: _wildcard(found[0]), text[:_QUOTED])
    remedy = (
        f"Mend its cause{f', at {line}' if line else ''}. To accept it, write in the case's file: "
        f'import warnings; warnings.filterwarnings("ignore", r"{pattern}")'
    )
    message = f"{category.__name__}: {text.strip()[:_LONGEST]}"
    return Advisory(Kind.PYTHON_WARNING, message, Advice.PYTHON_WARNING, remedy=remedy)


def _wildcard(text: str) -> str:
    """Returns a pattern for a counter, or for a character that is unsafe in one or in code."""
    return r"(_\d+)?" if len(text) > 1 else r"\s" if text.isspace() else "."
