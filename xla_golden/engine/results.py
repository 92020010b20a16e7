"""Turns a job's events into committed files and a result."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xla_golden.backends import flags
from xla_golden.backends.base import Target
from xla_golden.engine.events import (
    BudgetUsed,
    Examined,
    Keep,
    Note,
    Skip,
    SnapshotMatched,
    Task,
    Write,
)
from xla_golden.store.folder import GOLDEN, LOWERED, REFUSAL, Content, refusal_text
from xla_golden.store.golden import Refusal
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.judge import Circumstances, judge
from xla_golden.verdict.result import FileChange, Result

_STOPS = {"bad-case", "compile-error", "crash", "no-reference", "timeout"}
_SEED_IT = "Seed every random generator that the case makes, and use no clock or process id."
_NOTHING_COMPARED = "nothing was compared: the platform does not run, and no snapshot matched"


@dataclass(frozen=True)
class Recorded:
    files: dict[str, FileChange]
    #: What stopped the record, if anything did.
    failure: Finding | None
    #: Notes and findings for the check that follows.
    events: Sequence[Any]


def finish_record(task: Task, events: list[Any]) -> Recorded:
    """Commits what a record job left, or else a record of its failure."""
    if failure := _record_failure(events):
        events = [*events, *_refusal_events(task, failure)]
    return Recorded(_commit(task, events), failure, events)


def checked(
    task: Task,
    platform: str,
    target: Target,
    run: Callable[[Task], list[Any]],
    recorded: Recorded | None = None,
) -> Result:
    """Has `run` do the check, and judges its events. `recorded` came just before."""
    started = time.monotonic()
    notes = [event for event in (recorded.events if recorded else ()) if _is_aside(event)]
    if given := flags.user_flags():
        notes.append(Note(f"XLA_FLAGS={given}"))
    if task.update and target.name and flags.affecting_code(given):
        task = replace(task, update=False)
        notes.append(Note("XLA_FLAGS affects code, so the optimized snapshot was left alone"))
    failure = recorded.failure if recorded else None
    # A check would only meet these again.
    events = [] if failure and failure.kind in ("bad-case", "timeout") else run(task)
    errors = {each.kind for each in _findings_in(events) if each.severity == "error"}
    if failure and not errors & _STOPS and not any(isinstance(each, Skip) for each in events):
        events = [failure]  # the check got past the place where the record failed
    result = _result_of(task, platform, target, [*notes, *events])
    if recorded and not failure:
        result = _after_record(result, _findings_in(recorded.events))
    return replace(result, files=_commit(task, events), seconds=time.monotonic() - started)


def _is_aside(event: Any) -> bool:
    """What a record saw that no check would see again: notes, and deaths that did not recur."""
    died = isinstance(event, Finding) and event.kind in ("crash", "timeout")
    return isinstance(event, Note) or (died and event.severity == "warning")


def _result_of(task: Task, platform: str, target: Target, events: Sequence[Any]) -> Result:
    examined = [event for event in events if isinstance(event, Examined)]
    skips = [event.reason for event in events if isinstance(event, Skip)]
    where = Circumstances(
        platform,
        task.config,
        os.uname().machine,
        target.compiler,
        task.hlo,
        snapshot_matched=SnapshotMatched() in events,
        examined=frozenset(event.kind for event in examined),
        compiler_of={event.kind: event.compiler for event in examined if event.compiler},
        architecture_of={e.kind: e.architecture for e in examined if e.architecture},
        skipped=bool(skips),
    )
    status, findings = judge(_findings_in(events), task.declarations, where)
    reason = (skips[0] if skips else _NOTHING_COMPARED) if status == "skip" else ""
    notes = tuple(dict.fromkeys(event.text for event in events if isinstance(event, Note)))
    used = next((event.share for event in events if isinstance(event, BudgetUsed)), None)
    return Result(
        task.case, platform, task.config, status, findings, reason, notes, budget_used=used
    )


def _findings_in(events: Iterable[Any]) -> list[Finding]:
    return [event for event in events if isinstance(event, Finding)]


def _commit(task: Task, events: Iterable[Any]) -> dict[str, FileChange]:
    """Makes the writes among the events, and says what became of each file."""
    files: dict[str, Content] = {}
    kept: dict[str, FileChange] = {}
    for event in events:
        if isinstance(event, Write):
            files[event.name] = event.content
        elif isinstance(event, Keep):
            kept[event.name] = "unchanged"
    return kept | (task.folder.commit(files) if files else {})


def _record_failure(events: Sequence[Any]) -> Finding | None:
    """What stopped a record job before it had a golden, if anything did."""
    if any(isinstance(event, Write | Keep) and event.name == LOWERED for event in events):
        return None
    return [each for each in _findings_in(events) if each.severity == "error"][-1]


def _refusal_events(task: Task, failure: Finding) -> list[Write | Note]:
    """Records a failure in the golden's place, or beside it so that it cannot replay as a pass."""
    had_golden = task.folder.has(GOLDEN)
    if failure.kind == "bad-case":
        if not had_golden and not task.folder.has(REFUSAL):
            return []
        failure = replace(failure, message="the case could not be built or traced")  # no paths
    elif failure.kind == "crash":  # a corrupted heap ends in varying signals
        failure = replace(
            failure, message=f"the worker died while {failure.message.split(' while ')[-1]}"
        )
    write = Write(REFUSAL, refusal_text(Refusal(failure, task.declarations)))
    if not had_golden:
        return [write]
    return [
        write,
        Note(f"the earlier {GOLDEN} is kept, and replay skips it until a record succeeds"),
    ]


def _after_record(result: Result, recorded: Iterable[Finding]) -> Result:
    """Reads a check in the light of the record just before it.

    Adds the evidence that only the record saw. A program that has changed since is no longer
    out of date, but irreproducible.
    """
    details = {(each.kind, each.message): each.detail for each in recorded}
    findings = []
    for each in result.findings:
        if each.kind == "stale-golden" or (each.kind == "lowered-hlo" and each.severity == "error"):
            message = f"the case cannot be reproduced: built again, {each.message}"
            each = replace(each, kind="bad-case", message=message, remedy=_SEED_IT)
        findings.append(
            replace(each, detail=each.detail or details.get((each.kind, each.message), ""))
        )
    return replace(result, findings=tuple(findings))
