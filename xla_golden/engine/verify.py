"""Records and checks one case: runs its jobs, has each result judged, and commits the files.

The commands, pytest and `xla_snapshot` all go through `verify`.
"""

import contextlib
import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from xla_golden.backends import flags, registry
from xla_golden.backends.base import Platform
from xla_golden.engine import eager, frameworks, ignored
from xla_golden.engine.check import Event, check
from xla_golden.engine.frameworks import OtherFrameworkError, Starter, TracedBy
from xla_golden.engine.record import record
from xla_golden.engine.task import Keep, Recorded, Task, Write
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, UnusableFolderError, failed_record_text
from xla_golden.store.golden import FailedRecord
from xla_golden.verdict.finding import FATAL_KINDS, Finding, Kind
from xla_golden.verdict.judge import judge
from xla_golden.verdict.observations import Compared, Irreproducible, Note, Observation
from xla_golden.verdict.owed import Check
from xla_golden.verdict.result import FileChange, Result
from xla_golden.verdict.stages import Stage
from xla_golden.workers import activity
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Cause, Death, Outcome

#: A death in one of these stages says something about the program, and is stored as its record.
_COMPILERS_STAGES = (Stage.TRACING, Stage.LOWERING, Stage.INTERPRETING, Stage.MEASURING)


class Executor(Starter, Protocol):
    """Where jobs run: in workers, or in this process."""

    def run(
        self, platform: Platform, job: Job[Event], environment: Mapping[str, str]
    ) -> list[Outcome[Event]]:
        """Returns the outcome of each try."""

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        """Gives a folder in which a job can leave files."""


@dataclass(frozen=True)
class _Recording:
    state: Recorded = Recorded.NOT_TRIED
    #: What the check that follows could not see again.
    seen: Sequence[Observation] = ()
    #: What ended it, if it failed.
    failure: Finding | None = None
    files: Mapping[str, FileChange] = field(default_factory=dict)


def verify(
    executor: Executor, tasks: Sequence[Task], *, record: bool = False, update: bool = False
) -> list[Result]:
    """Checks one case, with a task for each platform and config.

    With `record`, writes its golden first. With `update`, each target writes its own files.
    """
    work = functools.partial(verify_as_planned, executor, record=record, update=update)
    try:
        return frameworks.following(executor, tasks, work)
    except UnusableFolderError as error:
        return [judge(tasks[0].owed, [Finding(error.kind, str(error))])]


def verify_as_planned(
    executor: Executor, tasks: Sequence[Task], *, record: bool = False, update: bool = False
) -> list[Result]:
    """Raises `OtherFrameworkError`, and writes nothing, if the tasks are for the wrong one."""
    first = tasks[0]
    if error := first.listing.error:
        stored = (
            Kind.BAD_GOLDEN
            if first.folder.has(GOLDEN) or first.folder.has(FAILED_RECORD)
            else Kind.MISSING_GOLDEN
        )
        kind = Kind.BAD_CASE if first.listing.file else stored
        return [judge(first.owed, [Finding(kind, error, detail=first.listing.traceback)])]
    if not (record or update):
        with first.folder.locked(writing=False):
            return [_check(executor, task, _Recording())[0] for task in tasks]
    with first.folder.locked(writing=True), executor.scratch() as scratch:
        # Everything is written to a draft first, so the case's files change together or not at all.
        draft, started = first.folder.draft_in(scratch), time.monotonic()
        tasks = [replace(task, folder=draft, update=update) for task in tasks]
        tracing = next((task for task in tasks if task.setup.platform.traces), tasks[0])
        recording = _record(executor, tracing) if record else _Recording()
        seconds = time.monotonic() - started
        results, keep = zip(*(_check(executor, task, recording) for task in tasks), strict=True)
        if not all(keep):
            return [replace(result, files={}) for result in results]
        head = results[0]
        recorded = {n: c for n, c in recording.files.items() if c != "unchanged"}
        files = {**recording.files, **head.files}
        files |= {name: recorded[name] for name in recorded if files[name] == "unchanged"}
        head = replace(head, files=files, seconds=head.seconds + seconds)
        changes = {
            name: c for r in (head, *results[1:]) for name, c in r.files.items() if c != "unchanged"
        }
        first.folder.commit(
            {n: None if c == "removed" else draft.path / n for n, c in changes.items()}
        )
        left_out = list(ignored.findings(first.folder.path, first.folder.own_files()))
    return [replace(head, findings=(*head.findings, *left_out)), *results[1:]]


def _check(executor: Executor, task: Task, recording: _Recording) -> tuple[Result, bool]:
    """Returns a check's result, and whether what was recorded is worth keeping."""
    started = time.monotonic()
    seen, files = _observe(executor, replace(task, recorded=recording.state), recording)
    result = replace(judge(task.owed, seen), files=files, xla_flags=flags.user_flags())
    return replace(result, seconds=time.monotonic() - started), Irreproducible() not in seen


