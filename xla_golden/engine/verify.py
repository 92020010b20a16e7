"""The life of a case: `check` compares it with its files, and `verify` can record them first.

The commands, pytest and `xla_snapshot` all come here, with tasks from `task.plan`.
"""

import contextlib
import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from xla_golden.backends import flags, registry
from xla_golden.cache.jobs import Key, Miss
from xla_golden.engine import eager, fingerprints, frameworks, ignored, listing
from xla_golden.engine.frameworks import Event, TracedBy
from xla_golden.engine.observe import observe
from xla_golden.engine.record import write_golden
from xla_golden.engine.runner import Runner, compiler_of
from xla_golden.engine.task import Recorded, Task
from xla_golden.engine.tracing import AT_LINE
from xla_golden.errors import BadGoldenError
from xla_golden.store.folder import (
    FAILED_RECORD,
    GOLDEN,
    KNOWN_SUFFIX,
    LOWERED,
    Draft,
    UnusableFolderError,
    failed_record_text,
    file_stem,
)
from xla_golden.store.golden import FailedRecord
from xla_golden.verdict.finding import FATAL_KINDS, Advice, Advisory, Fact, Kind, rated
from xla_golden.verdict.judge import judge
from xla_golden.verdict.observations import (
    Compared,
    Irreproducible,
    Note,
    Observation,
    ProgramSeen,
    RanOn,
    Refreshed,
    all_of,
    last_of,
)
from xla_golden.verdict.owed import Check
from xla_golden.verdict.result import FileChange, Result
from xla_golden.verdict.stages import Stage
from xla_golden.workers import activity
from xla_golden.workers.worker import Cause, Death, Outcome

#: A death in one of these stages says something about the program, and is stored as its record.
_COMPILERS_STAGES = (Stage.TRACING, Stage.LOWERING, Stage.INTERPRETING, Stage.MEASURING)
#: The deaths that a program or a compiler can be blamed for.
_FAULTS = (Cause.CRASH, Cause.TIMEOUT)
_UNCHANGED: FileChange = "unchanged"


def check(runner: Runner, task: Task) -> Result:
    """Checks one case on one platform under one config. Changes no file of the project's."""
    started = time.monotonic()
    if fault := listing.why_unusable(task.listing, task.folder):
        return judge(task.owed, [fault])
    only_costs = not (task.setup.platform.traces or task.owed.has_data)
    if only_costs and task.listing.can_be_built and not task.folder.has(FAILED_RECORD):
        return _replay_fresh_trace(runner, task, started)
    key = _cache_key(task)
    if not isinstance(stored := runner.stored(key), Miss):  # nothing that it depends on changed
        return replace(_judged(task, _observations(task, [stored]), started), cached=True)
    task, tries = frameworks.run_where_traced(runner, task, observe)
    result = _judged(task, _observations(task, tries), started)
    runner.store(task.setup.platform, key, tries[0], failed=result.status == "fail")
    return replace(result, ran_because=stored.reason)


def _replay_fresh_trace(runner: Runner, task: Task, started: float) -> Result:
    """Compiles a program with no data as it is now, since its costs here are all that it guards."""
    with runner.scratch() as scratch:
        draft = task.folder.draft_in(scratch)
        failure = _record(runner, task, draft).failure
        if not failure and draft.has_data():
            message = "it has data now, and its golden has none"
            failure = Fact(Kind.STALE_GOLDEN, message, remedy=task.record_if_intended)
        if failure:
            return _judged(task, [task.setup.ran_on, failure], started)
        stems = tuple(name.removesuffix(".hlo") for name in draft.names(".hlo"))
        own = replace(task, folder=draft, recorded_with=stems, traced_afresh=True)
        own, tries = frameworks.run_where_traced(runner, own, observe)
        return _judged(own, _observations(own, tries), started)


@dataclass(frozen=True)
class _Recording:
    """What became of the attempt to write a golden."""

    state: Recorded = Recorded.NOT_TRIED
    #: What the check that follows could not see again.
    seen: Sequence[Observation] = ()
    #: What ended it, if it failed.
    failure: Fact | None = None


