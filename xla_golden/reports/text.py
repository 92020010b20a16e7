"""Plain-text pieces that the other reports share."""

import math
import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from xla_golden import hlo
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.result import Result, Status

_ANSI_STYLE = re.compile(r"\x1b\[[0-9;]*m")
#: Control characters, direction overrides and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_STATUS_WORDS: dict[Status, str] = {
    "fail": "failed",
    "pass": "passed",
    "compiled": "compiled",
    "xfail": "with known faults",
    "skip": "skipped",
}
#: Of many findings of one kind, so many are given in full, and so many get a line at all.
_IN_FULL, _LISTED = 3, 8


def printable(text: str) -> str:
    """With escapes in place of what would act on a terminal. Keras' own styling is dropped."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], _ANSI_STYLE.sub("", text))


def column(result: Result) -> str:
    return result.platform if result.config == "default" else f"{result.platform}, {result.config}"


def title(result: Result) -> str:
    return f"{result.case} [{column(result)}]"


def label(finding: Finding) -> str:
    return finding.kind if finding.severity == "error" else f"{finding.kind} ({finding.severity})"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def first_few(items: Sequence[str], most: int) -> list[str]:
    """Returns the first items, and in place of any others their number."""
    return [*items[:most], *([f"and {len(items) - most} more"] if len(items) > most else [])]


def finding_blocks(result: Result, tracebacks: bool = False) -> Iterator[tuple[Finding, str]]:
    """Yields findings with their text, worst first, and one line for the tail of a long run.

    A remedy comes once, after the last finding that it serves.
    """
    seen: Counter[tuple[str, str]] = Counter()
    last = {finding.remedy: i for i, finding in enumerate(result.findings)}
    total = Counter((finding.kind, finding.severity) for finding in result.findings)
    for i, finding in enumerate(result.findings):
        seen[group := (finding.kind, finding.severity)] += 1
        head, _, rest = finding.message.partition("\n")
        shown = tracebacks or finding.kind != Kind.BAD_CASE
        parts = [textwrap.dedent(rest), finding.detail if shown else ""]
        if seen[group] > _IN_FULL or finding.severity == "known":
            parts = []
        if total[group] > _LISTED + 1 and seen[group] > _LISTED:
            if seen[group] < total[group]:
                continue
            head = f"and {total[group] - _LISTED} more; --json lists them all"
        if last[finding.remedy] == i:
            parts.append(finding.remedy)
        body = "".join(f"\n{textwrap.indent(part.rstrip(), '  ')}" for part in parts if part)
        yield finding, printable(f"{label(finding)}: {head}{body}")


def shared_notes(results: Sequence[Result]) -> list[str]:
    """Returns the notes that every checked result has, which a report gives once."""
    checked = [result for result in results if result.status != "skip"]
    return [n for n in checked[0].notes if all(n in r.notes for r in checked)] if checked else []


def explanation(result: Result, tracebacks: bool = False) -> str:
    blocks = [text for _, text in finding_blocks(result, tracebacks)]
    return "\n".join([*blocks, *(printable(f"note: {note}") for note in result.notes)])


def tally(results: Sequence[Result]) -> str:
    """Counts the statuses, the warnings, and the owed comparisons that were not made."""
    counts = Counter(result.status for result in results if not result.was_interrupted)
    parts = [f"{counts[s]} {word}" for s, word in _STATUS_WORDS.items() if s in counts]
    if unfinished := len(results) - counts.total():
        parts.append(f"{unfinished} unfinished (the run is incomplete)")
    warnings = sum(f.severity == "warning" for result in results for f in result.findings)
    if warnings:
        parts.append(counted(warnings, "warning"))
    if cached := sum(result.cached for result in results):
        parts.append(f"{cached} cached")
    unmade = Counter(
        c for result in results for c, ended in result.checks.items() if not ended.made
    )
    left_out = ", ".join(f"{count} {check}" for check, count in unmade.most_common())
    return ", ".join(parts) + (f"; not compared: {printable(left_out)}" if unmade else "")


def share_words(share: float) -> str:
    """An error as a multiple or a share of its budget."""
    if not math.isfinite(share):
        return "beyond any budget"
    if share > 1:
        return f"{share:,.0f}× budget" if 100 <= share < 1e9 else f"{share:.3g}× budget"
    return "under 1% of budget" if 0 < share < 0.01 else f"{share:.0%} of budget"


def file_summary(results: Sequence[Result]) -> str:
    """What `record` added, changed, removed and left alone."""
    files = {
        posixpath.normpath(f"{result.case}/{name}"): change
        for result in results
        for name, change in result.files.items()
    }
    lines = [
        f"{change:8} {path}" for path, change in sorted(files.items()) if change != "unchanged"
    ]
    counts = Counter(files.values())
    totals = [f"{counts['added']} added", f"{counts['changed']} changed"]
    totals += [f"{counts['removed']} removed"] if counts["removed"] else []
    return printable(
        "\n".join([*lines, f"Files: {', '.join(totals)}, {counts['unchanged']} left alone"])
    )


def figures(change: HloChange) -> str:
    return "; ".join(str(hlo.Figure(*each)) for each in change.figures)
