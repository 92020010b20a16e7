"""Results, golden diffs and comparisons in one shape, for text, Markdown and HTML."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xla_golden.verdict.evidence import Evidence, HloChange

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
