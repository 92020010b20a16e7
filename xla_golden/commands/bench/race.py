"""Chooses the runtimes, and times one case on them in interleaved rounds."""

import contextlib
import functools
import random
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xla_golden.backends import registry as platforms
from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import DECLARABLE_KINDS
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands.bench import measurements, timing
from xla_golden.commands.bench.measurements import UNCOMPILED, Bench, CaseBench, Timing
from xla_golden.commands.bench.runtimes import base
from xla_golden.commands.bench.runtimes.base import Runtime
from xla_golden.engine import frameworks, setups, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup
from xla_golden.engine.verify import death_finding
from xla_golden.errors import UsageError, suggestion
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.judge import judge
from xla_golden.verdict.observations import Declined
from xla_golden.verdict.owed import Owed
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome, Worker

_LEVELS = ("O0", "O1", "O2", "O3")
_ON_ANY_MACHINE = ("cpu", "pjrt-cpu")

RuntimeConfigs = list[tuple[Runtime, str]]
_MENDED_BY_RECORD = (Kind.MISSING_GOLDEN, Kind.BAD_GOLDEN, Kind.STALE_GOLDEN)
_SHARED_STAGES = (Stage.BUILDING, Stage.TRACING)


@dataclass(frozen=True)
class Entrant:
    runtime: Runtime
    setup: Setup

    @property
    def blank(self) -> Timing:
        return Timing(self.runtime.name, self.setup.config.name)

    def for_framework(self, runner: Runner, framework: Framework) -> "Entrant":
        """Returns it with the XLA of the framework that traces a case."""
        setup = frameworks.setup_for(runner, self.setup, framework)
        return Entrant(replace(self.runtime, platform=setup.platform), setup)


def chosen_runtimes(
    settings: Settings, request: suite.Request, names: Sequence[str], baseline: Bench | None
) -> tuple[RuntimeConfigs, list[str]]:
    """Each runtime with a config's name, and notes on those that were left out. Starts nothing."""
    asked = [*map(base.named, names), *_on_platforms(settings, request.platforms)]
    earlier = baseline.results if baseline else ()
    pairs = dict.fromkeys((t.runtime, t.config) for each in earlier for t in each.timings)
    if pairs and not asked and not request.configs:
        found = [(base.named(name), config) for name, config in pairs]
        _require([runtime for runtime, _ in found])
        return found, []
    _require(asked)
    by_default = [
        runtime
        for runtime in base.runtimes().values()
        if runtime.platform.name in (*_ON_ANY_MACHINE, *settings.default_platforms) and not asked
    ]
    absent: dict[str, list[str]] = {}
    for runtime in by_default:
        absent.setdefault(base.missing(runtime), []).append(runtime.name)
    chosen = asked or [runtime for runtime in by_default if runtime.name in absent.get("", ())]
    if not chosen:
        _require(by_default)
    notes = [f"Not installed: {', '.join(them)}. {how}" for how, them in absent.items() if how]
    by_name = {runtime.name: runtime for runtime in chosen}
    return [
        (runtime, config)
        for runtime in by_name.values()
        for config in _configs(settings, runtime, request.configs, everything=not names)
    ], notes


def start_entrants(runner: Runner, entries: RuntimeConfigs) -> list[Entrant]:
    """Raises `UsageError` unless every platform and config works here."""
    pairs = [
        setups.pairs(runner.settings, [runtime.platform.name], [config])[0]
        for runtime, config in entries
    ]
    distinct = list({(each[0].name, each[1].name): each for each in pairs}.values())
    for platform, config in distinct:
        if config.devices > 1:
            raise UsageError(f"`bench` times one device, so it has no config '{config.name}'.")
        if platform.exclusive and sum(each is platform for each, _ in distinct) > 1:
            raise UsageError(
                f"Only one process can hold the device of '{platform.name}', and each config "
                "needs its own. Give one --config."
            )
    ready = setups.started(runner, distinct)
    return [
        Entrant(runtime, ready[distinct.index(pair)])
        for (runtime, _), pair in zip(entries, pairs, strict=True)
    ]


def _on_platforms(settings: Settings, names: Sequence[str]) -> list[Runtime]:
    own = [runtime for runtime in base.runtimes().values() if runtime.kind != "peer"]
    timed = {runtime.platform.name for runtime in own}
    for name in names:
        if platforms.platform_named(name, settings).name not in timed:
            raise UsageError(f"Platform '{name}' cannot be timed. {suggestion('', timed)}")
    return [runtime for name in names for runtime in own if runtime.platform.name == name]


def _configs(
    settings: Settings, runtime: Runtime, given: Sequence[str], everything: bool
) -> list[str]:
    if runtime.kind != "xla":
        return ["default"]
    others = [*_LEVELS, *settings.configs] if everything and runtime.platform.traces else []
    return list(dict.fromkeys(given or ["default", *others]))


def _require(runtimes: Sequence[Runtime]) -> None:
    for runtime in runtimes:
        if remedy := base.missing(runtime):
            raise UsageError(f"Runtime '{runtime.name}' is not installed. {remedy}")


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
        entrants = [each.for_framework(self.runner, framework) for each in self.entrants]
        with contextlib.ExitStack() as stack:
            pool = self.runner.pool(entrants[0].runtime.platform)
            workers: list[Worker[timing.Event]] = []
            job: Job[timing.Event]
            outcomes, thread_counts = [], sorted({1, self.threads})
            for used in thread_counts:
                job = functools.partial(timing.time_yardstick, used, self.threads, self.rounds)
                workers.append(stack.enter_context(pool.started(job)))
                outcomes.append(workers[-1].advance())
            for entrant in entrants:
                self.say(f"{listing.id}: compiling for {entrant.blank.label}")
                arguments = entrant.runtime, self.runner.settings, listing, self.threads
                job = functools.partial(timing.time_runtime, *arguments, self.rounds)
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
        yardsticks, others = outcomes[: len(thread_counts)], outcomes[len(thread_counts) :]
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
            steady=measurements.estimate(each.rounds),
            speedup=measurements.ratio(base.rounds, each.rounds) if base else None,
        )
        if each.rounds
        else each
        for each in timings
    )


def _findings(outcome: Outcome[timing.Event]) -> list[Fact]:
    found = [each for each in outcome.events if isinstance(each, Fact)]
    return [*found, *([death_finding(outcome.death)] if outcome.death else [])]


def _error_of_the_case(outcome: Outcome[timing.Event], listing: Listing) -> str:
    """What every other runtime would meet too."""
    for each in _findings(outcome):
        if each.kind not in DECLARABLE_KINDS or outcome.stage in _SHARED_STAGES:
            return _advised(each, listing)
    return ""


def _advised(finding: Fact, listing: Listing) -> str:
    command = "record" if finding.kind in _MENDED_BY_RECORD else "check"
    remedy = finding.remedy or f"Run: {shlex.join(['xla-golden', command, listing.id])}"
    return f"{_first_line(finding)}. {remedy}"


def _first_line(finding: Fact) -> str:
    return finding.message.partition("\n")[0].rstrip(".")


def _timing(entrant: Entrant, outcome: Outcome[timing.Event], listing: Listing) -> Timing:
    blank, setup = entrant.blank, entrant.setup
    if findings := _findings(outcome):
        owed = Owed(listing.id, setup.platform.name, blank.config, {}, listing.declarations)
        result = judge(owed, [setup.ran_on, *findings])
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
