"""What `bench` measures; docs/reference/benchmarks.md describes each field."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

#: A fixed workload that is timed beside every case, as a measure of the machine's speed just then.
YARDSTICK = "yardstick"
#: TensorFlow's graphs without XLA, which speed-ups are relative to.
UNCOMPILED = "function"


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