def _record(executor: Executor, task: Task) -> _Recording:
    """Writes the golden and `lowered.hlo`. No flag of the user's reaches the reference."""
    with executor.scratch() as staging, activity.working_on(task.listing.id):
        job = functools.partial(record, task, staging)
        environment = {"XLA_FLAGS": flags.for_the_reference()}
        tries = executor.run(registry.CPU, job, environment)
        if _eager_died(tries[-1].death):
            tries = executor.run(registry.CPU, functools.partial(job, True), environment)
        seen = list(_observations(task, tries))
        errors = [each for each in seen if isinstance(each, Finding) and each.severity == "error"]
        if not errors:
            return _Recording(Recorded.SUCCEEDED, seen, files=_commit(task, tries[-1]))
    failure, files = errors[-1], {}
    seen = [each for each in seen if each != failure]
    if _is_the_programs_fault(failure):
        # A corrupted heap ends in varying signals, and the file must not vary.
        died = replace(failure, message=f"the worker died while {failure.stage}")
        stored = FailedRecord(
            died if failure.kind == Kind.CRASH else failure,
            task.owed.declarations,
            task.owed.toolchain.compiler if task.setup.platform.traces else "",
        )
        files = task.folder.commit({FAILED_RECORD: failed_record_text(stored)})
        if task.folder.has(GOLDEN):
            seen.append(
                Note(f"the earlier {GOLDEN} is kept, but is not replayed until a record succeeds")
            )
    return _Recording(Recorded.FAILED, seen, failure, files)


def _observe(
    executor: Executor, task: Task, recording: _Recording
) -> tuple[list[Observation], dict[str, FileChange]]:
    """Runs the check. Returns all that it and the record saw, and what became of its files."""
    seen, files = list(recording.seen), {}
    if task.user_flags:
        seen.append(Note(f"XLA_FLAGS={task.user_flags}"))
    if task.update and task.owed.target and task.flags_affect_code:
        task = replace(task, update=False)
        seen.append(Note("XLA_FLAGS affects code, so the optimized snapshot was left alone"))
    failure = recording.failure
    # A case that cannot be built would only fail in the same way again.
    if not failure or not (failure.kind == Kind.BAD_CASE or failure.stage == Stage.BUILDING):
        with activity.working_on(f"{task.listing.id} [{task.setup.platform.name}]"):
            tries = executor.run(
                task.setup.platform, functools.partial(check, task), task.setup.environment
            )
        seen += _observations(task, tries)
        files = _commit(task, tries[-1])
    if failure and not _check_reports_it(task, failure, seen):
        seen.append(failure)
    return seen, files


def _check_reports_it(task: Task, failure: Finding, seen: Sequence[Observation]) -> bool:
    """Whether the check reports the record's failure in its own way.

    A program that XLA refuses usually stops the interpreter too, and that is one fault.
    """
    stopped = any(
        isinstance(each, Finding) and each.kind in FATAL_KINDS and each.severity == "error"
        for each in seen
    )
    return _is_the_programs_fault(failure) and (stopped or not task.setup.platform.traces)


def _is_the_programs_fault(failure: Finding) -> bool:
    """Whether it is a verdict on the program, and not on the case's file, the disk or our code."""
    died_elsewhere = failure.stage and failure.stage not in _COMPILERS_STAGES
    return failure.kind in FATAL_KINDS and failure.declarable and not died_elsewhere


def _observations(task: Task, tries: Sequence[Outcome[Event]]) -> Iterator[Observation]:
    """Yields all that every try saw. A death only warns if a later try finished."""
    for event in (each for outcome in tries for each in outcome.events):
        if isinstance(event, TracedBy):
            raise OtherFrameworkError(event.framework)
        if not isinstance(event, Write | Keep):
            yield event
    eager_died = Compared(Check.EAGER, (eager.died(task.setup.platform.framework),))
    first, last = tries[0].death, tries[-1].death
    if first and not last:
        message = f"{first.message}, but not when tried again in a fresh process"
        yield replace(death_finding(first), severity="warning", message=message)
    elif first and last:
        for death in (
            [last] if (first.cause, first.stage) == (last.cause, last.stage) else [first, last]
        ):
            yield eager_died if _eager_died(death) else death_finding(death)


def death_finding(death: Death) -> Finding:
    """Reports a worker's death. No `xg.Known` can cover a Python exception."""
    return Finding(
        Kind.TIMEOUT if death.cause is Cause.TIMEOUT else Kind.CRASH,
        death.message,
        remedy=death.remedy,
        detail=death.detail,
        declarable=death.cause is not Cause.EXCEPTION,
        stage=death.stage,
    )


def _eager_died(death: Death | None) -> bool:
    return death is not None and death.stage == Stage.EAGER and death.cause is not Cause.EXCEPTION


def _commit(task: Task, outcome: Outcome[Event]) -> dict[str, FileChange]:
    """Makes the writes of a job that has finished, and says what became of each file."""
    events = () if outcome.death else outcome.events
    kept: dict[str, FileChange] = {e.name: "unchanged" for e in events if isinstance(e, Keep)}
    writes = {each.name: each.content for each in events if isinstance(each, Write)}
    return kept | (task.folder.commit(writes) if writes else {})
