"""Judges a case's times against those of an earlier run, in which the machine's speed differed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from xla_golden.commands.bench import estimates as timing
from xla_golden.commands.bench.measurements import (
    UNCOMPILED,
    YARDSTICK,
    CaseBench,
    Change,
    Estimate,
)

Rounds = Sequence[float]


def changes(
    new: CaseBench, old: CaseBench, labels: Sequence[str], limit: float
) -> tuple[Change, ...]:
    """`limit` is the slow-down that is still allowed, as a share."""
    found = []
    for label in labels:
        now, before = new.timed(label), old.timed(label)
        if now and before:
            name, references = _references(new, old)
            factors = [
                timing.quotient(timing.ratio(now.rounds, ours), timing.ratio(before.rounds, theirs))
                for ours, theirs in references
            ]
            found.append(_judged(label, factors, name, limit))
        elif now or before:
            found.append(Change(label, "new" if now else "lost"))
    return tuple(found)


def settled(races: Sequence[CaseBench]) -> bool:
    """Whether further races could tell no more: one has failed, or no verdict is in doubt."""
    whole = combined(races)
    return whole.failed or all(change.verdict != "unsure" for change in whole.changes)


def combined(races: Sequence[CaseBench]) -> CaseBench:
    """Puts a case's races together. A wrong result or an error in any of them stays."""
    last = races[-1]
    by_label = defaultdict(list)
    for change in (change for race in races for change in race.changes):
        by_label[change.label].append(change)
    faulty = {t.label: t for race in races for t in race.timings if t.fault}
    timings = tuple(faulty.get(timing.label, timing) for timing in last.timings)
    error = next((race.error for race in races if race.error), "")
    return replace(
        last, timings=timings, error=error, changes=tuple(map(_over_races, by_label.values()))
    )


def _over_races(changes: Sequence[Change]) -> Change:
    """A process can be slow for life, by where its memory lies, so a slow-down must repeat.

    One race that finds it is outweighed only by two that clearly do not.
    """
    verdicts = tuple(change.verdict for change in changes)
    lost = [change for change in changes if change.verdict == "lost"]
    slower = [change for change in changes if change.verdict == "slower"]
    doubts = [change for change in changes if change.verdict == "slower" or change.suspect]
    clear = [change for change in changes if change.verdict in ("same", "faster")]
    if lost or len(slower) > 1:
        chosen = (lost or slower)[-1]
    elif len(clear) > len(doubts):
        chosen = clear[-1]
    else:
        chosen = replace(doubts[-1], verdict="unsure", suspect=True) if doubts else changes[-1]
    return replace(chosen, races=verdicts if len(verdicts) > 1 else ())


def _references(new: CaseBench, old: CaseBench) -> tuple[str, list[tuple[Rounds, Rounds]]]:
    """The uncompiled function feels the machine as the model does, but only while it is the same.

    A model that has become heavier slows that down too, and would go unnoticed.
    """
    now, before = new.timed(UNCOMPILED), old.timed(UNCOMPILED)
    if now and before and now.program == before.program != "" and now.version == before.version:
        return UNCOMPILED, [(now.rounds, before.rounds)]
    return YARDSTICK, list(zip(new.yardsticks, old.yardsticks, strict=False))


def _judged(label: str, factors: Sequence[Estimate], reference: str, limit: float) -> Change:
    """Load slows one thread and many differently, so a change must show against each reference."""
    least, most = (pick(factors, key=lambda factor: factor.median) for pick in (min, max))
    middle = Estimate(math.sqrt(least.median * most.median), least.low, most.high)
    shown = least.median > 1 + limit / 2 and min(least.low, most.low) > 1
    if middle.median > 1 + limit and shown:
        return Change(label, "slower", middle, reference)
    if most.median > 1 + limit or most.high > 1 + 2 * limit:
        return Change(label, "unsure", middle, reference, suspect=most.median > 1 + limit)
    faster = most.median < 1 / (1 + limit) and most.high < 1
    return Change(label, "faster" if faster else "same", middle, reference)
