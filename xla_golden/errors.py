"""The errors that the package raises on purpose. Each message names a cause and a remedy."""

import difflib
import sys
from collections.abc import Iterable

NEEDS_WSL = (
    "xla-golden does not run on Windows itself, since it forks its workers. Use WSL: run "
    "`wsl --install`, and install xla-golden there."
)


class XlaGoldenError(Exception):
    """The base of every error below."""


class UsageError(XlaGoldenError):
    """A command cannot do its work at all: exit status 2."""


class CaseError(XlaGoldenError):
    """One case cannot go on. `kind` is the finding that it becomes."""

    kind = "bad-case"
    #: The user's "file:line" behind it, if that is known.
    line = ""


class CompileError(CaseError):
    """TensorFlow or XLA refuses the program."""

    kind = "compile-error"


class NoReferenceError(CaseError):
    """The interpreter cannot evaluate the program."""

    kind = "no-reference"


class WorkLimitError(NoReferenceError):
    """A loop went on for far longer than in the unchanged program."""


class MissingGoldenError(CaseError):
    """The case has no golden."""

    kind = "missing-golden"


class StaleGoldenError(CaseError):
    """The case's inputs or weights are no longer the recorded ones."""

    kind = "stale-golden"


class BadGoldenError(CaseError):
    """A stored file is unreadable or damaged."""

    kind = "bad-golden"


class NewerFormatError(BadGoldenError):
    """A stored file is from a newer xla-golden, so it is neither read nor replaced."""


class UnsupportedError(XlaGoldenError):
    """A platform's route cannot take this program, so the case is skipped there."""


def refuse_windows() -> None:
    """Call it at each entry point, before an import that would fail there."""
    if sys.platform == "win32":
        raise UsageError(NEEDS_WSL)


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices` to a misspelled name, or lists them."""
    names = sorted(set(choices))
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none."
    return f"The choices are: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
