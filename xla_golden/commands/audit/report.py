"""What became of the faults that an audit planted, as a table and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from xla_golden.reports.text import printable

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


def total(audits: Sequence[CaseAudit]) -> Score:
    return Score.of([trial for audit in audits for trial in audit.trials])


def render(audits: Sequence[CaseAudit], verbose: bool = False) -> str:
    """Survivors are always listed; with `verbose`, every fault is."""
    trials = [trial for audit in audits for trial in audit.trials]
    kinds = sorted({trial.kind for trial in trials})
    width = max(len(name) for name in (*kinds, "total", *(audit.case for audit in audits)))
    heads = ["faults", "caught", "survived", "set aside", *(f"by {t}" for t in FIXED_TOLERANCES)]

    def row(name: str, cells: Sequence[object]) -> str:
        return f"{name:{width}}" + "".join(f"{cell!s:>11}" for cell in cells)

    def scored(name: str, score: Score) -> str:
        counts = [score.counted, score.caught, score.counted - score.caught, score.set_aside]
        return row(name, [*counts, *score.caught_by.values()])

    lines = [row("case", heads)]
    for audit in audits:
        if audit.error or audit.skipped:
            why = f"error: {audit.error}" if audit.error else f"skipped: {audit.skipped}"
            lines.append(f"{audit.case:{width}}  {why}")
        elif not audit.trials:
            lines.append(f"{audit.case:{width}}  not audited: no kind of fault fits its program")
        else:
            lines.append(scored(audit.case, Score.of(audit.trials)))
        shown = (t for t in audit.trials if verbose or not (t.caught or t.set_aside))
        lines += [f"    {_describe(trial)}" for trial in shown]
    lines += ["", row("kind", heads)]
    lines += [scored(kind, Score.of([t for t in trials if t.kind == kind])) for kind in kinds]
    return printable("\n".join([*lines, scored("total", total(audits)), "", _verdict(audits)]))


def render_json(audits: Sequence[CaseAudit], seed: int) -> str:
    results = [{**asdict(audit), **asdict(Score.of(audit.trials))} for audit in audits]
    report = {"schema": 1, "seed": seed, "total": asdict(total(audits)), "results": results}
    return json.dumps(report, indent=2) + "\n"


def _describe(trial: Trial) -> str:
    fate = "caught" if trial.caught else "set aside" if trial.set_aside else "survived"
    share = f" ({trial.share_of_budget:.0%} of the budget)" if fate == "survived" else ""
    return f"{fate}: {trial.kind}, {trial.place}{share}"


def _verdict(audits: Sequence[CaseAudit]) -> str:
    score = total(audits)
    if not score.counted:
        return "No fault could be planted that changes a result."
    fixed = " and ".join(f"{t} {n / score.counted:.1%}" for t, n in score.caught_by.items())
    return (
        f"Caught {score.caught} of {score.counted} planted faults ({score.percent:.1f}%); "
        f"fixed tolerances: {fixed}.\n{score.set_aside} more left the float64 result unchanged, "
        f"and {sum(audit.unrunnable for audit in audits)} gave no runnable module."
    )
