"""`record` and `check` over many cases at once."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.engine import setups
from xla_golden.engine.runner import Runner, Setup
from xla_golden.engine.shards import Run, Shard, Split
from xla_golden.errors import UsageError
from xla_golden.store.folder import LOWERED, Folder
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    selection: Selection = field(default_factory=Selection)
    #: Empty means those of the settings.
    platforms: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    jobs: int | None = None
    shard: Shard | None = None


class Progress(Protocol):
    def __call__(self, doing: str, done: int, total: int) -> None: ...


def no_progress(doing: str, done: int, total: int) -> None:
    pass


def check(settings: Settings, request: Request, progress: Progress = no_progress) -> Run:
    with Runner(settings) as runner:
        plan = _plan(runner, request, progress)
        work = [
            lambda listing=listing, setup=setup: runner.check(listing, setup)
            for listing in plan.cases
            for setup in plan.setups_of(listing)
        ]
        checked = in_parallel(runner, work, request.jobs, "Checking", progress)
    return _run(plan, [*checked, *(_unused(plan, case_id) for case_id in plan.unused)])


def record(
    settings: Settings, request: Request, progress: Progress = no_progress, prune: bool = False
) -> Run:
    """Goldens are recorded if a platform traces; the others add only their own snapshots."""
    with Runner(settings) as runner:
        plan = _plan(runner, request, progress, prune)
        if any(setup.platform.traces for setup in plan.setups):
            progress("Loading the interpreter (its first use builds it)", 0, 0)
            runner.require_interpreter()
        work = [
            lambda listing=listing: record_case(runner, listing, plan.setups_of(listing))
            for listing in plan.cases
        ]
        per_case = in_parallel(runner, work, request.jobs, "Recording", progress)
    recorded = [result for results in per_case for result in results]
    for case_id in plan.unused:
        result = _unused(plan, case_id)
        if prune:
            files = Folder(settings.goldens / case_id).remove(settings.goldens)
            result = replace(result, findings=(), files=files, reason="pruned: it had no case")
        recorded.append(result)
    return _run(plan, recorded)


def record_case(runner: Runner, listing: Listing, chosen: Sequence[Setup]) -> list[Result]:
    started = time.monotonic()
    traces = any(setup.platform.traces for setup in chosen) and not listing.error
    recorded = runner.record(listing) if traces else None
    seconds = time.monotonic() - started
    first, *others = (runner.check(listing, setup, True, recorded) for setup in chosen)
    if recorded:
        first = replace(
            first, files={**recorded.files, **first.files}, seconds=first.seconds + seconds
        )
    return [first, *others]


def setups_for(runner: Runner, request: Request) -> list[Setup]:
    """Raises `UsageError` unless every platform and config that was asked for works here."""
    return setups.started(runner, setups.pairs(runner.settings, request.platforms, request.configs))


def in_parallel(
    runner: Runner,
    work: Sequence[Callable[[], T]],
    jobs: int | None,
    doing: str,
    progress: Progress,
) -> list[T]:
    """The results, in the order of `work`."""
    progress(doing, 0, len(work))
    with ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0))) as threads:
        futures = [threads.submit(each) for each in work]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(doing, done, len(work))
        except BaseException:
            # Ending the workers frees the threads. One that is committing files finishes first.
            threads.shutdown(wait=False, cancel_futures=True)
            runner.close()
            raise
    return [future.result() for future in futures]


@dataclass(frozen=True)
class _Plan:
    setups: list[Setup]
    cases: list[Listing]
    unused: list[str]
    split: Split | None = None

    def setups_of(self, listing: Listing) -> list[Setup]:
        return self.setups[:1] if listing.error else self.setups


def _plan(runner: Runner, request: Request, progress: Progress, prune: bool = False) -> _Plan:
    settings = runner.settings
    progress("Starting", 0, 0)
    pairs = setups.pairs(settings, request.platforms, request.configs)
    traced = prune or any(platform.traces for platform, _ in pairs)
    if traced:
        selection.require_models(settings)
    started = setups.started(runner, pairs)
    listings = runner.cases(traced)
    if prune and (broken := [each for each in listings if each.error]):
        raise UsageError(f"--prune cannot tell which goldens are unused: {broken[0].error}")
    unused = selection.unused_goldens(settings, listings) if traced else []
    unused = [i for i in unused if request.selection.matches(i) and not request.selection.tags]
    if not listings and not (prune and unused):
        raise UsageError(
            f"There is no case in {settings.models}. Write a function with @xg.case there."
            if traced
            else f"There is no golden in {settings.goldens}. Run `xla-golden record` first."
        )
    orphans_only = prune and unused and not any(request.selection.matches(e.id) for e in listings)
    cases = [] if orphans_only else request.selection.apply(listings)
    plan = _Plan(started, _longest_first(settings, cases), unused)
    return _part_of(plan, request.shard) if request.shard else plan


def _part_of(plan: _Plan, shard: Shard) -> _Plan:
    everything = sorted({*(listing.id for listing in plan.cases), *plan.unused})
    own = set(shard.part_of(everything))
    columns = tuple((setup.platform.name, setup.config.name) for setup in plan.setups)
    return _Plan(
        plan.setups,
        [listing for listing in plan.cases if listing.id in own],
        [case_id for case_id in plan.unused if case_id in own],
        Split(shard.index, shard.count, tuple(everything), columns),
    )


def _longest_first(settings: Settings, listings: Iterable[Listing]) -> list[Listing]:
    """Guessed from the size of the lowered program, so that no core idles at the end."""

    def size(listing: Listing) -> int:
        path = settings.goldens / listing.id / LOWERED
        return path.stat().st_size if path.is_file() else 0

    return sorted(listings, key=size, reverse=True)


def _unused(plan: _Plan, case_id: str) -> Result:
    remedy = "To remove it, run: xla-golden record --prune"
    finding = Finding("unused-golden", "the golden has no case", "warning", remedy=remedy)
    platform, config = plan.setups[0].platform.name, plan.setups[0].config.name
    return Result(case_id, platform, config, "skip", (finding,), "the golden has no case")


def _run(plan: _Plan, results: list[Result]) -> Run:
    return Run(sorted(results, key=lambda result: result.case), plan.split)


def exit_status(results: Sequence[Result]) -> int:
    if any(result.status == "fail" for result in results):
        return 1
    return 0 if any(result.status != "skip" or result.files for result in results) else 2
