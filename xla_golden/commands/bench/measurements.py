"""What `bench` measures, and how it is judged against a baseline.

docs/reference/benchmarks.md describes each field. The statistics assume no distribution, since
noise only ever adds time.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from xla_golden.errors import UsageError
from xla_golden.verdict import judge
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.observations import Compared, Inconclusive, Observation
from xla_golden.verdict.owed import Check, Owed
from xla_golden.verdict.result import Result

#: A fixed workload that is timed beside every case, as a measure of the machine's speed just then.
YARDSTICK = "yardstick"
#: TensorFlow's graphs without XLA, which speed-ups are relative to.
UNCOMPILED = "function"
#: With fewer, even the whole range of the values is no 95% interval.
FEWEST_ROUNDS = 6
Rounds = Sequence[float]
_NOISY = (
    "this run or the baseline is too noisy to rule a slow-down out; measure both with more "
    "--rounds, or with --threads 1"
)
_NEW = "the baseline has no time for it; measure a new baseline"


@dataclass(frozen=True)
class Estimate:
    """A median, and its 95% interval."""

    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Timing:
    """One case on one runtime under one config. Times are in seconds, and None where absent."""

    runtime: str
    config: str = "default"
    status: Literal["timed", "wrong", "unable"] = "timed"
    #: Why it has no time, or what was not compared.
    reason: str = ""
    #: Whether that is an undeclared fault of XLA's, and so fails the run.
    fault: bool = False
    version: str = ""
    #: Of the uncompiled function: a digest of what it would lower to, and of its data.
    program: str = ""
    trace: float | None = None
    #: To HLO, or to a peer's own format.
    lower: float | None = None
    compile: float | None = None
    first_call: float | None = None
    #: The median call of each round.
    rounds: tuple[float, ...] = ()
    steady: Estimate | None = None
    #: Over the uncompiled function, round by round.
    speedup: Estimate | None = None
    peak_bytes: int | None = None
    temp_bytes: int | None = None

    @property
    def label(self) -> str:
        return self.runtime if self.config == "default" else f"{self.runtime} {self.config}"


@dataclass(frozen=True)
class Change:
    """A runtime's steady time as a multiple of the baseline's."""

    label: str
    #: `lost`: the baseline has a time, and this run has none. `new`: the other way round.
    verdict: Literal["slower", "lost", "unsure", "same", "faster", "new"]
    factor: Estimate | None = None
    #: What both runs' times were divided by.
    reference: str = ""
    #: Of `unsure`: whether an estimate is itself over the limit.
    suspect: bool = False
    #: The verdict of each race, where there were several.
    races: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return self.verdict in ("slower", "lost")


@dataclass(frozen=True)
class CaseBench:
    case: str
    timings: tuple[Timing, ...] = ()
    #: The rounds of the yardstick on one thread and, if there are more, on all.
    yardsticks: tuple[tuple[float, ...], ...] = ()
    #: Why nothing was timed. An error fails the run.
    error: str = ""
    skipped: str = ""
    changes: tuple[Change, ...] = ()

    @property
    def failed(self) -> bool:
        faults = any(timing.fault for timing in self.timings)
        return bool(self.error) or faults or any(change.failed for change in self.changes)

    def timed(self, label: str) -> Timing | None:
        return next((each for each in self.timings if each.label == label and each.rounds), None)


@dataclass(frozen=True)
class Bench:
    threads: int
    results: tuple[CaseBench, ...]
    #: `processor`, `architecture`, `numpy` and `flags`.
    machine: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    has_baseline: bool = False

    def __post_init__(self) -> None:
        if self.threads < 1 or not self.results:
            raise ValueError("it has no threads or no cases")
        for each in self.results:
            for timing in (t for t in each.timings if t.rounds):
                times = itertools.chain(timing.rounds, *each.yardsticks)
                paired = {*map(len, each.yardsticks)} == {len(timing.rounds)} and timing.steady
                if not paired or not all(0 < time < math.inf for time in times):
                    raise ValueError(f"the rounds of {each.case} on {timing.label} are damaged")

    @property
    def changes(self) -> list[Change]:
        return [change for each in self.results for change in each.changes]


def estimate(values: Sequence[float]) -> Estimate:
    """The median, between the order statistics that a sign test gives."""
    ordered, count = sorted(values), len(values)
    outside, ways = 0, 1
    while 40 * (ways := ways + math.comb(count, outside + 1)) <= 2**count:
        outside += 1
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def ratio(values: Sequence[float], references: Sequence[float]) -> Estimate:
    """Round by round, so that what slowed the whole machine for a while cancels."""
    return estimate([a / b for a, b in zip(values, references, strict=True)])


def quotient(a: Estimate, b: Estimate) -> Estimate:
    """Of independent estimates, whose relative errors add in quadrature."""
    median = a.median / b.median
    down = math.hypot(math.log(a.median / a.low), math.log(b.high / b.median))
    up = math.hypot(math.log(a.high / a.median), math.log(b.median / b.low))
    return Estimate(median, median * math.exp(-down), median * math.exp(up))


def against_baseline(
    new: CaseBench, old: CaseBench, labels: Sequence[str], limit: float
) -> tuple[Change, ...]:
    """`limit` is the slow-down that is still allowed, as a share."""
    found = []
    for label in labels:
        now, before = new.timed(label), old.timed(label)
        if now and before:
            name, references = _references(new, old)
            factors = [
                quotient(ratio(now.rounds, ours), ratio(before.rounds, theirs))
                for ours, theirs in references
            ]
            found.append(judged(label, factors, name, limit))
        elif now or before:
            found.append(Change(label, "new" if now else "lost"))
    return tuple(found)


def settled(races: Sequence[CaseBench]) -> bool:
    """Whether further races could tell no more: one has failed, or no verdict is in doubt."""
    whole = combined(races)
    return whole.failed or all(change.verdict != "unsure" for change in whole.changes)


def combined(races: Sequence[CaseBench]) -> CaseBench:
    """Puts a case's races together. A wrong result or an error in any of them stays."""
    last = races[-1]
    by_label = defaultdict(list)
    for change in (change for race in races for change in race.changes):
        by_label[change.label].append(change)
    faulty = {t.label: t for race in races for t in race.timings if t.fault}
    timings = tuple(faulty.get(timing.label, timing) for timing in last.timings)
    error = next((race.error for race in races if race.error), "")
    return replace(
        last, timings=timings, error=error, changes=tuple(map(_over_races, by_label.values()))
    )


