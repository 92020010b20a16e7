"""Any command's output in one shape, which is rendered as text, Markdown or HTML."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from xla_golden.reports import text
from xla_golden.verdict.evidence import Evidence, HloChange
from xla_golden.verdict.finding import FATAL_KINDS, HLO_KINDS, Finding
from xla_golden.verdict.result import Result

Tone = Literal["bad", "warn", "note", "good", "quiet"]
_WORST_FIRST: tuple[Tone, ...] = ("bad", "warn", "note", "good", "quiet")
STATUS_TONES: dict[str, Tone] = {
    "fail": "bad",
    "xfail": "note",
    "pass": "good",
    "compiled": "good",
    "skip": "quiet",
    "changed": "note",
    "fixed": "good",
    "added": "good",
    "removed": "bad",
    "renamed": "note",
    "outdated": "warn",
}
#: With more entries than this, those with the same changes are shown as one.
_FEW = 12
_MOST_CLUSTERS = 30
_OF_A_KIND = 5
_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "known": "note"}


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

    @property
    def urgency(self) -> tuple[int, bool, bool]:
        """Sorts first what matters most: one wrong output must not drown in changed HLO."""
        return rank(self.tone), self.label != "outputs", isinstance(self.evidence, HloChange)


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
    def urgency(self) -> tuple[int, tuple[int, bool, bool]]:
        return rank(self.tone), min((s.urgency for s in self.sections), default=(9, True, True))

    def likeness(self, depth: int | None) -> frozenset[tuple[Tone, str]]:
        """Its kinds of change; of a snapshot's, only the cause and the `depth` most important."""
        found = set()
        for each in self.sections:
            groups = each.groups
            if isinstance(each.evidence, HloChange):
                groups = (each.evidence.file, groups[0], *groups[1:][:depth])
            found |= {(each.tone, group) for group in groups}
        return frozenset(found)

    def first_sections(self) -> tuple[list[Section], int]:
        """A few of each kind, and how many others there are: a training step has hundreds."""
        seen: Counter[tuple[str, ...]] = Counter()
        kept = []
        for section in self.sections:
            seen[section.groups] += 1
            if seen[section.groups] <= _OF_A_KIND or section.remedy or not section.groups:
                kept.append(section)
        return kept, len(self.sections) - len(kept)

    @property
    def groups(self) -> dict[str, Tone]:
        ranked = sorted(self.sections, key=lambda each: rank(each.tone), reverse=True)
        return {group: each.tone for each in ranked for group in each.groups}


@dataclass(frozen=True)
class Group:
    text: str
    tone: Tone
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Table:
    """Figures. The first column names each row, and the others are aligned as numbers."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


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
    tables: tuple[Table, ...] = ()

    def groups(self) -> list[Group]:
        """The changes that several entries share, worst and most common first."""
        members = defaultdict(list)
        tones: dict[str, Tone] = {}
        for entry in self.entries:
            for group, tone in entry.groups.items():
                members[group].append(entry)
                tones[group] = worst([tone, tones.get(group, tone)])
        shared = [Group(g, tones[g], tuple(them)) for g, them in members.items() if len(them) > 1]
        return sorted(shared, key=lambda group: (rank(group.tone), -len(group.entries)))

    def clusters(self) -> list[list[Entry]]:
        """The entries that have something to say; if many, those that say the same together."""
        notable = [each for each in self.entries if any(s.groups for s in each.sections)]
        if len(notable) <= _FEW:
            return [[each] for each in notable]
        # Two real models seldom change in all the same ways, so ask for less until few remain.
        for depth in (None, 1, 0):
            alike = defaultdict(list)
            for each in notable:
                alike[each.status, each.place, each.likeness(depth)].append(each)
            if len(alike) <= _MOST_CLUSTERS:
                break
        # The odd one out is what a reviewer must not miss.
        return sorted(alike.values(), key=lambda them: (them[0].urgency, len(them)))

    def statuses(self) -> list[tuple[str, Tone, int]]:
        counts = Counter(entry.status for entry in self.entries)
        return [(s, tone, counts[s]) for s, tone in STATUS_TONES.items() if s in counts]


def rank(tone: Tone) -> int:
    return _WORST_FIRST.index(tone)


def worst(tones: Sequence[Tone]) -> Tone:
    return min(tones, key=rank)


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
