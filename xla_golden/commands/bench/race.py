"""Times one case on several runtimes, in interleaved rounds."""

import contextlib
import functools
import os
import random
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import DECLARABLE_KINDS
from xla_golden.commands.bench import estimates as timing
from xla_golden.commands.bench import timing as jobs
from xla_golden.commands.bench.lineup import Entrant
from xla_golden.commands.bench.measurements import UNCOMPILED, CaseBench, Timing
from xla_golden.engine import frameworks
from xla_golden.engine.runner import Runner
from xla_golden.engine.verify import death_finding
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.judge import judge
from xla_golden.verdict.observations import Declined
from xla_golden.verdict.owed import Owed, Toolchain
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome, Worker

_MENDED_BY_RECORD = (Kind.MISSING_GOLDEN, Kind.BAD_GOLDEN, Kind.STALE_GOLDEN)
_SHARED_STAGES = (Stage.BUILDING, Stage.TRACING)


@dataclass(frozen=True)
class Race:
    runner: Runner
    entrants: Sequence[Entrant]
    threads: int
    rounds: int
    say: Callable[[str], None]

    def run(self, listing: Listing) -> CaseBench:
        """Only one worker runs at a time: the others are stopped, with all their threads."""
        framework = frameworks.expected(self.runner.settings, listing)
        entrants = [each.under(self.runner, framework) for each in self.entrants]
        with contextlib.ExitStack() as stack:
            pool = self.runner.pool(entrants[0].runtime.platform)
            workers: list[Worker[jobs.Event]] = []
            job: Job[jobs.Event]
            outcomes, sticks = [], sorted({1, self.threads})
            for used in sticks:
                job = functools.partial(jobs.time_yardstick, used, self.threads, self.rounds)
                workers.append(stack.enter_context(pool.started(job)))
                outcomes.append(workers[-1].advance())
            for entrant in entrants:
                self.say(f"{listing.id}: compiling for {entrant.blank.label}")
                arguments = entrant.runtime, self.runner.settings, listing, self.threads
                job = functools.partial(jobs.time_runtime, *arguments, self.rounds)
                pool = self.runner.pool(entrant.runtime.platform)
                workers.append(stack.enter_context(pool.started(job, entrant.setup.environment)))
                outcomes.append(workers[-1].advance())
                if error := _error_of_the_case(outcomes[-1], listing):
                    return CaseBench(listing.id, error=error)
            # The extra turn ends each job. A fixed order would give each the same neighbour.
            order, shuffler = list(range(len(workers))), random.Random(0)
            for number in range(self.rounds + 1):
                self.say(f"{listing.id}: round {min(number + 1, self.rounds)} of {self.rounds}")
                shuffler.shuffle(order)
                for i in order:
                    if outcomes[i].paused:
                        outcomes[i] = workers[i].advance()
        yardsticks, others = outcomes[: len(sticks)], outcomes[len(sticks) :]
        if death := next((each.death for each in yardsticks if each.death), None):
            return CaseBench(listing.id, error=f"for the yardstick, {death.message}")
        timings = [_timing(e, o, listing) for e, o in zip(entrants, others, strict=True)]
        rounds = tuple(
            t.rounds for each in yardsticks for t in each.events if isinstance(t, Timing)
        )
        return CaseBench(listing.id, with_estimates(timings), rounds)


def with_estimates(timings: Sequence[Timing]) -> tuple[Timing, ...]:
    base = next((t for t in timings if t.runtime.startswith(UNCOMPILED) and t.rounds), None)
    return tuple(
        replace(
            each,
            steady=timing.estimate(each.rounds),
            speedup=timing.ratio(base.rounds, each.rounds) if base else None,
        )
        if each.rounds
        else each
        for each in timings
    )


def _findings(outcome: Outcome[jobs.Event]) -> list[Finding]:
    found = [each for each in outcome.events if isinstance(each, Finding)]
    return [*found, *([death_finding(outcome.death)] if outcome.death else [])]


def _error_of_the_case(outcome: Outcome[jobs.Event], listing: Listing) -> str:
    """What every other runtime would meet too."""
    for each in _findings(outcome):
        if each.kind not in DECLARABLE_KINDS or outcome.stage in _SHARED_STAGES:
            return _advised(each, listing)
    return ""


def _advised(finding: Finding, listing: Listing) -> str:
    command = "record" if finding.kind in _MENDED_BY_RECORD else "check"
    remedy = finding.remedy or f"Run: {shlex.join(['xla-golden', command, listing.id])}"
    return f"{_first_line(finding)}. {remedy}"


def _first_line(finding: Finding) -> str:
    return finding.message.partition("\n")[0].rstrip(".")


def _timing(entrant: Entrant, outcome: Outcome[jobs.Event], listing: Listing) -> Timing:
    blank, setup = entrant.blank, entrant.setup
    if findings := _findings(outcome):
        toolchain = Toolchain(setup.target.compiler, os.uname().machine)
        owed = Owed(
            listing.id, setup.platform.name, blank.config, {}, listing.declarations, toolchain
        )
        result = judge(owed, findings)
        status, judged = result.status, result.findings
        known = " (a known fault)" if status == "xfail" and entrant.runtime.kind == "xla" else ""
        fault = status == "fail" and entrant.runtime.kind == "xla"
        return replace(
            blank,
            status="wrong" if judged[0].kind == Kind.OUTPUTS else "unable",
            reason=_advised(judged[0], listing) if fault else _first_line(judged[0]) + known,
            fault=fault,
        )
    (last,) = outcome.events
    if isinstance(last, Declined):
        return replace(blank, status="unable", reason=last.reason)
    assert isinstance(last, Timing)
    return replace(last, runtime=blank.runtime, config=blank.config)
