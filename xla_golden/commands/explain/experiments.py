"""Runs an explanation's experiments, each in a worker, and keeps count of their cost."""

import functools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ParamSpec, TypeVar

from xla_golden.backends import flags
from xla_golden.backends.base import Target
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import attempts
from xla_golden.commands.explain.explanation import Sample, Symptom
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import death_finding, verify
from xla_golden.verdict.result import Result

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    """For the search for a reproducer; the other steps take a few compiles more."""

    seconds: float = 300.0
    compiles: int = 100


@dataclass
class Experiments:
    runner: Runner
    #: Its goldens are the ones to hold the compiler against.
    settings: Settings
    listing: Listing
    setup: Setup
    limits: Limits
    progress: Progress
    compiles: int = 0
    #: How often something must pass to count as right: more than once, if the fault comes and goes.
    tries: int = 1
    _started: float = field(default_factory=time.monotonic)

    @property
    def exhausted(self) -> bool:
        late = time.monotonic() - self._started > self.limits.seconds
        return late or self.compiles >= self.limits.compiles - 8  # the last steps need those

    def flags(self, extra: Sequence[str] = ()) -> list[str]:
        return flags.overridden(flags.in_force(self.setup.config.flags), extra)

    def say(self, doing: str) -> None:
        self.progress(f"{doing} ({self.compiles} compiles)", 0, 0)

    def ask(self, job: Callable[P, Iterator[T]], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Runs a job beside the interpreter. None if it yields nothing, or dies."""
        outcome = self.runner.run_in_reference(functools.partial(job, *args, **kwargs))
        return outcome.events[-1] if outcome.events and not outcome.death else None

    def attempt(self, sample: Sample, extra: Sequence[str] = ()) -> Symptom | None:
        """Returns how the sample fails on the platform, if it does in any of the tries."""
        symptoms = (self.attempt_once(sample, extra) for _ in range(self.tries))
        return next(filter(None, symptoms), None)

    def attempt_once(self, sample: Sample, extra: Sequence[str] = ()) -> Symptom | None:
        self.compiles += 1
        given = [flag for flag in self.flags() if not flag.startswith("--xla_dump_")]
        environment = {"XLA_FLAGS": " ".join(flags.overridden(given, extra))}
        job = functools.partial(attempts.attempt, self.setup.platform, sample)
        outcome = self.runner.pool(self.setup.platform).run(job, environment)
        if outcome.death:
            return Symptom(death_finding(outcome.death).kind, outcome.death.message)
        return outcome.events[0] if outcome.events else None

    def check(self, extra: Sequence[str] = (), record: bool = False) -> Result:
        """Runs the case's own check, by the route that the user does."""
        self.compiles += 1
        setup = replace(self.setup, config=replace(self.setup.config, overrides=tuple(extra)))
        return verify(self.runner, [plan(self.settings, self.listing, setup)], record=record)[0]


def same_failure(a: Symptom | None, b: Symptom) -> bool:
    """Any wrong output counts as the same, and any signal; a refusal must start the same way."""
    if a is None or a.kind != b.kind:
        return False
    return a.kind != "compile-error" or gist(a.message) == gist(b.message)


def gist(message: str, length: int | None = 50) -> str:
    """Returns the start of a message, without its names, numbers and shapes."""
    return re.sub(r"%\S+|\d+|\[[^\]]*\]|\{[^}]*\}", "", message)[:length]


def is_cpu(target: Target) -> bool:
    """Every target on a CPU is named after the machine's architecture."""
    return (target.name or "").endswith(os.uname().machine)
