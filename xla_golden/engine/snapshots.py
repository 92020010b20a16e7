"""Compares HLO with its snapshots, and refreshes them."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from xla_golden import hlo
from xla_golden.backends import flags
from xla_golden.backends.base import Executable, Optimized
from xla_golden.cases.frameworks import jax_target, without_framework
from xla_golden.engine import costs, expectations
from xla_golden.engine.task import Recorded, Task
from xla_golden.errors import BadGoldenError
from xla_golden.hlo import dataflow
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.store.folder import LOWERED, file_stem
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Advice, Advisory, Fact, Kind
from xla_golden.verdict.observations import Compared, NotCompared, Observation, Refreshed
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

# The bounds of a finding's evidence.
_CHANGES_KEPT, _SENTENCE, _LINES = 20, 600, 5
_DIFF_LINES, _DIFF_CHARACTERS = 200, 24_000


def program_digest(review_text: str) -> str:
    return hashlib.sha256(review_text.encode()).hexdigest()[:16]


def review(text: HloText, lowered: Lowered, rename: Callable[[str], str] = str) -> hlo.Review:
    form = hlo.review_form(
        text.text, parameters=lowered.parameters, results=lowered.results, constants=text.constants
    )
    return replace(form, origins={name: rename(place) for name, place in form.origins.items()})


def refresh(task: Task, name: str, fresh: hlo.Snapshot) -> None:
    """Writes a snapshot, unless only its compiler's version, or costs within limits, changed.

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
        return
    assert task.draft is not None
    task.draft.write(name, rendered)


def compare_lowered(
    task: Task,
    recorded: str,
    fresh: hlo.Snapshot | None,
    with_lines: Callable[[], hlo.Snapshot] | None = None,
) -> Iterator[Observation]:
    """Holds the program, the golden's program `recorded` and `lowered.hlo` against each other.

    `fresh` is None where the program is known to be the recorded one. `with_lines` gives it with
    the user's lines as its origins.
    """
    try:
        stored = task.folder.snapshot(LOWERED)
    except BadGoldenError as error:
        yield Fact(error.kind, str(error))
        return
    found, remedy = [], f"Run: {task.golden_command}"
    if stored is None:
        found.append(Fact(Kind.MISSING_HLO, f"{LOWERED} is missing", remedy=remedy))
    if fresh and fresh.body != recorded:
        if stored and hlo.same_program(stored.body, fresh.body):
            message = f"{LOWERED} is newer than golden.h5: they come from different records"
            found.append(Fact(Kind.BAD_GOLDEN, message, remedy=remedy))
        else:
            old = stored or hlo.Snapshot(recorded)
            is_shown = with_lines and task.owed.hlo != "off"
            lines = hlo.changed_lines(old, fresh, with_lines()) if is_shown and with_lines else []
            found.append(_changed(task, Kind.LOWERED_HLO, LOWERED, old, fresh, lines))
    elif stored and not hlo.same_program(stored.body, recorded):
        found.append(
            _changed(task, Kind.LOWERED_HLO, LOWERED, stored, replace(stored, body=recorded))
        )
    yield Compared(Check.LOWERED_HLO, tuple(found))


def compare_lowered_alone(task: Task, fresh: hlo.Snapshot) -> Iterator[Observation]:
    """Holds a program that has no golden against `lowered.hlo`, which its record writes first."""
    if task.draft and task.recorded is Recorded.FAILED and task.setup.platform.name == "cpu":
        refresh(task, LOWERED, fresh)
        yield Refreshed(LOWERED)
    yield from compare_lowered(task, fresh.body, None)


def compare_optimized(
    task: Task,
    executable: Executable,
    lowered: Lowered,
    source: str,
    recorded: str | None,
    rename: Callable[[str], str] = str,
) -> Iterator[Observation]:
    """Holds the optimized HLO and its costs against the target's snapshot, or writes that. Then
    holds the HLO against the case's rules.

    `source` is the program that was compiled, and `recorded` any golden's, both in review form.
    """

    @functools.cache
    def read() -> tuple[Optimized, hlo.Review] | None:
        enter_stage(Stage.READING_OPTIMIZED)
        optimized = executable.optimized()
        return (optimized, review(optimized.hlo, lowered, rename)) if optimized else None

    @functools.cache
    def with_costs() -> hlo.Snapshot:
        optimized, form = read() or (None, None)
        assert optimized and form
        notes = {"program": program_digest(source), "compiler": task.setup.target.compiler}
        if in_force := flags.affecting_code(task.setup.environment["XLA_FLAGS"]):
            notes["flags"] = " ".join(in_force)
        if (moved := hlo.traffic(form.text)) and moved.counts:
            notes["collectives"] = str(moved)
        rows = (
            {}
            if task.owed.has_data
            else costs.footprint_of(task, optimized, lowered, source, form.text)
        )
        return hlo.Snapshot(
            form.text, notes | costs.notes(optimized, form.text), form.origins, rows
        )

    yield from _compare_with_snapshot(task, read, with_costs, recorded)
    if Check.CAPACITY in task.owed.checks and read():
        yield costs.against_capacity(task, with_costs())
    yield from expectations.compare(task, source, lambda: got[1] if (got := read()) else None)