def verify(
    runner: Runner, tasks: Sequence[Task], *, record: bool = False, update: bool = False
) -> list[Result]:
    """Checks one case, with a task for each platform and config.

    With `record`, writes its golden first. With `update`, each target writes its own files. All
    go into a draft of the case's folder, so that they change together or not at all.
    """
    first = tasks[0]
    if not (record or update) or listing.why_unusable(first.listing, first.folder):
        return [check(runner, task) for task in tasks]
    started, results, refreshed, is_reproducible = time.monotonic(), [], [], True
    stems = (*first.recorded_with, *(task.setup.stem for task in tasks if update))
    try:
        with runner.scratch() as scratch:
            draft = first.folder.draft_in(scratch)
            tracing = next((task for task in tasks if task.setup.platform.traces), first)
            recording = _record(runner, tracing, draft) if record else _Recording()
            for task in tasks:
                own = replace(task.in_folder(draft), recorded=recording.state, recorded_with=stems)
                seen = _observe(runner, replace(own, draft=draft if update else None), recording)
                is_reproducible &= Irreproducible() not in seen
                results.append(_judged(own, seen, started))
                refreshed += [each.file for each in all_of(Refreshed, seen)]
                started = time.monotonic()
            if not is_reproducible:
                return results
            changes = draft.commit_to_original()
    except UnusableFolderError as error:
        return [judge(first.owed, [Fact(error.kind, str(error))])]
    head, *others = _with_files(results, dict.fromkeys(refreshed, _UNCHANGED) | changes)
    left_out = ignored.findings(first.folder.path, first.folder.own_files())
    return [replace(head, findings=(*head.findings, *left_out)), *others]


def death_finding(death: Death) -> Fact:
    """Reports a worker's death. No `xg.Known` covers a Python exception, or a kill from outside."""
    return Fact(
        Kind.TIMEOUT if death.cause is Cause.TIMEOUT else Kind.CRASH,
        death.message,
        remedy=death.remedy,
        detail=death.detail,
        declarable=death.cause in _FAULTS,
        stage=death.stage,
    )


def _judged(task: Task, seen: Iterable[Observation], started: float) -> Result:
    flagged = [Note(f"XLA_FLAGS={task.user_flags}")] if task.user_flags else []
    result = judge(task.owed, [*flagged, *seen])
    return replace(result, xla_flags=task.user_flags, seconds=time.monotonic() - started)


def _observations(task: Task, tries: Sequence[Outcome[Event]]) -> Iterator[Observation]:
    """Yields all that every try saw, and every death.

    A later try that finishes makes up only for a kill from outside.
    """
    for event in (each for outcome in tries for each in outcome.events):
        if isinstance(event, TracedBy):
            message = "it is a JAX program in one build, and TensorFlow's in the next"
            yield Fact(Kind.BAD_CASE, message)
        else:
            yield event
    deaths = {(each.death.cause, each.death.stage): each.death for each in tries if each.death}
    for death in deaths.values():
        again = f"{death.message}, but not when tried again in a fresh process"
        if tries[-1].death and _is_eagers(death):
            yield Compared(Check.EAGER, (eager.died(task.setup.platform.framework),))
        elif tries[-1].death:
            yield death_finding(death)
        elif death.cause is Cause.KILLED:
            yield Advisory(Kind.CRASH, again, Advice.KILLED_FROM_OUTSIDE, detail=death.detail)
        else:
            remedy = f'Find its cause, or declare it with xg.Known("{death_finding(death).kind}"'
            remedy = f"{death.remedy} {remedy}, ..., strict=False).".strip()
            yield replace(death_finding(death), message=again, remedy=remedy)


def _is_eagers(death: Death | None) -> bool:
    return death is not None and death.stage == Stage.EAGER and death.cause in _FAULTS


