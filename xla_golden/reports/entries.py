"""Makes a `Document` of check results, or of a golden diff."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from xla_golden.commands.diff.golden_diff import share_words
from xla_golden.commands.diff.review import CaseReview, Difference, Review
from xla_golden.reports import text
from xla_golden.reports.document import STATUS_TONES, Document, Entry, Section, Tone, rank, worst
from xla_golden.verdict.evidence import Evidence, HloChange
from xla_golden.verdict.finding import HLO_KINDS, Finding
from xla_golden.verdict.result import Result

_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "known": "note"}


def of_results(results: Sequence[Result]) -> Document:
    checked = [result for result in results if result.status != "skip"]
    shared = [n for n in checked[0].notes if all(n in r.notes for r in checked)] if checked else []
    entries = _sorted(_result_entry(result, shared) for result in results)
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


def of_review(review: Review) -> Document:
    entries = _sorted(map(_review_entry, review.cases))
    counts: Counter[str] = Counter(case.change for case in review.cases)
    tally = [f"{counts[status]} {status}" for status in STATUS_TONES if status in counts]
    tally.append(f"{review.unchanged} unchanged")
    return Document(
        text.printable(f"Goldens against `{review.revision}`"),
        f"{_numbers_verdict(review.cases)} Cases: {', '.join(tally)}.",
        worst([entry.tone for entry in entries]) if entries else "good",
        entries,
        tuple(map(text.printable, review.notes)),
        ("before", "after"),
    )


def _numbers_verdict(cases: Sequence[CaseReview]) -> str:
    def count(topic: str, alarming: bool = True) -> int:
        return sum(
            any(d.topic == topic and d.alarming >= alarming for d in case.differences)
            for case in cases
        )

    if not cases:
        return "No golden changed."
    sentences = [
        f"{words} in {number} case{'s' if number > 1 else ''}."
        for words, number in (
            ("Outputs moved beyond their budget", count("outputs")),
            ("Outputs moved within their budget", count("outputs", False) - count("outputs")),
            ("Outputs came, went or changed type", count("signature")),
            ("Budgets grew", count("budgets")),
            ("Files could not be compared", sum(map(_uncompared, cases))),
            ("There is no reference", sum(case.numbers == "no reference" for case in cases)),
        )
        if number
    ]
    return " ".join(sentences) or "No expected output moved."


def _uncompared(case: CaseReview) -> bool:
    return case.numbers == "unknown" or any(each.topic == "damaged" for each in case.differences)


def _review_entry(case: CaseReview) -> Entry:
    sections = tuple(map(_difference_section, case.differences))
    alarming = any(each.alarming for each in case.differences)
    tone = "bad" if alarming and case.change != "outdated" else STATUS_TONES[case.change]
    return Entry(_line(case.case), "", case.change, tone, case.numbers, _gist(sections), sections)


def _difference_section(difference: Difference) -> Section:
    headline, body = _split(difference.message)
    tone: Tone = "bad" if difference.alarming else "note"
    groups = _groups(difference.group, difference.evidence)
    return Section(difference.topic, tone, headline, body, "", _tamed(difference.evidence), groups)


def _result_entry(result: Result, shared_notes: Sequence[str]) -> Entry:
    last = {finding.remedy: i for i, finding in enumerate(result.findings)}
    sections = [_finding_section(f, last[f.remedy] == i) for i, f in enumerate(result.findings)]
    sections.sort(key=lambda section: section.urgency)
    if result.reason:
        reason, rest = _split(result.reason)
        sections.append(Section("skip", "quiet", reason, rest, groups=(reason[:200],)))
    sections += [
        Section("note", "quiet", *_split(n)) for n in result.notes if n not in shared_notes
    ]
    numbers = [] if result.budget_used is None else [share_words(result.budget_used)]
    if wrong := sum(finding.kind == "outputs" for finding in result.findings):
        over = (result.budget_used or 0) > 1
        numbers = [f"{wrong} wrong", *(numbers if over else [])]
    warned = result.status != "fail" and any(each.tone == "warn" for each in sections)
    return Entry(
        _line(result.case),
        _line(result.platform + ("" if result.config == "default" else f", {result.config}")),
        result.status,
        "warn" if warned else STATUS_TONES[result.status],
        ", ".join(numbers),
        _gist(sections),
        tuple(sections),
    )


def _finding_section(finding: Finding, with_remedy: bool) -> Section:
    headline, body = _split(finding.message)
    if isinstance(finding.evidence, HloChange):
        body = ""  # the evidence has all that the message and the detail have
    elif finding.detail and finding.kind != "bad-case":  # a traceback holds the machine's paths
        body = f"{body}\n{text.printable(finding.detail)}".strip("\n")
    label = _line(finding.kind + ("" if finding.severity == "error" else f" ({finding.severity})"))
    by_message = finding.kind in HLO_KINDS | {"compile-error", "crash", "no-reference", "timeout"}
    group = f"{label}: {headline[:200]}" if by_message else f"`{label}` findings"
    return Section(
        label,
        _SEVERITY_TONES[finding.severity],
        headline,
        body,
        text.printable(finding.remedy) if with_remedy else "",
        _tamed(finding.evidence),
        _groups(group, finding.evidence),
    )


def _tamed(evidence: Evidence | None) -> Evidence | None:
    """A result file can hold any character."""
    if not isinstance(evidence, HloChange):
        return evidence
    return HloChange(
        _line(evidence.file),
        tuple((_line(sentence), _line(group)) for sentence, group in evidence.changes),
        evidence.omitted,
        tuple((_line(name), before, after) for name, before, after in evidence.figures),
        _line(evidence.cause),
        text.printable(evidence.diff),
    )


def _groups(group: str, evidence: Evidence | None) -> tuple[str, ...]:
    if not isinstance(evidence, HloChange) or not evidence.changes:
        return (_line(group),)
    changes = (f"`{evidence.file}`: {group}" for _, group in evidence.changes)
    return tuple(map(_line, (evidence.cause, *changes)))


def _gist(sections: Sequence[Section]) -> str:
    """The outputs have a column of their own, and a budget that moved with them says little."""
    others = [each for each in sections if not each.label.startswith("outputs")] or sections
    if not others:
        return ""
    first = min(others, key=lambda s: (rank(s.tone), not isinstance(s.evidence, HloChange)))
    if isinstance(first.evidence, HloChange) and first.evidence.changes:
        return _line(first.evidence.changes[0][0])
    return first.headline


def _split(message: str) -> tuple[str, str]:
    headline, _, body = text.printable(message).partition("\n")
    return headline, textwrap.dedent(body)


def _line(words: str) -> str:
    return text.printable(words).replace("\n", "\\n")


def _sorted(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: (entry.urgency, entry.name)))
