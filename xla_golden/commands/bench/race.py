"""Times one case on several runtimes, in interleaved rounds."""

import contextlib
import os
import random
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xla_golden.cases.case import Listing
from xla_golden.commands.bench import estimates as timing
from xla_golden.commands.bench.lineup import Entrant
from xla_golden.commands.bench.measurements import UNCOMPILED, CaseBench, Timing
from xla_golden.engine.events import Skip
from xla_golden.engine.runner import Runner, environment_for
from xla_golden.verdict.finding import DECLARABLE_KINDS, Finding
from xla_golden.verdict.judge import Circumstances, judge
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome

_JOBS = "xla_golden.commands.bench.timing"
_SHARED_STAGES = ("building the model", "tracing")


@dataclass(frozen=True)
class Race:
    runner: Runner
    entrants: Sequence[Entrant]
    threads: int
    rounds: int
    say: Callable[[str], None]

    def run(self, listing: Listing) -> CaseBench:
        """Only one worker runs at a time: the others are stopped, with all their threads."""
        with contextlib.ExitStack() as stack:
            pool = self.runner.pool(self.entrants[0].runtime.platform)
            workers, outcomes, sticks = [], [], sorted({1, self.threads})
            for used in sticks:
                job = Job(f"{_JOBS}:time_yardstick", (used, self.threads, self.rounds))
                workers.append(stack.enter_context(pool.started(job)))
                outcomes.append(workers[-1].advance())
            for entrant in self.entrants:
                self.say(f"{listing.id}: compiling for {entrant.blank.label}")
                arguments = entrant.runtime, self.runner.settings, listing, self.threads
                environment = environment_for(entrant.setup.config)
                job = Job(f"{_JOBS}:time_runtime", (*arguments, self.rounds), environment)
                pool = self.runner.pool(entrant.runtime.platform)
                workers.append(stack.enter_context(pool.started(job)))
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
        timings = [_timing(e, o, listing) for e, o in zip(self.entrants, others, strict=True)]
        rounds = tuple(each.events[0].rounds for each in yardsticks)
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


def _findings(outcome: Outcome) -> list[Finding]:
    return [each for each in (*outcome.events, outcome.death) if isinstance(each, Finding)]


def _error_of_the_case(outcome: Outcome, listing: Listing) -> str:
    """What every other runtime would meet too."""
    for each in _findings(outcome):
        if each.kind not in DECLARABLE_KINDS or outcome.stage in _SHARED_STAGES:
            return _advised(each, listing)
    return ""


def _advised(finding: Finding, listing: Listing) -> str:
    command = "record" if finding.kind.endswith("-golden") else "check"
    remedy = finding.remedy or f"Run: {shlex.join(['xla-golden', command, listing.id])}"
    return f"{_first_line(finding)}. {remedy}"


def _first_line(finding: Finding) -> str:
    return finding.message.partition("\n")[0].rstrip(".")


def _timing(entrant: Entrant, outcome: Outcome, listing: Listing) -> Timing:
    blank, setup = entrant.blank, entrant.setup
    if findings := _findings(outcome):
        machine = os.uname().machine
        where = Circumstances(setup.platform.name, blank.config, machine, setup.target.compiler)
        status, judged = judge(findings, listing.declarations, where)
        known = " (a known fault)" if status == "xfail" and entrant.runtime.kind == "xla" else ""
        fault = status == "fail" and entrant.runtime.kind == "xla"
        return replace(
            blank,
            status="wrong" if judged[0].kind == "outputs" else "unable",
            reason=_advised(judged[0], listing) if fault else _first_line(judged[0]) + known,
            fault=fault,
        )
    (last,) = outcome.events
    if isinstance(last, Skip):
        return replace(blank, status="unable", reason=last.reason)
    measured: Timing = replace(last, runtime=blank.runtime, config=blank.config)
    return measured
