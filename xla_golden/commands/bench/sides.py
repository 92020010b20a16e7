"""Times a case under one build, so that `compare` and `bisect` can hold it against another."""

import functools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xla_golden.cases.case import Listing
from xla_golden.commands.bench import fusions, measurements
from xla_golden.commands.bench.fusions import OpTime
from xla_golden.commands.bench.measurements import FEWEST_ROUNDS, Change, Estimate, estimate
from xla_golden.commands.bench.race import Entrant, Race
from xla_golden.commands.bench.runtimes import base
from xla_golden.engine import frameworks
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup
from xla_golden.errors import UsageError
from xla_golden.workers import resources

RUN_TIME, COMPILE_TIME = MEASURES = ("time", "compile-time")
#: As a share.
MAX_SLOWDOWN = 0.15
#: A process can be slow for life, so each gives one sample. With 9, one outlier is left out.
_PROCESSES = 9


class Sample(NamedTuple):
    seconds: float
    #: Of the yardstick beside it, on one thread and on all.
    yardsticks: tuple[float, ...]


@dataclass(frozen=True)
class Times:
    #: By each of `MEASURES` that could be taken.
    samples: dict[str, list[Sample]]
    #: Why one could not.
    reason: str = ""
    ops: Sequence[OpTime] = ()

    def seconds(self, measure: str) -> float | None:
        own = self.samples.get(measure)
        return statistics.median(each.seconds for each in own) if own else None


def measured(
    runner: Runner, case: Listing, setup: Setup, with_ops: bool, say: Callable[[str], None]
) -> Times:
    """Runs `bench`'s race in several fresh processes. Nothing else may run meanwhile."""
    own = (r for r in base.runtimes().values() if r.platform.name == setup.platform.name)
    runtime = next((each for each in own if each.kind == "xla"), None)
    if runtime is None or setup.config.devices > 1:
        raise UsageError("Only programs that run on one device can be timed. Choose another side.")
    threads = len(resources.allowed_cores())
    race = Race(runner, [Entrant(runtime, setup)], threads, FEWEST_ROUNDS, say)
    samples: dict[str, list[Sample]] = {measure: [] for measure in MEASURES}
    for _ in range(_PROCESSES):
        if not (done := race.run(case)).timings or not (timing := done.timings[0]).steady:
            return Times({}, done.error or done.timings[0].reason)
        yardsticks = tuple(map(statistics.median, done.yardsticks))
        samples[RUN_TIME].append(Sample(timing.steady.median, yardsticks))
        samples[COMPILE_TIME] += [Sample(timing.compile, yardsticks)] if timing.compile else []
    ops: Sequence[OpTime] = ()
    if with_ops:
        setup = frameworks.setup_for(runner, setup, frameworks.expected(runner.settings, case))
        job = functools.partial(fusions.profile, setup.platform, runner.settings, case)
        ops = runner.pool(setup.platform).run(job, setup.environment).events
    enough = {measure: each for measure, each in samples.items() if len(each) >= FEWEST_ROUNDS}
    return Times(enough, "" if enough == samples else "it compiles too quickly to be timed", ops)


def change(before: Times, after: Times, measure: str, limit: float = MAX_SLOWDOWN) -> Change:
    """Judges as `bench --baseline` does, against each yardstick."""
    if measure not in before.samples or measure not in after.samples:
        return Change(measure, "lost" if measure in before.samples else "new")
    new, old = (_relative(side.samples[measure]) for side in (after, before))
    factors = list(map(measurements.quotient, new, old))
    return measurements.judged(measure, factors, measurements.YARDSTICK, limit)


def _relative(samples: Sequence[Sample]) -> list[Estimate]:
    """Against each yardstick at its fastest: it varies more than most models do."""
    fastest = map(min, zip(*(each.yardsticks for each in samples), strict=True))
    return [estimate([each.seconds / unit for each in samples]) for unit in fastest]


def in_words(found: Change) -> str:
    if (factor := found.factor) is None:
        return "not timed"
    interval = f"{factor.low:.2f} to {factor.high:.2f}"
    verdict = "not slower" if found.verdict == "same" else found.verdict
    return f"{verdict}: {factor.median:.2f} times as long ({interval})"
