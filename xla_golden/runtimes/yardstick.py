"""A workload that never changes, so that its time tells how fast the machine is just now."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_ELEMENTS, _PASSES = 1 << 16, 40


def workload(threads: int) -> Callable[[], object]:
    """About a millisecond of vector arithmetic on each thread. NumPy releases the GIL for it."""
    pool = ThreadPoolExecutor(threads)
    blocks = np.ones((threads, 2, _ELEMENTS), np.float32)

    def work(thread: int) -> None:
        given, result = blocks[thread]
        for _ in range(_PASSES):
            np.tanh(given, result)

    return lambda: list(pool.map(work, range(threads)))
