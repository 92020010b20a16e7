"""Keeps code that the user never wrote from changing anything outside its worker."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

_CHANGES = frozenset("os.link os.mkdir os.remove os.rename os.rmdir os.symlink os.truncate".split())
_REACHES_OUT = frozenset("os.exec os.posix_spawn os.system socket.connect subprocess.Popen".split())
_in_force: list[bool] = []


@contextlib.contextmanager
def read_only() -> Iterator[None]:
    """Inside it, Python writes only to the temporary folder, starts no program and opens no
    connection. Native code is not held back.
    """
    _add_hook()
    _in_force.append(True)
    try:
        yield
    finally:
        _in_force.pop()


@functools.cache
def _add_hook() -> None:
    allowed = f"{tempfile.gettempdir()}/", f"{os.devnull}/"

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if not _in_force:
            return
        if event in _REACHES_OUT:
            raise PermissionError("it starts a program or opens a connection")
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            paths = arguments[: 2 if event in ("os.link", "os.rename", "os.symlink") else 1]
            for path in (os.fsdecode(each) for each in paths if not isinstance(each, int)):
                if not f"{path}/".startswith(allowed):
                    raise PermissionError(f"it writes to {path}")

    sys.addaudithook(refuse)
