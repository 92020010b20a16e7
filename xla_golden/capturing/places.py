"""Which test is running, as the start of a case's id."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

#: Holds the current place, so that a test's child processes have it too.
VARIABLE = "XLA_GOLDEN_PLACE"
#: Called whenever the place changes.
on_change: list[Callable[[], None]] = []
#: How the tokens of well-known services start.
TOKEN = r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[bp]-|AKIA|eyJ)[\w-]{16}"
_LONGEST = 100
_current = os.environ.get(VARIABLE, "")


def current() -> str:
    """Returns such a text as `tests/test_net/test_step/`; empty outside a test."""
    return _current


@contextlib.contextmanager
def entered(place: str) -> Iterator[None]:
    outer = current()
    _set(place)
    try:
        yield
    finally:
        _set(outer)


def _set(place: str) -> None:
    global _current
    _current = os.environ[VARIABLE] = place
    for each in on_change:
        each()


def folder_name(name: str) -> str:
    """Returns a distinct name that any file system takes, with no path or token in it."""
    plain = re.sub(r"\[(.*)\]$", r"-\1", name, flags=re.DOTALL)
    plain = re.sub(f"{TOKEN}.*", "/", plain)
    if re.fullmatch(r"\w[\w.+-]*", plain, re.ASCII) and len(plain) <= _LONGEST:
        return plain
    start = re.sub(r"[^\w.+-]+", "_", re.sub(r"[^-]*/.*", "", plain), flags=re.ASCII)
    return f"{start[:_LONGEST].strip('._-')}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"


def watch() -> None:
    """Follows unittest's tests, where pytest does not run them."""
    from unittest import TestCase

    run = TestCase.run

    def run_in_its_place(test: TestCase, *arguments: Any, **named: Any) -> Any:
        own = [type(test).__module__, type(test).__name__, test.id().split(".")[-1]]
        with entered(current() or "".join(f"{folder_name(each)}/" for each in own)):
            return run(test, *arguments, **named)

    TestCase.run = run_in_its_place  # type: ignore[method-assign,assignment]
