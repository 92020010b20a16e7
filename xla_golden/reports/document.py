"""Check results and golden diffs in one shape, from which text, Markdown and HTML are made."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from xla_golden.reports import text
from xla_golden.values.evidence import Evidence, HloChange
from xla_golden.values.finding import HLO_KINDS, Finding
from xla_golden.values.result import Result
from xla_golden.values.review import CaseReview, Difference, Review
from xla_golden.workflows.golden_diff import share_words

Tone = Literal["bad", "warn", "note", "good", "quiet"]
_WORST_FIRST: tuple[Tone, ...] = ("bad", "warn", "note", "good", "quiet")
_STATUS_TONES: dict[str, Tone] = {
    "fail": "bad",
    "xfail": "note",
    "pass": "good",
    "compiled": "good",
    "skip": "quiet",
    "changed": "note",
    "added": "good",
    "removed": "bad",
    "outdated": "warn",
}
_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "known": "note"}
#: With more entries than this, those with the same changes are shown as one.
_FEW = 12


@dataclass(frozen=True)
class Section:
    """One finding, or one difference."""

    label: str
    tone: Tone
    headline: str
    #: Preformatted.
    body: str = ""
    remedy: str = ""
    evidence: Evidence | None = None
    #: What it has in common with other cases' sections.
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    name: str
    #: The platform and config, for a result.
    place: str
    status: str
    tone: Tone
    #: What became of the outputs, and the most important other change.
    numbers: str
    gist: str
    sections: tuple[Section, ...]

    @property
    def title(self) -> str:
        return f"{self.name} [{self.place}]" if self.place else self.name

    @property
    def groups(self) -> dict[str, Tone]:
        ranked = sorted(self.sections, key=lambda each: _rank(each.tone), reverse=True)
        return {group: each.tone for each in ranked for group in each.groups}


@dataclass(frozen=True)
class Group:
    text: str
    tone: Tone
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Document:
    title: str
    #: The answer in one line.
    verdict: str
    tone: Tone
    #: Worst first.
    entries: tuple[Entry, ...]
    notes: tuple[str, ...]
    #: The headings of a diff's two sides.
    sides: tuple[str, str]

    def groups(self) -> list[Group]:
        """The changes that several entries share, worst and most common first."""
        members = defaultdict(list)
        tones: dict[str, Tone] = {}
        for entry in self.entries:
            for group, tone in entry.groups.items():
                members[group].append(entry)
                tones[group] = _worst([tone, tones.get(group, tone)])
        shared = [Group(g, tones[g], tuple(them)) for g, them in members.items() if len(them) > 1]
        return sorted(shared, key=lambda group: (_rank(group.tone), -len(group.entries)))

    def clusters(self) -> list[list[Entry]]:
        """The entries that have something to say; if many, those that say the same together."""
        notable = [each for each in self.entries if any(s.groups for s in each.sections)]
        if len(notable) <= _FEW:
            return [[each] for each in notable]
        alike = defaultdict(list)
        for each in notable:
            alike[each.status, each.place, frozenset(each.groups.items())].append(each)
        # The odd one out is what a reviewer must not miss.
        return sorted(alike.values(), key=lambda them: (_rank(them[0].tone), len(them)))

    def statuses(self) -> list[tuple[str, Tone, int]]:
        counts = Counter(entry.status for entry in self.entries)
        return [(s, tone, counts[s]) for s, tone in _STATUS_TONES.items() if s in counts]


def of_results(results: Sequence[Result]) -> Document:
    checked = [result for result in results if result.status != "skip"]
    shared = [n for n in checked[0].notes if all(n in r.notes for r in checked)] if checked else []
    entries = _sorted(_result_entry(result, shared) for result in results)
    failed = any(result.status == "fail" for result in results)
    return Document(
        "xla-golden check",
        text.tally(results)
        + ("" if checked else ": nothing was checked" if results else "Nothing was checked"),
        "bad" if failed else "good" if checked else "warn",
        entries,
        tuple(map(text.printable, shared)),
        ("recorded", "now"),
    )


def of_review(review: Review) -> Document:
    entries = _sorted(map(_review_entry, review.cases))
    counts: Counter[str] = Counter(case.change for case in review.cases)
    tally = [f"{counts[status]} {status}" for status in _STATUS_TONES if status in counts]
    tally.append(f"{review.unchanged} unchanged")
    return Document(
        text.printable(f"Goldens against `{review.revision}`"),
        f"{_numbers_verdict(review.cases)} Cases: {', '.join(tally)}.",
        _worst([entry.tone for entry in entries]) if entries else "good",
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
            ("Budgets grew", count("budgets")),
            ("Files could not be compared", count("damaged")),
            ("There is no reference", sum(case.numbers == "no reference" for case in cases)),
        )
        if number
    ]
    return " ".join(sentences) or "No expected output moved."


def _review_entry(case: CaseReview) -> Entry:
    sections = tuple(map(_difference_section, case.differences))
    alarming = any(each.alarming for each in case.differences)
    tone = "bad" if alarming and case.change != "outdated" else _STATUS_TONES[case.change]
    return Entry(_line(case.case), "", case.change, tone, case.numbers, _gist(sections), sections)


def _difference_section(difference: Difference) -> Section:
    headline, body = _split(difference.message)
    tone: Tone = "bad" if difference.alarming else "note"
    groups = _groups(difference.group, difference.evidence)
    return Section(difference.topic, tone, headline, body, "", _tamed(difference.evidence), groups)


def _result_entry(result: Result, shared_notes: Sequence[str]) -> Entry:
    last = {finding.remedy: i for i, finding in enumerate(result.findings)}
    sections = [_finding_section(f, last[f.remedy] == i) for i, f in enumerate(result.findings)]
    sections.sort(key=lambda section: _rank(section.tone))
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
        "warn" if warned else _STATUS_TONES[result.status],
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
    return tuple(map(_line, (*changes, evidence.cause)))


def _gist(sections: Sequence[Section]) -> str:
    """The outputs have a column of their own, and a budget that moved with them says little."""
    others = [each for each in sections if not each.label.startswith("outputs")] or sections
    if not others:
        return ""
    first = min(others, key=lambda s: (_rank(s.tone), not isinstance(s.evidence, HloChange)))
    if isinstance(first.evidence, HloChange) and first.evidence.changes:
        return _line(first.evidence.changes[0][0])
    return first.headline


def _split(message: str) -> tuple[str, str]:
    headline, _, body = text.printable(message).partition("\n")
    return headline, textwrap.dedent(body)


def _line(words: str) -> str:
    return text.printable(words).replace("\n", "\\n")


def _rank(tone: Tone) -> int:
    return _WORST_FIRST.index(tone)


def _worst(tones: Sequence[Tone]) -> Tone:
    return min(tones, key=_rank)


def _sorted(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: (_rank(entry.tone), entry.name)))