def _compare_with_snapshot(
    task: Task,
    read: Callable[[], tuple[Optimized, hlo.Review] | None],
    with_costs: Callable[[], hlo.Snapshot],
    recorded: str | None,
) -> Iterator[Observation]:
    name, gated = f"{task.setup.stem}.hlo", Check.COST in task.owed.checks
    writes = task.draft is not None and not task.flags_affect_code
    if task.owed.hlo == "off" and not writes and not gated:
        return
    if recorded is not None:
        yield from _outdated_on_other_targets(task, name, recorded)
    if Check.OPTIMIZED_HLO not in task.owed.checks:
        return
    if (got := read()) is None:
        for check in (Check.OPTIMIZED_HLO, Check.COST):
            yield NotCompared(check, "the platform gave no optimized HLO")
        return
    _, form = got
    if writes:
        refresh(task, name, with_costs())
        yield Refreshed(name)
        yield from (Compared(c, remark="just recorded") for c in (Check.OPTIMIZED_HLO, Check.COST))
        return
    try:
        stored = task.folder.snapshot(name)
    except BadGoldenError as error:
        yield Fact(error.kind, str(error))
        return
    if stored is None:
        # A case with no data would have nothing compared, and `cpu` has the same compiler for JAX.
        twin = jax_target(name.removeprefix("pjrt-"))
        stored = None if task.owed.has_data else task.folder.snapshot(twin)
        yield from _missing(task, name, gated and not stored)
        if stored:
            yield Compared(
                Check.COST,
                tuple(costs.over_limits(task, twin, stored, with_costs())),
                f"against {twin}",
            )
        return
    same = hlo.same_program(stored.body, form.text) or (
        not task.owed.has_data
        and stored.notes.get("program") != with_costs().notes["program"]
        and dataflow.same_but_for_names(stored.body, form.text)
    )
    found = () if same else (_changed(task, Kind.OPTIMIZED_HLO, name, stored, with_costs()),)
    yield Compared(Check.OPTIMIZED_HLO, found)
    if gated:
        fresh = replace(with_costs(), body=stored.body) if same else with_costs()
        yield Compared(Check.COST, tuple(costs.over_limits(task, name, stored, fresh)))


def _missing(task: Task, name: str, gated: bool) -> Iterator[NotCompared]:
    reason = f"there is no snapshot {name}"
    rows = [(Check.OPTIMIZED_HLO, Kind.MISSING_HLO, "the optimized HLO was not compared")]
    rows += [(Check.COST, Kind.COST, "the limits on growth were not checked")] if gated else []
    for check, kind, effect in rows:
        finding = Fact(kind, f"{reason}, so {effect}", remedy=task.run_record)
        yield NotCompared(check, reason, (finding,))


def _outdated_on_other_targets(task: Task, own: str, recorded: str) -> Iterator[Fact]:
    """Finds the snapshots that were compiled from an earlier program, without their compilers."""
    is_current = {}
    for name in sorted(set(task.folder.names(".hlo")) - {LOWERED, own}):
        with contextlib.suppress(BadGoldenError):  # its own platform's check reports it
            if (stored := task.folder.snapshot(name)) and "program" in stored.notes:
                is_current[name] = stored.notes["program"] == program_digest(recorded)
    targets = task.settings.targets_required_for(task.listing.declarations.tags)
    required = {
        without_framework(f"{file_stem(target, config)}.hlo")
        for target in targets
        for config in task.settings.snapshot_configs
    }
    if not task.settings.lists_required_targets:  # then no target is optional
        required |= set(map(without_framework, is_current))
    # Where the other framework now traces the case, its snapshot is the one that is required.
    required -= {without_framework(name) for name in (own, *filter(is_current.get, is_current))}
    coming = {without_framework(f"{stem}.hlo") for stem in task.recorded_with}
    for name in (name for name, current in is_current.items() if not current):
        message = f"{name} is outdated: it was compiled from an earlier program"
        remedy = "Record the case with that file's platform and config"
        if without_framework(name) in coming - {without_framework(own)}:
            continue
        if without_framework(name) in required:
            yield Fact(
                Kind.OPTIMIZED_HLO,
                message,
                remedy=f"{remedy}, or write required-targets without its target.",
            )
        else:
            advice, remedy = Advice.OUTDATED_OPTIONAL_SNAPSHOT, f"{remedy}, or delete the file."
            yield Advisory(Kind.OPTIMIZED_HLO, message, advice, remedy=remedy)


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
    notes = snapshot.notes.get("program"), snapshot.notes.get("data")
    return snapshot.body, notes, dict(snapshot.origins), bool(snapshot.footprint)


def _changed(
    task: Task,
    kind: Kind,
    name: str,
    old: hlo.Snapshot,
    new: hlo.Snapshot,
    lines: Sequence[str] = (),
) -> Fact:
    comparison = hlo.compare(*(replace(e, footprint={}) for e in (old, new)))  # `cost` tells that
    more = f" and {len(lines) - _LINES} more" if len(lines) > _LINES else ""
    where = f", at {', '.join(lines[:_LINES])}{more}" if lines else ""
    if name != LOWERED:
        remedy = task.record_if_compiled_as_intended
    elif {each.kind for each in comparison.changes} == {"constant"}:
        remedy = task.record_if_constants_should_change
    else:
        remedy = task.record_if_intended
    return Fact(
        kind,
        f"the HLO differs from {name}{where}\n{comparison.summary()}",
        remedy=remedy,
        detail=hlo.bounded_diff(old, new),
        evidence=hlo_change(name, old, new, comparison),
    )
