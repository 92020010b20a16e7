"""Temporary folders that the next run clears if this one is killed."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "xla-golden-"
#: Marks a folder as ours. Its maker holds a lock on it, which ends with that process.
_IN_USE = ".xla-golden-in-use"


@contextlib.contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """Gives a new folder in `parent`, by default the system's, after clearing abandoned ones."""
    from filelock import FileLock  # slow to import, and many commands have no need of it

    for mark in (parent or Path(tempfile.gettempdir())).glob(f"{_PREFIX}*/{_IN_USE}"):
        with contextlib.suppress(OSError), FileLock(mark, blocking=False):
            shutil.rmtree(mark.parent, ignore_errors=True)
    made = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with FileLock(made / "lock", thread_local=False):
            (made / "lock").rename(made / _IN_USE)  # only now, so that no other run clears it
            yield made
    finally:
        shutil.rmtree(made, ignore_errors=True)
