"""`record` and `check` over many cases at once."""

import functools
import itertools
import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from xla_golden.cache.jobs import Cache
from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.engine import listing, setups, sharing
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup, Task, plan
from xla_golden.engine.verify import verify
from xla_golden.errors import NewerFormatError, UsageError
from xla_golden.store.folder import LOWERED, Folder, clear_partial_files
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.judge import judge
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


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run. `run` has what finished, and a failure for each case that did not."""

    def __init__(self, run: Run) -> None:
        self.run = run


def runner_for(settings: Settings, request: Request) -> Runner:
    return Runner(settings, Cache(settings.root), reuse=request.changed)


def run(
    settings: Settings, request: Request, progress: Progress = no_progress, *, record: bool = False
) -> Run:
    """Does as `run_with`, with workers of its own."""
    with runner_for(settings, request) as runner:
        return run_with(runner, request, progress, record=record)


def run_with(
    runner: Runner,
    request: Request,
    progress: Progress = no_progress,
    *,
    record: bool = False,
    prune: bool = False,
    on_result: Callable[[Result], None] = lambda _: None,
) -> Run:
    """Checks the cases. With `record`, writes snapshots and, if a platform traces, goldens.

    `on_result` gets each result as soon as it is known.
    """
    progress("Starting", 0, 0)
    settings = runner.settings
    pairs = setups.pairs(settings, request.platforms, request.configs)
    traces = any(platform.traces for platform, _ in pairs)
    if traces or prune:
        selection.require_models(settings)
    started = setups.started(runner, pairs)
    runner.records = record
    if record and traces:
        progress("Loading the interpreter (its first use builds it)", 0, 0)
        runner.require_interpreter()
    progress("Finding the cases", 0, 0)
    cases = _selected(runner, request.selection, traces or prune, prune)
    setups.require_working_configs(runner, started, cases)
    required, split = _required(settings, [c for c in cases if not (c.error or c.unused)]), None
    if shard := request.shard:
        ids = tuple(sorted({each.id for each in cases}))
        columns = tuple((setup.platform.name, setup.config.name) for setup in started)
        own, split = set(shard.part_of(ids)), Split(shard.index, shard.count, ids, columns)
        cases = [each for each in cases if each.id in own]
    clear_partial_files(settings.goldens)
    planned = [
        [plan(settings, c, setup) for setup in (started[:1] if c.error or c.unused else started)]
        for c in sorted(cases, key=functools.partial(_size, settings), reverse=True)
    ]
    # One record serves all of a case's platforms, while checks run side by side.
    batches = planned if record else [[task] for tasks in planned for task in tasks]
    finished: dict[int, list[Result]] = {}

    def work(tasks: Sequence[Task]) -> list[Result]:
        if prune and request.selection.may_prune(tasks[0].listing):
            return [_pruned(tasks[0])]
        return verify(runner, tasks, record=record and traces, update=record)

    def keep(position: int, results: list[Result]) -> None:
        finished[position] = results
        for result in results:
            on_result(result)

    def so_far() -> Run:
        own = (finished.get(i) or map(_unfinished, tasks) for i, tasks in enumerate(batches))
        results = sorted(itertools.chain(*own), key=lambda result: result.case)
        return Run(tuple(results), split, required)

    try:
        jobs = [functools.partial(work, tasks) for tasks in batches]
        in_parallel(
            runner, jobs, request.jobs, "Recording" if record else "Checking", progress, keep
        )
    except KeyboardInterrupt as interrupt:
        raise Interrupted(so_far()) from interrupt
    for name in {each.capture for each in cases if each.captured and record and traces}:
        change = runner.captured(settings.captures[name]).save_sharing(each.id for each in cases)
        first = next(finished[i] for i, e in enumerate(batches) if e[0].listing.capture == name)
        beside = posixpath.relpath(f"{name}/{sharing.FILE}", first[0].case)
        first[0] = replace(first[0], files={**first[0].files, beside: change})
    return so_far()


def setups_for(runner: Runner, request: Request) -> list[Setup]:
    """Raises `UsageError` unless every platform and config that was asked for works here."""
    return setups.started(runner, setups.pairs(runner.settings, request.platforms, request.configs))


def in_parallel(
    runner: Runner,
    work: Sequence[Callable[[], T]],
    jobs: int | None,
    doing: str,
    progress: Progress,
    on_done: Callable[[int, T], None] = lambda *_: None,
) -> list[T]:
    """Returns the results in the order of `work`. `on_done` gets each at once, by position."""
    progress(doing, 0, len(work))
    with ThreadPoolExecutor(jobs or resources.workers()) as threads:
        futures = {threads.submit(each): position for position, each in enumerate(work)}
        try:
            for done, future in enumerate(as_completed(futures), 1):
                on_done(futures[future], future.result())
                progress(doing, done, len(work))
        except BaseException:
            # Ending the workers frees the threads. One that is committing files finishes first.
            threads.shutdown(wait=False, cancel_futures=True)
            runner.close()
            raise
    return [future.result() for future in futures]


def _selected(runner: Runner, wanted: Selection, from_models: bool, prune: bool) -> list[Listing]:
    """Returns the chosen cases, and the chosen goldens that have no case."""
    # With no case at all, the folder is more likely wrong than empty: prune only what is named.
    named = prune and bool(wanted.patterns)
    captured = listing.in_captures(runner, wanted) if from_models else []
    if named or captured:
        listings = [*listing.in_models(runner), *(each for each in captured if not each.unused)]
    else:
        listings = listing.cases(runner, from_models, wanted)
    if from_models and listings:
        setups.require_known_tags(runner.settings, listings)
    if prune and (broken := [each for each in listings if each.error]):
        raise UsageError(f"--prune cannot tell which goldens are unused: {broken[0].error}")
    unused = listing.unused(runner.settings, listings) if from_models else []
    unused = [each for each in unused if not prune or wanted.allows_pruning(each.id)]
    return wanted.apply([*listings, *unused, *(each for each in captured if each.unused)])


def _required(settings: Settings, cases: Sequence[Listing]) -> Required:
    targets: dict[str, list[str]] = {}
    for each in cases:
        for target in settings.targets_required_for(each.declarations.tags):
            targets.setdefault(target, []).append(each.id)
    return Required(dict.fromkeys(settings.platforms, tuple(each.id for each in cases)), targets)


def _size(settings: Settings, case: Listing) -> int:
    """Guesses how long a case takes, so that the longest start first and no core idles."""
    folder = Folder(settings.goldens / case.id)
    return (folder.path / LOWERED).stat().st_size if folder.has(LOWERED) else 0


def _unfinished(task: Task) -> Result:
    message = "the run was interrupted before this case was checked"
    return judge(task.owed, [Fact(Kind.INTERRUPTED, message)])


def _pruned(task: Task) -> Result:
    owed = replace(task.owed, checks={})
    try:
        files = task.folder.remove()
    except NewerFormatError as error:
        return judge(owed, [Fact(error.kind, str(error))])
    return replace(judge(owed, []), files=files, reason="pruned: it had no case")
