"""Makes a `Document` of check results, and the pieces that the one of a golden diff needs too."""

import textwrap
from collections.abc import Iterable, Sequence

from xla_golden.reports import text
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, Tone, rank
from xla_golden.verdict.evidence import Evidence, HloChange
from xla_golden.verdict.finding import FATAL_KINDS, HLO_KINDS, Finding
from xla_golden.verdict.result import Result

_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "known": "note"}


def of_results(results: Sequence[Result]) -> Document:
    checked = [result for result in results if result.status != "skip"]
    shared = text.shared_notes(results)
    entries = worst_first(_result_entry(result, shared) for result in results)
    failed = any(result.status == "fail" for result in results)
    return Document(
        "xla-golden check",
        _results_verdict(results),
        "bad" if failed else "good" if checked else "warn",
        entries,
        tuple(map(text.printable, shared)),
        ("recorded", "now"),
    )


def _results_verdict(results: Sequence[Result]) -> str:
    """Says whether failures are about numbers, or only about HLO."""
    if all(result.status == "skip" for result in results):
        return f"{text.tally(results) or 'No results'}: nothing was checked"
    wrong = sum(any(f.kind == "outputs" for f in result.findings) for result in results)
    errors = {f.kind for result in results for f in result.findings if f.severity == "error"}
    if "outputs" in errors:
        return f"{text.tally(results)}. Outputs are outside their budget in {wrong}."
    if errors and errors <= HLO_KINDS:
        return f"{text.tally(results)}. Every failure is about HLO, and none about outputs."
    return text.tally(results)


def _result_entry(result: Result, shared_notes: Sequence[str]) -> Entry:
    last = {finding.remedy: i for i, finding in enumerate(result.findings)}
    sections = [_finding_section(f, last[f.remedy] == i) for i, f in enumerate(result.findings)]
    sections.sort(key=lambda section: section.urgency)
    if result.reason:
        reason, rest = head_and_body(result.reason)
        sections.append(Section("skip", "quiet", reason, rest, groups=(reason[:200],)))
    sections += [
        Section("note", "quiet", *head_and_body(n)) for n in result.notes if n not in shared_notes
    ]
    numbers = [] if result.budget_used is None else [text.share_words(result.budget_used)]
    if wrong := sum(finding.kind == "outputs" for finding in result.findings):
        over = (result.budget_used or 0) > 1
        numbers = [f"{wrong} wrong", *(numbers if over else [])]
    warned = result.status != "fail" and any(each.tone == "warn" for each in sections)
    return Entry(
        one_line(result.case),
        one_line(result.platform + ("" if result.config == "default" else f", {result.config}")),
        result.status,
        "warn" if warned else STATUS_TONES[result.status],
        ", ".join(numbers),
        gist_of(sections),
        tuple(sections),
    )


def _finding_section(finding: Finding, with_remedy: bool) -> Section:
    headline, body = head_and_body(finding.message)
    if isinstance(finding.evidence, HloChange):
        body = ""  # the evidence has all that the message and the detail have
    elif finding.detail and finding.kind != "bad-case":  # a traceback holds the machine's paths
        body = f"{body}\n{text.printable(finding.detail)}".strip("\n")
    label = one_line(
        finding.kind + ("" if finding.severity == "error" else f" ({finding.severity})")
    )
    by_message = finding.kind in HLO_KINDS | FATAL_KINDS
    group = f"{label}: {headline[:200]}" if by_message else f"`{label}` findings"
    return Section(
        label,
        _SEVERITY_TONES[finding.severity],
        headline,
        body,
        text.printable(finding.remedy) if with_remedy else "",
        printable_evidence(finding.evidence),
        groups_of(group, finding.evidence),
    )


def printable_evidence(evidence: Evidence | None) -> Evidence | None:
    """Escapes what a result file may hold, and leaves out the figures that did not move."""
    if not isinstance(evidence, HloChange):
        return evidence
    figures = [each for each in evidence.figures if each[1] != each[2]]
    return HloChange(
        one_line(evidence.file),
        tuple((one_line(sentence), one_line(group)) for sentence, group in evidence.changes),
        evidence.omitted,
        tuple((one_line(name), before, after) for name, before, after in figures),
        one_line(evidence.cause),
        text.printable(evidence.diff),
    )


def groups_of(group: str, evidence: Evidence | None) -> tuple[str, ...]:
    if not isinstance(evidence, HloChange) or not evidence.changes:
        return (one_line(group),)
    changes = (f"`{evidence.file}`: {group}" for _, group in evidence.changes)
    return tuple(map(one_line, (evidence.cause, *changes)))


def gist_of(sections: Sequence[Section]) -> str:
    """The outputs have a column of their own, and a budget that moved with them says little."""
    moved = any(each.label.startswith("outputs") for each in sections)
    left_out = ("outputs", "budgets") if moved else ()
    others = [each for each in sections if not each.label.startswith(left_out)] or sections
    if not others:
        return ""
    first = min(others, key=lambda s: (rank(s.tone), not isinstance(s.evidence, HloChange)))
    if isinstance(first.evidence, HloChange) and first.evidence.changes:
        return one_line(first.evidence.changes[0][0])
    return first.headline


def head_and_body(message: str) -> tuple[str, str]:
    headline, _, body = text.printable(message).partition("\n")
    return headline, textwrap.dedent(body)


def one_line(words: str) -> str:
    return text.printable(words).replace("\n", "\\n")


def worst_first(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: (entry.urgency, entry.name)))
