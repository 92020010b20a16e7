"""Results for a terminal. Everything is `Text`, so that no name is ever read as markup."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from xla_golden.reports import text
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

_STATUS_STYLES = {
    "pass": "green",
    "compiled": "cyan",
    "fail": "bold red",
    "xfail": "yellow",
    "warning": "yellow",
}
#: Of the cases that share a warning or a reason to skip.
_CASES_NAMED = 5
_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "known": "dim"}


def render(results: Sequence[Result], tracebacks: bool = False, verbose: bool = True) -> Text:
    """Lists every result or, unless `verbose`, only the news. Failures come next to the tally."""
    shared = text.shared_notes(results)
    report = Text() if verbose else _skips_and_warnings(results, tracebacks)
    for result in sorted(results, key=lambda result: result.status == "fail"):
        if verbose or result.status == "fail":
            shown = result if verbose else replace(result, ran_because="")
            report.append(entry(shown, tracebacks, shared))
    for note in shared:
        report.append(text.printable(f"Note: {note}\n"), "dim")
    unshown = [r for r in results if r.status != "fail" and set(r.notes) - set(shared)]
    if unshown and not verbose:
        report.append(
            text.printable(f"There are notes on {_titles(unshown)}. -v shows them.\n"), "dim"
        )
    return report.append(_tally(results))


def end_of_round(results: Sequence[Result]) -> Text:
    """For `--watch`, which has shown the cases that ran: names older failures, and counts all."""
    report = Text()
    if older := [each for each in results if each.cached and each.status == "fail"]:
        report.append(text.printable(f"Not touched, and still failing: {_titles(older)}\n"), "red")
    return report.append(_tally(results))


def entry(result: Result, tracebacks: bool = False, shared_notes: Sequence[str] = ()) -> Text:
    """Gives one result with its findings."""
    report = _status(result.status)
    report.append(text.printable(text.title(result)))
    if result.reason and not any(each.message == result.reason for each in result.findings):
        report.append(text.printable(f": {result.reason}"))
    report.append(" (cached)\n" if result.cached else "\n")
    if result.ran_because:
        report.append(text.printable(f"    ran because {result.ran_because}\n"), "dim")
    for finding, block in text.finding_blocks(result, tracebacks):
        report.append(_finding(finding, block))
    for note in result.notes:
        if note not in shared_notes:
            report.append(text.printable(f"    note: {note}\n"), "dim")
    return report


def _skips_and_warnings(results: Sequence[Result], tracebacks: bool) -> Text:
    """Gives each reason to skip and each warning once, with its cases."""
    skips: dict[str, list[Result]] = defaultdict(list)
    warnings: dict[tuple[str, str, str], list[tuple[Result, Finding, str]]] = defaultdict(list)
    for result in (each for each in results if each.status != "fail"):
        if result.reason and not any(each.message == result.reason for each in result.findings):
            skips[result.reason].append(result)
        for finding, block in text.finding_blocks(result, tracebacks):
            if finding.severity == "warning":
                same = finding.kind, finding.message, finding.detail
                warnings[same].append((result, finding, block))
    report = Text()
    for reason, skipped in skips.items():
        report.append(_status(skipped[0].status))
        report.append(text.printable(f"{_titles(skipped)}: {reason}\n"))
    for group in warnings.values():
        first, finding, block = group[0]
        if len({each.remedy for _, each, _ in group}) > 1 and finding.remedy:
            block = block.removesuffix(text.printable(finding.remedy))
            block += text.printable(f"For {first.case}, and alike for the others. {finding.remedy}")
        report.append(_status("warning"))
        report.append(text.printable(f"{_titles([result for result, _, _ in group])}\n"))
        report.append(_finding(finding, block))
    return report


def _tally(results: Sequence[Result]) -> Text:
    failed = any(result.status == "fail" for result in results)
    return Text.assemble((text.tally(results), "bold red" if failed else "bold green"))


def _status(word: str) -> Text:
    return Text.assemble((f"{word:8} ", _STATUS_STYLES.get(word, "dim")))


def _finding(finding: Finding, block: str) -> Text:
    head, _, body = textwrap.indent(block, "    ").partition("\n")
    return Text.assemble((f"{head}\n", _SEVERITY_STYLES[finding.severity]), body and f"{body}\n")


def _titles(results: Sequence[Result]) -> str:
    titles = list(dict.fromkeys(map(text.title, results)))
    more = len(titles) - _CASES_NAMED
    return ", ".join(titles[:_CASES_NAMED]) + (f" and {more} more" if more > 0 else "")
