"""Compares HLO with its snapshots, and refreshes them."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace

from xla_golden import hlo
from xla_golden.backends.base import Target
from xla_golden.engine import costs
from xla_golden.engine.events import Events, Keep, SnapshotMatched, Task, Write
from xla_golden.errors import BadGoldenError
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.store.folder import LOWERED, snapshot_name
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding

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
    """Leaves a snapshot alone if only its compiler's version, or costs within limits, changed."""
    try:
        stored = task.folder.snapshot(name)
    except BadGoldenError:
        stored = None
    rendered = fresh.render()
    same = stored and _substance(stored) == _substance(hlo.Snapshot.parse(rendered))
    if stored and same and (name == LOWERED or not costs.gated(task, name, stored, fresh)):
        return Keep(name)
    return Write(name, rendered)


def check_lowered(task: Task, recorded: str, fresh: hlo.Snapshot | None) -> Events:
    """`recorded` is the golden's program; `fresh` is None where the program is still that."""
    try:
        stored = task.folder.snapshot(LOWERED)
    except BadGoldenError as error:
        yield Finding(error.kind, str(error))
        return
    remedy = _if_intended(task)
    if stored is None:
        yield Finding("missing-hlo", f"{LOWERED} is missing", remedy=f"Run: {task.record_command}")
    if fresh and fresh.body != recorded:
        if stored and stored.body == fresh.body:
            message = f"{LOWERED} is newer than golden.h5: they come from different records"
            yield Finding("bad-golden", message, remedy=f"Run: {task.record_command}")
        else:
            yield _changed(
                "lowered-hlo", LOWERED, stored or hlo.Snapshot(recorded, {}, {}), fresh, remedy
            )
    elif stored and stored.body != recorded:
        yield _changed("lowered-hlo", LOWERED, stored, replace(stored, body=recorded), remedy)


def check_optimized(
    task: Task, target: Target, fresh: hlo.Snapshot, count: Callable[[], dict[str, int]]
) -> Events:
    """Compares with the target's snapshot, or writes it. `count` is called only if costs matter."""
    assert target.name is not None
    name = snapshot_name(target.name, task.config)

    @functools.cache
    def with_costs() -> hlo.Snapshot:
        return replace(fresh, notes={**fresh.notes, **{k: str(v) for k, v in count().items()}})

    if task.update:
        yield refreshed(task, name, with_costs())
        yield SnapshotMatched()
        return
    try:
        stored = task.folder.snapshot(name)
    except BadGoldenError as error:
        yield Finding(error.kind, str(error))
        return
    if task.max_growth:
        yield from (
            costs.gated(task, name, stored, with_costs()) if stored else costs.ungated(task, name)
        )
    if stored is None:
        yield Finding(
            "missing-hlo",
            f"there is no snapshot {name}, so the optimized HLO was not compared",
            "error" if task.snapshot_required else "warning",
            remedy=f"Run: {task.record_command}",
        )
    elif stored.body != fresh.body:
        yield _changed("optimized-hlo", name, stored, with_costs(), _if_intended(task))
    else:
        yield SnapshotMatched()


def check_other_targets(task: Task, target: Target, recorded: str) -> Events:
    """Warns of snapshots that were compiled from an earlier program, without their compilers."""
    own = snapshot_name(target.name or "", task.config)
    for name in sorted(set(task.folder.snapshot_names()) - {LOWERED, own}):
        try:
            stored = task.folder.snapshot(name)
        except BadGoldenError:
            continue  # its own platform's check reports it
        if stored and stored.notes.get("program") not in (None, program_digest(recorded)):
            message = f"{name} is outdated: it was compiled from an earlier program"
            remedy = "Record the case on that platform, or delete the file."
            yield Finding("optimized-hlo", message, "warning", remedy=remedy)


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


def _if_intended(task: Task) -> str:
    return f"If the change is intended, run: {task.record_command}"


def _changed(kind: str, name: str, old: hlo.Snapshot, new: hlo.Snapshot, remedy: str) -> Finding:
    comparison = hlo.compare(old, new)
    return Finding(
        kind,
        f"the HLO differs from {name}\n{comparison.summary()}",
        remedy=remedy,
        detail=hlo.bounded_diff(old, new),
        evidence=hlo_change(name, old, new, comparison),
    )
