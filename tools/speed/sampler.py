"""Runs a job in a worker, and finds how much of its time and memory is xla-golden's own."""

import resource
import signal
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from xla_golden.workers import memory
from xla_golden.workers.protocol import Job

_THEIRS = ("/tensorflow/", "/keras/", "/ordinary.py")


@dataclass(frozen=True)
class Profile:
    #: By the innermost function of ours; under "", TensorFlow, Keras and XLA.
    seconds: Counter[str]
    #: Above what the worker held when it was forked, and in all.
    growth: int
    peak: int


def sampled(job: Job[Any]) -> Iterator[Any]:
    seconds, last, start = Counter[str](), time.perf_counter(), memory.restart_peak()

    def sample(_: int, frame: FrameType | None) -> None:
        # A handler waits for a call into C to end, so all the time since the last one is its.
        nonlocal last
        now = time.perf_counter()
        seconds[_owner(frame)] += now - last  # type: ignore[assignment]
        last = now

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    yield from job()
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    yield Profile(seconds, memory.peak_bytes() - start, peak)


def _owner(innermost: FrameType | None) -> str:
    for frame, _ in traceback.walk_stack(innermost):
        file = frame.f_code.co_filename
        if "/xla_golden/" in file:
            return f"{file.rpartition('/xla_golden/')[2]}:{frame.f_code.co_name}"
        if any(part in file for part in _THEIRS):
            break
    return ""
