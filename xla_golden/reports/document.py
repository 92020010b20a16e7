"""Any command's output in one shape, which is rendered as text, Markdown or HTML."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xla_golden.reports import text
from xla_golden.verdict.evidence import Evidence, HloChange
from xla_golden.verdict.finding import FATAL_KINDS, HLO_KINDS, Finding, Kind
from xla_golden.verdict.owed import Check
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
SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "known": "note"}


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
    #: Such as "known", for a finding that is no error.
    qualifier: str = ""

    @property
    def caption(self) -> str:
        return f"{self.label} ({self.qualifier})" if self.qualifier else self.label

    @property
    def urgency(self) -> tuple[int, bool, bool]:
        """Sorts first what matters most: one wrong output must not drown in changed HLO."""
        return rank(self.tone), self.label != Kind.OUTPUTS, isinstance(self.evidence, HloChange)


@dataclass(frozen=True)
class Entry:
    """One case."""

    name: str
    status: str
    tone: Tone
    #: What became of the outputs.
    numbers: str
    sections: Sequence[Section]
    #: The platform and config, for a result.
    place: str = ""
    #: As in `Result`.
    edit: str = ""

    @property
    def title(self) -> str:
        return one_line(f"{self.name} [{self.place}]" if self.place else self.name)

    @property
    def urgency(self) -> tuple[int, tuple[int, bool, bool]]:
        return rank(self.tone), min((s.urgency for s in self.sections), default=(9, True, True))

    @property
    def gist(self) -> str:
        """The most important change but that of the outputs, which have a column of their own."""
        moved = any(each.label == Kind.OUTPUTS for each in self.sections)
        left_out = (Kind.OUTPUTS, "budgets") if moved else ()
        shown = [each for each in self.sections if each.label not in left_out] or self.sections
        if not shown:
            return ""
        first = min(shown, key=lambda s: (rank(s.tone), not isinstance(s.evidence, HloChange)))
        if isinstance(first.evidence, HloChange) and first.evidence.changes:
            return first.evidence.changes[0][0]
        return first.headline

    def likeness(self, depth: int | None) -> frozenset[tuple[Tone, str]]:
        """Its kinds of change; of a snapshot's, only the cause and the `depth` most important."""
        found = set()
        for each in self.sections:
            groups = each.groups
            if isinstance(each.evidence, HloChange):
                groups = (each.evidence.file, groups[0], *groups[1:][:depth])
            found |= {(each.tone, group) for group in groups}
        return frozenset(found)

    def first_sections(self, most: int = _OF_A_KIND) -> tuple[list[Section], int]:
        """A few of each kind, and how many others there are: a training step has hundreds."""
        seen: Counter[tuple[str, ...]] = Counter()
        kept = []
        for section in self.sections:
            seen[section.groups] += 1
            if seen[section.groups] <= most or section.remedy or not section.groups:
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
    rows: Sequence[tuple[str, ...]]
    #: Sentences below it.
    remarks: Sequence[str] = ()
    #: For the page: each row's tone, value, and the two ends of its interval, in percent.
    bars: Sequence[tuple[Tone, float, float, float]] = ()


@dataclass(frozen=True)
class Document:
    title: str
    #: The answer in one line.
    verdict: str
    tone: Tone
    #: Worst first.
    entries: Sequence[Entry] = ()
    notes: Sequence[str] = ()
    tables: Sequence[Table] = ()
    #: The headings of a diff's two sides.
    sides: tuple[str, str] = ("before", "after")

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


def section(
    label: str, tone: Tone, message: str, group: str | None = None, evidence: Evidence | None = None
) -> Section:
    """Makes a section of any text, whose first line is the headline and, by default, the group."""
    headline, _, body = text.printable(message).partition("\n")
    groups = [headline[:200] if group is None else group]
    if isinstance(evidence, HloChange):
        evidence = replace(
            evidence,
            changes=tuple((one_line(a), one_line(b)) for a, b in evidence.changes),
            figures=tuple((one_line(name), a, b) for name, a, b in evidence.figures if a != b),
            cause=one_line(evidence.cause),
            diff=text.printable(evidence.diff),
        )
        if evidence.changes:
            groups = [evidence.cause, *(f"`{evidence.file}`: {g}" for _, g in evidence.changes)]
    shared = tuple(map(one_line, filter(None, groups)))
    return Section(one_line(label), tone, headline, textwrap.dedent(body), "", evidence, shared)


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
        shared,
        sides=("recorded", "now"),
    )


def _results_verdict(results: Sequence[Result]) -> str:
    """Says whether failures are about numbers, or only about HLO."""
    if all(result.status == "skip" for result in results):
        return f"{text.tally(results) or 'No results'}: nothing was checked"
    wrong = sum(any(f.kind == Kind.OUTPUTS for f in result.findings) for result in results)
    errors = {f.kind for result in results for f in result.findings if f.severity == "error"}
    if Kind.OUTPUTS in errors:
        return f"{text.tally(results)}. Outputs are outside their budget in {wrong}."
    if (
        errors
        and errors <= HLO_KINDS
        and all(Check.OUTPUTS in e.checks for e in results if e.status == "fail")
    ):
        return f"{text.tally(results)}. Every failure is about HLO, and none about outputs."
    return text.tally(results)


def _result_entry(result: Result, shared_notes: Sequence[str]) -> Entry:
    last = {finding.remedy: i for i, finding in enumerate(result.findings)}
    sections = [_finding_section(f, last[f.remedy] == i) for i, f in enumerate(result.findings)]
    sections.sort(key=lambda each: each.urgency)
    if result.reason:
        sections.append(section("skip", "quiet", result.reason))
    sections += [section("note", "quiet", n, "") for n in result.notes if n not in shared_notes]
    warned = result.status != "fail" and any(each.tone == "warn" for each in sections)
    tone = "warn" if warned else STATUS_TONES[result.status]
    numbers = outputs_in_words(result)
    return Entry(
        result.case, result.status, tone, numbers, sections, text.column(result), result.edit
    )


def outputs_in_words(result: Result) -> str:
    """Says how many outputs are wrong, and how much of the budget they use. Empty if none ran."""
    words = [] if result.budget_used is None else [text.share_words(result.budget_used)]
    if wrong := sum(finding.kind == Kind.OUTPUTS for finding in result.findings):
        words = [f"{wrong} wrong", *(words if (result.budget_used or 0) > 1 else [])]
    return ", ".join(words)


def _finding_section(finding: Finding, with_remedy: bool) -> Section:
    qualifier = "" if finding.severity == "error" else finding.severity
    label, headline = text.label(finding), finding.message.partition("\n")[0]
    if isinstance(finding.evidence, HloChange):  # whose lines are the case's own
        headline = f"the HLO differs from {finding.evidence.file}"
    by_message = finding.kind in HLO_KINDS | FATAL_KINDS
    group = f"{label}: {headline[:200]}" if by_message else f"`{label}` findings"
    tone = SEVERITY_TONES[finding.severity]
    made = section(finding.kind, tone, finding.message, group, finding.evidence)
    body = made.body
    if isinstance(finding.evidence, HloChange):
        body = ""  # the evidence has all that the message and the detail have
    elif finding.kind != Kind.BAD_CASE:  # a traceback holds the machine's paths
        body = f"{body}\n{text.printable(finding.detail)}".strip("\n")
    remedy = text.printable(finding.remedy) if with_remedy else ""
    return replace(made, body=body, remedy=remedy, qualifier=qualifier)


def one_line(words: str) -> str:
    return text.printable(words).replace("\n", "\\n")


def worst_first(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: (entry.urgency, entry.name)))
