"""Limits how many workers use a device at once, over all the commands on this machine."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from xla_golden.errors import UsageError
from xla_golden.workers import activity

_POLL_SECONDS = 0.05


class Device:
    """A lock file for each worker that may use it. A thread that holds one can take it again."""

    def __init__(self, name: str, workers: int) -> None:
        from filelock import FileLock  # slow to import, and most runs use only the CPU

        folder = Path(tempfile.gettempdir())
        paths = (folder / f"xla_golden.{name}.{number}.lock" for number in range(workers))
        self._locks = [FileLock(path, mode=0o666) for path in paths]  # other users wait too

    @contextlib.contextmanager
    def held(self, wanted: Callable[[], bool]) -> Iterator[None]:
        """Waits until there is room on the device, unless `wanted` turns false meanwhile."""
        from filelock import Timeout

        with contextlib.ExitStack() as stack:
            for lock in itertools.cycle(self._locks):
                try:
                    stack.enter_context(lock.acquire(blocking=False))
                    break
                except Timeout:
                    activity.note_stage("waiting for the device")
                except OSError as error:
                    raise UsageError(
                        f"The device cannot be locked: {error}. Remove that file, or set TMPDIR."
                    ) from error
                if not wanted():
                    raise UsageError("The run ended while a worker was waiting for the device.")
                time.sleep(_POLL_SECONDS / len(self._locks))
            yield
