"""`record` and `check` over many cases at once."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from xla_golden.cache.jobs import Cache
from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.engine import listing, setups
from xla_golden.engine.reuse import check_or_reuse
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup, Task, plan
from xla_golden.engine.verify import verify
from xla_golden.errors import NewerFormatError, UsageError
from xla_golden.store.folder import LOWERED, Folder, clear_partial_files
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.judge import judge
from xla_golden.verdict.owed import Owed
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Required, Run, Shard, Split
from xla_golden.workers import resources

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    selection: Selection = field(default_factory=Selection)
    #: Empty means those of the settings.
    platforms: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    jobs: int | None = None
    shard: Shard | None = None
    #: Whether to reuse an earlier pass where nothing that the case depends on has changed.
    changed: bool = False


class Progress(Protocol):
    def __call__(self, doing: str, done: int, total: int) -> None: ...


def no_progress(doing: str, done: int, total: int) -> None:
    pass


def run(
    settings: Settings,
    request: Request,
    progress: Progress = no_progress,
    *,
    record: bool = False,
    prune: bool = False,
) -> Run:
    """Checks the cases. With `record`, writes snapshots and, if a platform traces, goldens."""
    with Runner(settings, Cache(settings.root), reuse=request.changed) as runner:
        return run_with(runner, request, progress, record=record, prune=prune)


def run_with(
    runner: Runner,
    request: Request,
    progress: Progress = no_progress,
    *,
    record: bool = False,
    prune: bool = False,
    check: Callable[[Runner, Task], Result] = check_or_reuse,
) -> Run:
    """Does as `run`, with workers that outlive it."""
    progress("Starting", 0, 0)
    settings = runner.settings
    pairs = setups.pairs(settings, request.platforms, request.configs)
    traces = any(platform.traces for platform, _ in pairs)
    if traces or prune:
        selection.require_models(settings)
    started = setups.started(runner, pairs)
    cases, unused = _selected(runner, request.selection, traces or prune, prune)
    setups.require_working_configs(runner, started, cases)
    required, split = _required(settings, cases), None
    if shard := request.shard:
        ids = tuple(sorted({*(each.id for each in cases), *unused}))
        columns = tuple((setup.platform.name, setup.config.name) for setup in started)
        own, split = set(shard.part_of(ids)), Split(shard.index, shard.count, ids, columns)
        cases, unused = [e for e in cases if e.id in own], [i for i in unused if i in own]
    clear_partial_files(settings.goldens)
    if record and traces:
        progress("Loading the interpreter (its first use builds it)", 0, 0)
        runner.require_interpreter()
    planned = [
        [plan(settings, each, setup) for setup in (started[:1] if each.error else started)]
        for each in sorted(cases, key=functools.partial(_size, settings), reverse=True)
    ]
    if record:  # one record serves all of a case's platforms
        work = [
            functools.partial(verify, runner, tasks, record=traces, update=True)
            for tasks in planned
        ]
        done = in_parallel(runner, work, request.jobs, "Recording", progress)
        results = [result for each in done for result in each]
    else:
        checks = [functools.partial(check, runner, task) for tasks in planned for task in tasks]
        results = in_parallel(runner, checks, request.jobs, "Checking", progress)
    results += [_unused(settings, case_id, started[0], prune) for case_id in unused]
    return Run(tuple(sorted(results, key=lambda result: result.case)), split, required)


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
    """Returns the results in the order of `work`."""
    progress(doing, 0, len(work))
    with ThreadPoolExecutor(jobs or resources.workers()) as threads:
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


def _selected(
    runner: Runner, wanted: Selection, from_models: bool, prune: bool
) -> tuple[list[Listing], list[str]]:
    """Returns the chosen cases, and the ids of the chosen goldens that have no case."""
    # With no case at all, the folder is more likely wrong than empty: prune only what is named.
    named = prune and bool(wanted.patterns)
    listings = listing.in_models(runner) if named else listing.cases(runner, from_models)
    if from_models and listings:
        setups.require_known_tags(runner.settings, listings)
    if prune and (broken := [each for each in listings if each.error]):
        raise UsageError(f"--prune cannot tell which goldens are unused: {broken[0].error}")
    unused = listing.unused_goldens(runner.settings, listings) if from_models else []
    for_cases = [
        pattern
        for pattern in wanted.patterns
        if not (prune and Selection((pattern,)).among_unused(unused))
        or (pattern not in unused and Selection((pattern,)).picks_any(listings))
    ]
    only_unused = wanted.patterns and not for_cases and not wanted.tags
    cases = (
        []
        if only_unused
        else replace(wanted, patterns=tuple(for_cases) or wanted.patterns).apply(listings)
    )
    return cases, wanted.among_unused(unused)


def _required(settings: Settings, cases: Sequence[Listing]) -> Required:
    targets: dict[str, list[str]] = {}
    for each in cases:
        for target in [] if each.error else settings.targets_required_for(each.declarations.tags):
            targets.setdefault(target, []).append(each.id)
    return Required(
        dict.fromkeys(settings.platforms, tuple(each.id for each in cases if not each.error)),
        targets,
    )


def _size(settings: Settings, case: Listing) -> int:
    """Guesses how long a case takes, so that the longest start first and no core idles."""
    folder = Folder(settings.goldens / case.id)
    return (folder.path / LOWERED).stat().st_size if folder.has(LOWERED) else 0


def _unused(settings: Settings, case_id: str, setup: Setup, prune: bool) -> Result:
    owed = Owed(case_id, setup.platform.name, setup.config.name)
    if not prune:
        remedy = listing.remedy_for_unused(case_id)
        finding = Finding(Kind.UNUSED_GOLDEN, "the golden has no case", "warning", remedy=remedy)
        return replace(judge(owed, [finding]), reason=finding.message)
    try:
        files = Folder(settings.goldens / case_id).remove()
    except NewerFormatError as error:
        return judge(owed, [Finding(error.kind, str(error))])
    return replace(judge(owed, []), files=files, reason="pruned: it had no case")
