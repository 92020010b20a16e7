"""Results for a terminal. Everything is `Text`, so that no name is ever read as markup."""

import textwrap
from collections.abc import Sequence

from rich.text import Text

from xla_golden.reports import text
from xla_golden.verdict.result import Result

_STATUS_STYLES = {"pass": "green", "compiled": "cyan", "fail": "bold red", "xfail": "yellow"}
_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "known": "dim"}


def render(results: Sequence[Result], tracebacks: bool = False) -> Text:
    """Failures come last, next to the tally, and a note on every result comes once."""
    shared = text.shared_notes(results)
    report = Text()
    for result in sorted(results, key=lambda result: result.status == "fail"):
        report.append(f"{result.status:8} ", _STATUS_STYLES.get(result.status, "dim"))
        report.append(text.printable(text.title(result)))
        if result.reason and not any(each.message == result.reason for each in result.findings):
            report.append(text.printable(f": {result.reason}"))
        report.append("\n")
        for finding, block in text.finding_blocks(result, tracebacks):
            head, _, body = textwrap.indent(block, "    ").partition("\n")
            report.append(f"{head}\n", _SEVERITY_STYLES[finding.severity])
            report.append(f"{body}\n" if body else "")
        for note in result.notes:
            if note not in shared:
                report.append(text.printable(f"    note: {note}\n"), "dim")
    for note in shared:
        report.append(text.printable(f"Note: {note}\n"), "dim")
    failed = any(result.status == "fail" for result in results)
    report.append(text.tally(results), "bold red" if failed else "bold green")
    return report
