"""Workers that take one job after another, for programs so small that a start would cost most."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from xla_golden.workers import memory
from xla_golden.workers.client import Pool
from xla_golden.workers.protocol import Job, T
from xla_golden.workers.worker import Outcome, Worker

#: A worker that has grown beyond this takes no further job.
_LARGEST_BYTES = 1.5e9


class Batches:
    """Safe to use from several threads. A death ends only the job that was running."""

    def __init__(self) -> None:
        self._idle: dict[object, list[tuple[Worker[Any], contextlib.ExitStack]]] = defaultdict(list)
        self._lock = threading.Lock()

    def run(self, pool: Pool, job: Job[T], environment: Mapping[str, str]) -> Outcome[T]:
        with self._lock:
            idle = self._idle[id(pool), *environment.items()]
            waiting = idle.pop() if idle else None
        with waiting[1] if waiting else contextlib.ExitStack() as stack:
            worker = waiting[0] if waiting else stack.enter_context(pool.started(job, environment))
            outcome = worker.take(job) if waiting else worker.advance()
            if not outcome.death and memory.resident_bytes(worker.pid) < _LARGEST_BYTES:
                idle.append((worker, stack.pop_all()))
        return outcome

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop()[1].close()
