"""What became of the faults that an audit planted."""

from collections.abc import Sequence
from dataclasses import dataclass

#: The tolerances that peers use, as both `rtol` and `atol`.
FIXED_TOLERANCES = ("1e-3", "1e-6")


@dataclass(frozen=True)
class Trial:
    kind: str
    place: str
    caught: bool
    #: It leaves the high-precision result unchanged, so there is nothing to catch.
    set_aside: bool = False
    #: Those of `FIXED_TOLERANCES` that would have caught it.
    caught_by: tuple[str, ...] = ()
    #: For a survivor, the worst element's share of its budget.
    share_of_budget: float | None = None


@dataclass(frozen=True)
class CaseAudit:
    case: str
    trials: tuple[Trial, ...] = ()
    #: Faults that gave no runnable module. They count for nothing.
    unrunnable: int = 0
    #: Why the case has no reference to audit.
    skipped: str = ""
    #: Why the audit of it failed.
    error: str = ""


@dataclass(frozen=True)
class Score:
    counted: int
    caught: int
    set_aside: int
    caught_by: dict[str, int]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Score":
        counted = [trial for trial in trials if not trial.set_aside]
        return cls(
            len(counted),
            sum(trial.caught for trial in counted),
            len(trials) - len(counted),
            {name: sum(name in trial.caught_by for trial in counted) for name in FIXED_TOLERANCES},
        )

    @property
    def percent(self) -> float:
        return 100 * self.caught / self.counted if self.counted else 0.0
