"""What each thread's worker is doing now, for progress reports."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Activity:
    #: Such as a case and its platform.
    subject: str
    stage: str = "starting"
    started: float = field(default_factory=time.monotonic)


_by_thread: dict[int, Activity] = {}


@contextlib.contextmanager
def working_on(subject: str) -> Iterator[None]:
    """Names what this thread's jobs are about."""
    _by_thread[threading.get_ident()] = Activity(subject)
    try:
        yield
    finally:
        _by_thread.pop(threading.get_ident(), None)


def note_stage(stage: str) -> None:
    if activity := _by_thread.get(threading.get_ident()):
        activity.stage = stage


def current() -> list[Activity]:
    return list(_by_thread.values())
