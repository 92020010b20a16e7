"""A comparison as a `Document`, for text, Markdown and HTML, and as JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from xla_golden.cases.settings import COSTS
from xla_golden.commands._builds.survey import TRAFFIC
from xla_golden.commands.compare.comparison import CaseComparison, Outcome, Total, totals
from xla_golden.commands.compare.sides import Side
from xla_golden.reports import entries, json_report, text
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, Table, Tone, worst
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.result import Result

#: These are shown as they are, and the others' changes as percentages.
_COUNTS = ("instructions", "fusions", "copies", "collectives")


@dataclass(frozen=True)
class Report:
    before: Side
    after: Side
    cases: Sequence[CaseComparison]
    notes: Sequence[str]


def document(report: Report) -> Document:
    news = (each for each in report.cases if each.outcome is not Outcome.UNCHANGED)
    shown = entries.worst_first(map(_entry, news))
    tables = (_totals_table(totals(report.cases)), _cases_table(report.cases))
    compared = any(each.compared for each in report.cases)
    return Document(
        entries.one_line(f"Before: `{report.before}`. After: `{report.after}`"),
        " ".join(_verdict(report.cases)),
        worst([*(each.tone for each in shown), "good" if compared else "warn"]),
        shown,
        tuple(map(text.printable, report.notes)),
        ("before", "after"),
        tuple(each for each in tables if each.rows),
    )


def render_json(report: Report) -> str:
    rows = [
        {
            "case": each.case,
            "status": each.outcome,
            "came": [asdict(finding) for finding in each.came],
            "stayed": [asdict(finding) for finding in each.stayed],
            "went": [asdict(finding) for finding in each.went],
            "hlo": each.change and asdict(each.change),
            "costs": each.costs,
        }
        for each in report.cases
    ]
    return json_report.document(
        {
            "before": str(report.before),
            "after": str(report.after),
            "totals": {cost: asdict(total) for cost, total in totals(report.cases).items()},
            "notes": report.notes,
            "cases": rows,
        }
    )


def _verdict(cases: Sequence[CaseComparison]) -> Iterator[str]:
    outcomes = Counter(each.outcome for each in cases)
    broke, compared = sum(e.broke for e in cases), sum(e.compared for e in cases)
    changed = sum(each.change is not None for each in cases)
    counted = {
        "{} broke.": broke,
        "{} failed on both sides.": outcomes[Outcome.FAIL] - broke,
        "A declared fault came in {}.": sum(bool(e.came) and not e.broke for e in cases),
        "A fault went in {}.": sum(bool(each.went) for each in cases),
    }
    yield from (words.format(_cases(count)) for words, count in counted.items() if count)
    if compared:
        yield f"The HLO changed in {changed or 'none'} of {_cases(compared)}."
    if left := len(cases) - compared:
        yield f"The HLO of {_cases(left)} could not be compared."


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


def _entry(case: CaseComparison) -> Entry:
    sections = [
        *(_fault(f, "new", "bad" if f.severity == "error" else "warn") for f in case.came),
        *(_fault(each, "on both sides", "bad") for each in case.stayed),
        *(_fault(each, "gone", "good") for each in case.went),
    ]
    if case.change:
        groups = entries.groups_of("", case.change)
        evidence = entries.printable_evidence(case.change)
        sections.append(
            Section("hlo", "note", "the optimized HLO differs", "", "", evidence, groups)
        )
    if case.lost or not (sections or case.compared):
        lacking = (case.before if case.after.snapshot else case.after).summary()
        headline, body = entries.head_and_body(f"not compared: {lacking}")
        tone: Tone = "bad" if case.lost else "quiet"
        groups = (headline[:200],) if case.lost else ()
        sections.append(Section("skip", tone, headline, body, groups=groups))
    before, after = _outputs(case.before.result), _outputs(case.after.result)
    return Entry(
        entries.one_line(case.case),
        "",
        case.outcome,
        worst([STATUS_TONES[case.outcome], *(each.tone for each in sections if case.came)]),
        before if before == after else f"{before} → {after}",
        entries.gist_of(sections),
        tuple(sorted(sections, key=lambda each: each.urgency)),
    )


def _fault(finding: Finding, when: str, tone: Tone) -> Section:
    headline, body = entries.head_and_body(finding.message)
    if finding.severity == "known":
        when += ", declared"
    headline, group = f"{finding.kind} ({when}): {headline}", f"`{finding.kind}` findings ({when})"
    evidence = entries.printable_evidence(finding.evidence)
    return Section(finding.kind, tone, headline, body, "", evidence, (group,))


def _outputs(result: Result) -> str:
    if wrong := sum(f.kind == Kind.OUTPUTS and f.severity != "warning" for f in result.findings):
        return f"{wrong} wrong"
    return "not run" if result.budget_used is None else text.share_words(result.budget_used)


def _totals_table(found: dict[str, Total]) -> Table:
    rows = (
        (
            cost,
            f"{total.before:,}",
            f"{total.after:,}",
            _percent(total.before, total.after),
            "" if total.mean_ratio is None else _percent(1, round(total.mean_ratio, 9)),
            *(f"{count:,}" for count in (total.grew, total.shrank, total.cases)),
        )
        for cost, total in found.items()
    )
    columns = ("cost", "before", "after", "change", "geometric mean", "grew in", "shrank in", "of")
    return Table("Costs in all", columns, tuple(rows))


def _cases_table(cases: Sequence[CaseComparison]) -> Table:
    """Has a row for each case in which a cost moved, with the largest move first."""

    def largest_move(case: CaseComparison) -> float:
        return max((abs(math.log((b + 1) / (a + 1))) for a, b in case.costs.values()), default=0)

    moved = [each for each in cases if any(a != b for a, b in each.costs.values())]
    costs = [cost for cost in COSTS if any(cost in each.costs for each in moved)]
    rows = (
        (entries.one_line(each.case), *(_moved(cost, each.costs.get(cost)) for cost in costs))
        for each in sorted(moved, key=largest_move, reverse=True)
    )
    return Table("Costs that moved", ("case", *costs), tuple(rows))


def _moved(cost: str, counts: tuple[int, int] | None) -> str:
    if counts is None:
        return "" if cost in TRAFFIC else "?"
    before, after = counts
    if before != after and (cost in _COUNTS or not before):
        return f"{before:,} → {after:,}"
    return _percent(before, after)


def _percent(before: float, after: float) -> str:
    if before == after:
        return "="
    if not before:
        return "from 0"
    change = 100 * (after / before - 1)
    decimals = max(1, -math.floor(math.log10(abs(change) or 1)))  # "+0.0%" would say nothing
    return f"{change:+.{decimals}f}%"
