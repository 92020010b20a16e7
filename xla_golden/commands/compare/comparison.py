"""Holds what one side made of each case against the other side."""

import enum
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from xla_golden import hlo
from xla_golden.cases.settings import COSTS
from xla_golden.commands._builds.survey import TRAFFIC, Compiled
from xla_golden.engine import snapshots
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding, Kind


class Outcome(enum.StrEnum):
    """Of one case. The first that applies is its status."""

    #: It has an error afterwards, or can no longer be checked.
    FAIL = enum.auto()
    #: A fault has gone.
    FIXED = enum.auto()
    #: Its optimized HLO differs, or a declared fault has come.
    CHANGED = enum.auto()
    #: A side gave no optimized HLO.
    SKIP = enum.auto()
    UNCHANGED = enum.auto()


@dataclass(frozen=True)
class CaseComparison:
    case: str
    before: Compiled
    after: Compiled
    #: Errors and declared faults that only `after` has.
    came: tuple[Finding, ...]
    #: Errors that both sides have.
    stayed: tuple[Finding, ...]
    #: Errors and declared faults of `before`, which `after` would have shown and does not.
    went: tuple[Finding, ...]
    #: None if the optimized HLO is the same, or a side has none.
    change: HloChange | None
    #: Those that were counted on both sides, by their names in the settings.
    costs: dict[str, tuple[int, int]]

    @property
    def compared(self) -> bool:
        return bool(self.before.snapshot and self.after.snapshot)

    @property
    def lost(self) -> bool:
        """Whether only `after` skips it."""
        return self.after.result.status == "skip" and self.before.result.status != "skip"

    @property
    def broke(self) -> bool:
        return self.lost or any(each.severity == "error" for each in self.came)

    @property
    def outcome(self) -> Outcome:
        if self.broke or self.stayed:
            return Outcome.FAIL
        if self.went:
            return Outcome.FIXED
        if self.change or self.came:
            return Outcome.CHANGED
        return Outcome.UNCHANGED if self.compared else Outcome.SKIP


@dataclass(frozen=True)
class Total:
    """One cost, over the cases in which both sides counted it."""

    cases: int
    before: int
    after: int
    #: The geometric mean of after / before, in which a small case counts as much as a large one.
    #: A case with a zero is left out, and it is None if that leaves none.
    mean_ratio: float | None
    #: In how many cases it did.
    grew: int
    shrank: int


def of_case(before: Compiled, after: Compiled) -> CaseComparison:
    old, new = _faults(before), _faults(after)
    change = None
    if before.snapshot and after.snapshot and before.snapshot.body != after.snapshot.body:
        pair = before.snapshot, after.snapshot
        change = snapshots.hlo_change("optimized HLO", *pair, hlo.compare(*pair))
    exchanges = any(side.costs.get("collectives") for side in (before, after))
    names = (cost for cost in COSTS if exchanges or cost not in TRAFFIC)
    counts = ((cost, before.costs.get(cost), after.costs.get(cost)) for cost in names)
    return CaseComparison(
        after.result.case,
        before,
        after,
        came=tuple(each for key, each in new.items() if key not in old),
        stayed=tuple(each for key, each in new.items() if key in old and each.severity == "error"),
        went=tuple(f for key, f in old.items() if key not in new and after.would_show(f.kind)),
        change=change,
        costs={cost: (a, b) for cost, a, b in counts if a is not None and b is not None},
    )


def totals(cases: Sequence[CaseComparison]) -> dict[str, Total]:
    found = {}
    for cost in COSTS:
        if pairs := [each.costs[cost] for each in cases if cost in each.costs]:
            ratios = [after / before for before, after in pairs if before and after]
            found[cost] = Total(
                len(pairs),
                sum(before for before, _ in pairs),
                sum(after for _, after in pairs),
                statistics.geometric_mean(ratios) if ratios else None,
                grew=sum(after > before for before, after in pairs),
                shrank=sum(after < before for before, after in pairs),
            )
    return found


def _faults(seen: Compiled) -> dict[tuple[str, str | None], Finding]:
    """Returns its errors and declared faults. Of two for one output, it keeps the error.

    That a declared fault has gone is an error to `check`, and good news here.
    """
    found = (f for f in seen.result.findings if f.severity != "warning" and f.kind != Kind.FIXED)
    return {(f.kind, f.output): f for f in sorted(found, key=lambda f: f.severity == "error")}
