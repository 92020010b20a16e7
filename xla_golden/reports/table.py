"""Results as one table: a row for each case, a column for each platform and config."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xla_golden.reports import terminal, text
from xla_golden.verdict.result import Result, Status

_WORST_FIRST: tuple[Status, ...] = ("fail", "xfail", "skip", "compiled", "pass")
_NOT_RUN = "-"


@dataclass(frozen=True)
class Table:
    columns: list[str]
    #: By case, each column's results: none, one, or several from different machines.
    rows: dict[str, list[list[Result]]]


def tabulate(results: Sequence[Result]) -> Table:
    cells = defaultdict(list)
    for result in results:
        cells[result.case, _column(result)].append(result)
    columns = list(dict.fromkeys(map(_column, results)))
    cases = sorted({result.case for result in results})
    return Table(columns, {case: [cells[case, column] for column in columns] for case in cases})


def cell(results: Sequence[Result]) -> str:
    """The worst status, with the kinds of finding behind it."""
    if not results:
        return _NOT_RUN
    status = min((result.status for result in results), key=_WORST_FIRST.index)
    severity = {"fail": "error", "xfail": "known"}.get(status, "warning")
    findings = [finding for result in results for finding in result.findings]
    kinds = dict.fromkeys(finding.kind for finding in findings if finding.severity == severity)
    return f"{status} ({', '.join(kinds)})" if kinds else status


def render(results: Sequence[Result]) -> str:
    """The failures in full, then the table, then each column's tally."""
    table = tabulate(results)
    lines = [["case", *table.columns]]
    lines += [[case, *map(cell, cells)] for case, cells in table.rows.items()]
    lines = [[text.printable(each).replace("\n", " ") for each in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    grid = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    tallies = [
        text.printable(f"{column}: {text.tally([r for r in results if _column(r) == column])}")
        for column in table.columns
    ]
    explained = [_errors_of(result) for result in results if result.status in ("fail", "skip")]
    # Without its last line, which is a tally of these alone.
    details = terminal.render(explained).plain.rpartition("\n")[0]
    notes = [text.printable(f"Note: {note}") for note in _flags_in(results)]
    return "\n\n".join(filter(None, [details, "\n".join(grid), "\n".join(notes + tallies)])) + "\n"


def _errors_of(result: Result) -> Result:
    """Between versions nearly all HLO differs, and those warnings would bury the failure."""
    return replace(result, findings=tuple(f for f in result.findings if f.severity == "error"))


def _column(result: Result) -> str:
    return result.platform if result.config == "default" else f"{result.platform}, {result.config}"


def _flags_in(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(f"XLA_FLAGS={r.xla_flags}" for r in results if r.xla_flags))
