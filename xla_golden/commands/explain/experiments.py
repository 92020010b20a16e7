"""Runs an explanation's experiments, each in a worker, and keeps count of their cost."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xla_golden.backends import flags
from xla_golden.cases.case import Listing
from xla_golden.commands.explain.explanation import Sample, Symptom
from xla_golden.engine.results import Recorded
from xla_golden.engine.runner import Runner, Setup
from xla_golden.engine.suite import Progress
from xla_golden.verdict.result import Result
from xla_golden.workers.protocol import Job

_JOBS = "xla_golden.commands.explain"


@dataclass(frozen=True)
class Limits:
    """For the search for a reproducer; the other steps take a few compiles more."""

    seconds: float = 300.0
    compiles: int = 100


@dataclass
class Lab:
    #: Its goldens are the ones to hold the compiler against.
    runner: Runner
    listing: Listing
    setup: Setup
    limits: Limits
    progress: Progress
    compiles: int = 0
    _started: float = field(default_factory=time.monotonic)

    @property
    def exhausted(self) -> bool:
        late = time.monotonic() - self._started > self.limits.seconds
        return late or self.compiles >= self.limits.compiles - 3  # the last steps need those

    def flags(self, extra: Sequence[str] = ()) -> list[str]:
        return flags.overridden(flags.in_force(self.setup.config.flags), extra)

    def say(self, doing: str) -> None:
        self.progress(f"{doing} ({self.compiles} compiles)", 0, 0)

    def ask(self, job: str, *arguments: Any) -> Any:
        """What a job in the interpreter's process yields last; None if nothing, or if it dies."""
        outcome = self.runner.pool().run_once(Job(f"{_JOBS}.{job}", arguments, {"XLA_FLAGS": ""}))
        return outcome.events[-1] if outcome.events and not outcome.death else None

    def attempt(self, sample: Sample, extra: Sequence[str] = ()) -> Symptom | None:
        """How the sample fails on the platform, if it does."""
        self.compiles += 1
        given = [flag for flag in self.flags() if not flag.startswith("--xla_dump_")]
        environment = {"XLA_FLAGS": " ".join(flags.overridden(given, extra))}
        job = Job(f"{_JOBS}.attempts:attempt", (self.setup.platform, sample), environment)
        outcome = self.runner.pool(self.setup.platform).run_once(job)
        if outcome.death:
            return Symptom(outcome.death.kind, outcome.death.message)
        return outcome.events[0] if outcome.events else None

    def check(self, extra: Sequence[str] = (), recorded: Recorded | None = None) -> Result:
        """The case's own check, by the route that the user runs."""
        self.compiles += 1
        config = replace(self.setup.config, overrides=tuple(extra))
        return self.runner.check(
            self.listing, replace(self.setup, config=config), recorded=recorded
        )


def same_failure(a: Symptom | None, b: Symptom) -> bool:
    """Any wrong output counts as the same, and any signal; a refusal must start the same way."""
    if a is None or a.kind != b.kind:
        return False
    return a.kind != "compile-error" or _gist(a.message) == _gist(b.message)


def _gist(message: str) -> str:
    return re.sub(r"%\S+|\d+|\[[^\]]*\]|\{[^}]*\}", "", message)[:50]
