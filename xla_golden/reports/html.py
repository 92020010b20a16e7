"""Results or a golden diff as one page that loads nothing else.

The list of cases is HTML. Each case's details lie beside it as JSON and are drawn when it is
opened, which keeps hundreds of cases quick.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from xla_golden import hlo
from xla_golden.reports import entries, template
from xla_golden.reports.document import Document, Entry, Section
from xla_golden.verdict.evidence import FIRST_LEVEL_OVER, LEVEL_ENDS, ErrorPicture, HloChange
from xla_golden.verdict.result import Result

#: All line diffs together, so that the page of a large upgrade can still be attached and opened.
_DIFF_CHARACTERS = 8_000_000
_SCRIPTS = ("elements.js", "diff.js", "errors.js", "page.js")


def render(results: Sequence[Result]) -> str:
    return render_document(entries.of_results(results))


def render_document(page: Document) -> str:
    groups = page.groups()
    numbers = {group.text: number for number, group in enumerate(groups)}
    sections = [section for entry in page.entries for section in entry.sections]
    share = _DIFF_CHARACTERS // max(sum(isinstance(s.evidence, HloChange) for s in sections), 1)
    return template.render(
        "page.html.j2",
        ("page.css",),
        _SCRIPTS,
        page=page,
        groups=groups,
        rows=[_row(entry, numbers, share) for entry in page.entries],
        settings={"sides": page.sides, "ends": LEVEL_ENDS, "firstOver": FIRST_LEVEL_OVER},
    )


def _row(entry: Entry, group_numbers: dict[str, int], diff_characters: int) -> dict[str, Any]:
    words = [entry.title, entry.status, *entry.groups]
    for section in entry.sections:
        words += [section.label, section.headline]
        if isinstance(section.evidence, HloChange):
            words += [sentence for sentence, _ in section.evidence.changes]
    return {
        "entry": entry,
        "groups": " ".join(str(group_numbers[g]) for g in entry.groups if g in group_numbers),
        "words": " ".join(dict.fromkeys(" ".join(words).replace("`", "").lower().split())),
        "sections": [_section(section, diff_characters) for section in entry.sections],
    }


def _section(section: Section, diff_characters: int) -> dict[str, Any]:
    fields = {key: getattr(section, key) for key in ("label", "tone", "headline", "body", "remedy")}
    if isinstance(evidence := section.evidence, ErrorPicture):
        fields["errors"] = asdict(evidence)
    elif isinstance(evidence, HloChange):
        fields["hlo"] = {**asdict(evidence), "diff": hlo.shortened(evidence.diff, diff_characters)}
    return fields
