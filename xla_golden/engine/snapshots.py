"""Compares HLO with its snapshots, and refreshes them."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from xla_golden import hlo
from xla_golden.backends import flags
from xla_golden.backends.base import Executable, Optimized
from xla_golden.engine import costs, expectations
from xla_golden.engine.task import Keep, Task, Write
from xla_golden.errors import BadGoldenError
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.store.folder import LOWERED
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding, Kind, Severity
from xla_golden.verdict.observations import Compared, NotCompared, Observation
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

# The bounds of a finding's evidence.
_CHANGES_KEPT, _SENTENCE = 20, 600
_DIFF_LINES, _DIFF_CHARACTERS = 200, 24_000


def program_digest(review_text: str) -> str:
    return hashlib.sha256(review_text.encode()).hexdigest()[:16]


def review(text: HloText, lowered: Lowered, rename: Callable[[str], str] = str) -> hlo.Review:
    form = hlo.review_form(
        text.text, parameters=lowered.parameters, results=lowered.results, constants=text.constants
    )
    return replace(form, origins={name: rename(place) for name, place in form.origins.items()})


def refreshed(task: Task, name: str, fresh: hlo.Snapshot) -> Write | Keep:
    """Leaves a snapshot alone if only its compiler's version, or costs within limits, changed.

    A changed one keeps the stored one's names, so that its diff is small.
    """
    try:
        stored = task.folder.snapshot(name)
    except BadGoldenError:
        stored = None
    fresh = hlo.named_after(fresh, stored) if stored else fresh
    rendered = fresh.render()
    same = stored and _substance(stored) == _substance(hlo.Snapshot.parse(rendered))
    if stored and same and (name == LOWERED or not costs.over_limits(task, name, stored, fresh)):
        return Keep(name)
    return Write(name, rendered)


def compare_lowered(task: Task, recorded: str, fresh: hlo.Snapshot | None) -> Iterator[Observation]:
    """Holds the program, the golden's program `recorded` and `lowered.hlo` against each other.

    `fresh` is None where the program is known to be the recorded one.
    """
    try:
        stored = task.folder.snapshot(LOWERED)
    except BadGoldenError as error:
        yield Finding(error.kind, str(error))
        return
    found, remedy = [], f"Run: {task.golden_command}"
    if stored is None:
        found.append(Finding(Kind.MISSING_HLO, f"{LOWERED} is missing", remedy=remedy))
    if fresh and fresh.body != recorded:
        if stored and hlo.same_program(stored.body, fresh.body):
            message = f"{LOWERED} is newer than golden.h5: they come from different records"
            found.append(Finding(Kind.BAD_GOLDEN, message, remedy=remedy))
        else:
            old = stored or hlo.Snapshot(recorded)
            found.append(_changed(task, Kind.LOWERED_HLO, LOWERED, old, fresh))
    elif stored and not hlo.same_program(stored.body, recorded):
        found.append(
            _changed(task, Kind.LOWERED_HLO, LOWERED, stored, replace(stored, body=recorded))
        )
    yield Compared(Check.LOWERED_HLO, tuple(found))


def compare_optimized(
    task: Task,
    executable: Executable,
    lowered: Lowered,
    source: str,
    recorded: str,
    rename: Callable[[str], str] = str,
) -> Iterator[Observation | Write | Keep]:
    """Holds the optimized HLO and its costs against the target's snapshot, or writes that. Then
    holds the HLO against the case's rules.

    `source` is the program that was compiled, and `recorded` the golden's, both in review form.
    """

    @functools.cache
    def read() -> tuple[Optimized, hlo.Review] | None:
        enter_stage(Stage.READING_OPTIMIZED)
        optimized = executable.optimized()
        return (optimized, review(optimized.hlo, lowered, rename)) if optimized else None

    yield from _compare_with_snapshot(task, read, source, recorded)
    yield from expectations.compare(task, source, lambda: got[1] if (got := read()) else None)


def _compare_with_snapshot(
    task: Task, read: Callable[[], tuple[Optimized, hlo.Review] | None], source: str, recorded: str
) -> Iterator[Observation | Write | Keep]:
    name, gated = f"{task.setup.stem}.hlo", Check.COST in task.owed.checks
    if task.owed.hlo == "off" and not task.update and not gated:
        return
    yield from _outdated_on_other_targets(task, name, recorded)
    if Check.OPTIMIZED_HLO not in task.owed.checks:
        return
    if (got := read()) is None:
        for check in (Check.OPTIMIZED_HLO, Check.COST):
            yield NotCompared(check, "the platform gave no optimized HLO")
        return
    optimized, form = got
    notes = {"program": program_digest(source), "compiler": task.setup.target.compiler}
    if in_force := flags.affecting_code(task.setup.environment["XLA_FLAGS"]):
        notes["flags"] = " ".join(in_force)
    if (moved := hlo.traffic(form.text)) and moved.counts:
        notes["collectives"] = str(moved)

    @functools.cache
    def with_costs() -> hlo.Snapshot:
        counted = {key: str(number) for key, number in costs.of(task, optimized).items()}
        return hlo.Snapshot(form.text, notes | counted, form.origins)

    if task.update:
        yield refreshed(task, name, with_costs())
        yield from (Compared(c, remark="just recorded") for c in (Check.OPTIMIZED_HLO, Check.COST))
        return
    try:
        stored = task.folder.snapshot(name)
    except BadGoldenError as error:
        yield Finding(error.kind, str(error))
        return
    if stored is None:
        yield from _missing(task, name, gated)
        return
    same = hlo.same_program(stored.body, form.text)
    found = () if same else (_changed(task, Kind.OPTIMIZED_HLO, name, stored, with_costs()),)
    yield Compared(Check.OPTIMIZED_HLO, found)
    if gated:
        fresh = replace(with_costs(), body=stored.body) if same else with_costs()
        yield Compared(Check.COST, tuple(costs.over_limits(task, name, stored, fresh)))


def _missing(task: Task, name: str, gated: bool) -> Iterator[NotCompared]:
    severity: Severity = "error" if task.owed.required else "warning"
    reason = f"there is no snapshot {name}"
    rows = [(Check.OPTIMIZED_HLO, Kind.MISSING_HLO, "the optimized HLO was not compared")]
    rows += [(Check.COST, Kind.COST, "the limits on growth were not checked")] if gated else []
    for check, kind, effect in rows:
        finding = Finding(kind, f"{reason}, so {effect}", severity, remedy=task.run_record)
        yield NotCompared(check, reason, (finding,))


def _outdated_on_other_targets(task: Task, own: str, recorded: str) -> Iterator[Finding]:
    """Warns of snapshots that were compiled from an earlier program, without their compilers."""
    for name in sorted(set(task.folder.names(".hlo")) - {LOWERED, own}):
        try:
            stored = task.folder.snapshot(name)
        except BadGoldenError:
            continue  # its own platform's check reports it
        if stored and stored.notes.get("program") not in (None, program_digest(recorded)):
            message = f"{name} is outdated: it was compiled from an earlier program"
            remedy = "Record the case with that file's platform and config, or delete the file."
            yield Finding(Kind.OPTIMIZED_HLO, message, "warning", remedy=remedy)


def hlo_change(
    name: str, old: hlo.Snapshot, new: hlo.Snapshot, comparison: hlo.Comparison
) -> HloChange:
    changes = comparison.changes[:_CHANGES_KEPT]
    diff = hlo.bounded_diff(old, new, _DIFF_LINES, context=2, comments=True)
    return HloChange(
        name,
        tuple((change.text[:_SENTENCE], change.group[:_SENTENCE]) for change in changes),
        len(comparison.changes) - len(changes),
        tuple((f.name, f.before, f.after) for f in comparison.figures),
        comparison.cause,
        hlo.shortened(diff, _DIFF_CHARACTERS),
    )


def _substance(snapshot: hlo.Snapshot) -> object:
    return snapshot.body, snapshot.notes.get("program"), dict(snapshot.origins)


def _changed(task: Task, kind: Kind, name: str, old: hlo.Snapshot, new: hlo.Snapshot) -> Finding:
    comparison = hlo.compare(old, new)
    return Finding(
        kind,
        f"the HLO differs from {name}\n{comparison.summary()}",
        remedy=task.record_if_intended if name == LOWERED else task.record_if_compiled_as_intended,
        detail=hlo.bounded_diff(old, new),
        evidence=hlo_change(name, old, new, comparison),
    )
