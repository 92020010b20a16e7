"""Judges a case's times against those of an earlier run, in which the machine's speed differed."""

from collections.abc import Sequence

from xla_golden.numerics import timing
from xla_golden.values.bench import UNCOMPILED, YARDSTICK, CaseBench, Change, Estimate


def changes(
    new: CaseBench, old: CaseBench, labels: Sequence[str], limit: float
) -> tuple[Change, ...]:
    """`limit` is the slow-down that is still allowed, as a share."""
    found = []
    for label in labels:
        now, before = new.timed(label), old.timed(label)
        if now and before:
            name, new_reference, old_reference = _reference(new, old)
            factor = timing.quotient(
                timing.ratio(now.rounds, new_reference), timing.ratio(before.rounds, old_reference)
            )
            found.append(_judged(label, factor, name, limit))
        elif now or before:
            found.append(Change(label, "new" if now else "lost"))
    return tuple(found)


def _reference(new: CaseBench, old: CaseBench) -> tuple[str, Sequence[float], Sequence[float]]:
    """The uncompiled function feels the machine as the model does, but only while it is the same.

    A model that has become heavier slows that down too, and would go unnoticed.
    """
    now, before = new.timed(UNCOMPILED), old.timed(UNCOMPILED)
    if now and before and now.program == before.program != "" and now.version == before.version:
        return UNCOMPILED, now.rounds, before.rounds
    return YARDSTICK, new.yardstick, old.yardstick


def _judged(label: str, factor: Estimate, reference: str, limit: float) -> Change:
    if factor.median > 1 + limit and factor.low > 1:
        return Change(label, "slower", factor, reference)
    if factor.high > 1 + 2 * limit:
        return Change(label, "unsure", factor, reference)
    faster = factor.median < 1 / (1 + limit) and factor.high < 1
    return Change(label, "faster" if faster else "same", factor, reference)
