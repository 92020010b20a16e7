import functools
import operator
import os

from xla_golden.workers.batches import Batches
from xla_golden.workers.client import Pool


def test_jobs_share_a_worker_and_a_death_costs_only_its_own():
    def job(function):
        return functools.partial(map, operator.call, [function])

    batches = Batches()
    with Pool([], {}, 30) as pool:
        steps = os.getpid, os.getpid, os.abort, os.getpid
        first, second, crashed, last = (batches.run(pool, job(each), {}) for each in steps)
        other = batches.run(pool, job(os.getpid), {"XLA_FLAGS": "other"})
        batches.close()
    assert first.events == second.events and "SIGABRT" in crashed.death.message
    assert not last.death and len({first.events, last.events, other.events}) == 3