def _over_races(changes: Sequence[Change]) -> Change:
    """A process can be slow for life, by where its memory lies, so a slow-down must repeat.

    One race that finds it is outweighed only by two that clearly do not.
    """
    verdicts = tuple(change.verdict for change in changes)
    lost = [change for change in changes if change.verdict == "lost"]
    slower = [change for change in changes if change.verdict == "slower"]
    doubts = [change for change in changes if change.verdict == "slower" or change.suspect]
    clear = [change for change in changes if change.verdict in ("same", "faster")]
    if lost or len(slower) > 1:
        chosen = (lost or slower)[-1]
    elif len(clear) > len(doubts):
        chosen = clear[-1]
    else:
        chosen = replace(doubts[-1], verdict="unsure", suspect=True) if doubts else changes[-1]
    return replace(chosen, races=verdicts if len(verdicts) > 1 else ())


def _references(new: CaseBench, old: CaseBench) -> tuple[str, list[tuple[Rounds, Rounds]]]:
    """The uncompiled function feels the machine as the model does, but only while it is the same.

    A model that has become heavier slows that down too, and would go unnoticed.
    """
    now, before = new.timed(UNCOMPILED), old.timed(UNCOMPILED)
    if now and before and now.program == before.program != "" and now.version == before.version:
        return UNCOMPILED, [(now.rounds, before.rounds)]
    return YARDSTICK, list(zip(new.yardsticks, old.yardsticks, strict=False))


def judged(label: str, factors: Sequence[Estimate], reference: str, limit: float) -> Change:
    """Load slows one thread and many differently, so a change must show against each reference."""
    least, most = (pick(factors, key=lambda factor: factor.median) for pick in (min, max))
    middle = Estimate(math.sqrt(least.median * most.median), least.low, most.high)
    shown = least.median > 1 + limit / 2 and min(least.low, most.low) > 1
    if middle.median > 1 + limit and shown:
        return Change(label, "slower", middle, reference)
    if most.median > 1 + limit or most.high > 1 + 2 * limit:
        return Change(label, "unsure", middle, reference, suspect=most.median > 1 + limit)
    faster = most.median < 1 / (1 + limit) and most.high < 1
    return Change(label, "faster" if faster else "same", middle, reference)


def exit_status(bench: Bench) -> int:
    """Returns 0 or 1, or raises `UsageError` where times were owed and not compared."""
    gated = bench.has_baseline or bool(bench.changes)
    results = [result for each in bench.results for result in _results(each, gated)]
    if (status := judge.exit_status(results)) < 2:
        return status
    if results:
        raise UsageError(judge.why_incomplete(results))
    if any(timing.rounds for each in bench.results for timing in each.timings):
        raise UsageError(
            "No time of XLA's is in both this run and the baseline, so nothing was compared."
        )
    raise UsageError("Nothing could be timed. The reasons are above.")


def _results(case: CaseBench, gated: bool) -> Iterator[Result]:
    """Against a baseline, each of XLA's runtimes owes a time. Otherwise any time will do."""

    def result(label: str, *seen: Observation) -> Result:
        owed = dict.fromkeys([Check.OUTPUTS, Check.TIME] if gated else [Check.OUTPUTS], "")
        return judge.judge(Owed(f"{case.case} on {label}", "bench", "default", owed), seen)

    if case.error:
        yield result("every runtime", Fact(Kind.BAD_CASE, case.error))
    for timing in case.timings:
        if timing.fault:
            yield result(timing.label, Fact(Kind.OUTPUTS, timing.reason))
        elif timing.rounds and not gated:
            yield result(timing.label, Compared(Check.OUTPUTS))
    for change in case.changes:
        yield result(change.label, Compared(Check.OUTPUTS), _observed(change))


def _observed(change: Change) -> Observation:
    if change.verdict in ("unsure", "new"):
        return Inconclusive(Check.TIME, _NOISY if change.verdict == "unsure" else _NEW)
    return Compared(Check.TIME, (Fact(Kind.COST, change.verdict),) if change.failed else ())
