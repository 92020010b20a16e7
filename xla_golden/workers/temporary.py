"""Temporary folders that the next run clears if this one is killed."""

import contextlib
import fcntl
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
    _clear_abandoned(parent or Path(tempfile.gettempdir()))
    made = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (made / "lock").open("w") as lock:
            with contextlib.suppress(OSError):  # without locks, the folder is never marked
                fcntl.flock(lock, fcntl.LOCK_EX)
                (made / "lock").rename(made / _IN_USE)
            yield made
    finally:
        shutil.rmtree(made, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    with contextlib.suppress(OSError):
        for each in parent.glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError), (each / _IN_USE).open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(each, ignore_errors=True)
