"""A workload that never changes, so that its time tells how fast the machine is just now."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from xla_golden.workers import resources

_ELEMENTS, _PASSES = 1 << 16, 40


def workload(threads: int) -> Callable[[], object]:
    """About a millisecond of vector arithmetic on each thread. NumPy releases the GIL for it."""
    blocks = np.ones((threads, 2, _ELEMENTS), np.float32)

    def work(thread: int) -> None:
        given, result = blocks[thread]
        for _ in range(_PASSES):
            np.tanh(given, result)

    if threads == 1:
        return lambda: work(0)
    # Left to itself, the scheduler sometimes keeps two on one core, for a process's whole life.
    pools = [
        ThreadPoolExecutor(1, initializer=resources.pin_to, initargs=([core],))
        for core in resources.allowed_cores()[:threads]
    ]
    return lambda: [done.result() for done in [p.submit(work, i) for i, p in enumerate(pools)]]
