"""Judges a case's times against those of an earlier run, in which the machine's speed differed."""

import math
from collections.abc import Sequence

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
    least, *_, most = sorted([*factors, *factors], key=lambda factor: factor.median)
    middle = Estimate(math.sqrt(least.median * most.median), least.low, most.high)
    shown = least.median > 1 + limit / 2 and min(least.low, most.low) > 1
    if middle.median > 1 + limit and shown:
        return Change(label, "slower", middle, reference)
    if most.median > 1 + limit or most.high > 1 + 2 * limit:
        return Change(label, "unsure", middle, reference, suspect=most.median > 1 + limit)
    faster = most.median < 1 / (1 + limit) and most.high < 1
    return Change(label, "faster" if faster else "same", middle, reference)