def _record(runner: Runner, task: Task, draft: Draft) -> _Recording:
    """Writes the golden and `lowered.hlo` into the draft, or else why there are none.

    No flag of the user's reaches the reference.
    """
    job = functools.partial(write_golden, replace(task, folder=draft, draft=draft))
    environment = {"XLA_FLAGS": flags.for_the_reference()}
    with activity.working_on(task.listing.id):
        tries = runner.run(registry.CPU, job, environment, task.batched)
        if _is_eagers(tries[-1].death):  # which the golden then stores
            tries = [each for each in tries if not _is_eagers(each.death)]
            tries += runner.run(registry.CPU, functools.partial(job, True), environment)
    seen, last = list(_observations(task, tries)), tries[-1]
    errors = _errors([*last.events, *([death_finding(last.death)] if last.death else [])])
    if not errors:
        return _Recording(Recorded.SUCCEEDED, [*seen, Refreshed(GOLDEN), Refreshed(LOWERED)])
    draft.reset()
    failure = errors[-1]
    seen = [each for each in seen if each != failure]
    if not _is_the_programs_fault(failure):
        return _Recording(Recorded.FAILED, seen, failure)
    draft.write(FAILED_RECORD, failed_record_text(_failed_record(runner, task, failure, seen)))
    if draft.has(GOLDEN):
        seen += [Note(f"the earlier {GOLDEN} is kept, but is not replayed until a record succeeds")]
    return _Recording(Recorded.FAILED, [*seen, Refreshed(FAILED_RECORD)], failure)


def _failed_record(
    runner: Runner, task: Task, failure: Fact, seen: Sequence[Observation]
) -> FailedRecord:
    if failure.kind == Kind.CRASH:  # A corrupted heap ends in varying signals.
        failure = replace(failure, message=f"the worker died while {failure.stage}")
    failure = replace(failure, message=failure.message.partition(AT_LINE)[0])
    if traced_on := last_of(RanOn, seen):
        compiler = traced_on.toolchain.compiler
    else:
        compiler = frameworks.as_expected(runner, task).setup.target.compiler
    digests = (last_of(ProgramSeen, seen) or ProgramSeen(True)).fingerprints
    with contextlib.suppress(BadGoldenError):
        if (old := task.folder.failed_record()) and old.compiler == compiler:
            digests = fingerprints.to_store(digests, old.fingerprints)
    return FailedRecord(rated(failure), task.owed.declarations, compiler, digests)


def _observe(runner: Runner, task: Task, recording: _Recording) -> list[Observation]:
    """Runs the check that follows a record. Returns all that the two saw."""
    seen, failure = list(recording.seen), recording.failure
    if task.draft and task.setup.target.name and task.flags_affect_code:
        seen.append(Note("XLA_FLAGS affects code, so the optimized snapshot was left alone"))
    if failure and (failure.kind == Kind.BAD_CASE or failure.stage == Stage.BUILDING):
        return [*seen, task.setup.ran_on, failure]  # it would only fail in the same way again
    task, tries = frameworks.run_where_traced(runner, task, observe)
    checked = list(_observations(task, tries))
    # A program that XLA refuses usually stops the interpreter too, and that is one fault.
    stopped = any(each.kind in FATAL_KINDS for each in _errors(checked))
    if failure and not (
        _is_the_programs_fault(failure) and (stopped or not task.setup.platform.traces)
    ):
        checked.append(failure)
    return [*seen, *checked]


def _errors(seen: Sequence[object]) -> list[Fact]:
    return [each for each in all_of(Fact, seen) if not isinstance(each, Advisory)]


def _is_the_programs_fault(failure: Fact) -> bool:
    """Whether it is a verdict on the program, and not on the case's file, the disk or our code."""
    died_elsewhere = failure.stage and failure.stage not in _COMPILERS_STAGES
    return failure.kind in FATAL_KINDS and failure.declarable and not died_elsewhere


def _with_files(results: Sequence[Result], files: dict[str, FileChange]) -> list[Result]:
    """Gives each result its target's files, and the first all others."""
    remaining, own = dict(files), []
    for result in results:
        stem = file_stem(result.target or result.platform, result.config)
        names = [name for name in (f"{stem}.hlo", stem + KNOWN_SUFFIX) if name in remaining]
        own.append({name: remaining.pop(name) for name in names})
    own[0] = remaining | own[0]
    return [replace(result, files=files) for result, files in zip(results, own, strict=True)]


def _cache_key(task: Task) -> Key:
    """The last part holds everything. The others only give a change a better name."""
    setup = task.setup
    given = {
        "the settings": task.settings,
        **compiler_of(setup.platform, setup.environment["XLA_FLAGS"]),
        "the compiler": setup.target,
        "its tags or declarations": task.listing,
        "the comparisons that it owes": task,
    }
    return Key(("check", task.listing.id, setup.platform.name, setup.config.name), given)
