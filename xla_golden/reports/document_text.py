"""A `Document` for a terminal. Everything is `Text`, so that no name is ever read as markup."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.text import Text

from xla_golden import hlo
from xla_golden.reports.document import Document, Entry, Section, Table
from xla_golden.reports.text import figures, printable
from xla_golden.verdict.evidence import HloChange

_STYLES = {"bad": "bold red", "warn": "yellow", "note": "cyan", "good": "green", "quiet": "dim"}
_DIFF_STYLES = {"+": "green", "-": "red"}
_DIFF_CHARACTERS = 2500
#: Line diffs are left to git where more cases than this would show one.
_WITH_DIFFS = 5
_GROUPS = _ROWS = 25

_Line = tuple[str, str]


def render(page: Document) -> Text:
    clusters = page.clusters()
    lines = [(page.title, "bold")]
    for cluster in clusters:
        lines += [("", ""), *_cluster(cluster, len(clusters) <= _WITH_DIFFS)]
    if groups := page.groups():
        lines += [("", ""), ("Shared changes", "bold")]
        for group in groups[:_GROUPS]:
            style = _STYLES["bad"] if group.tone == "bad" else ""
            lines.append((f"{len(group.entries):5} cases  {group.text}", style))
        if len(groups) > _GROUPS:
            lines.append((f"    and {len(groups) - _GROUPS} more", "dim"))
    for table in page.tables:
        lines += [("", ""), (table.title, "bold"), *_table(table)]
    lines += [("", ""), *((f"Note: {note}", "yellow") for note in page.notes)]
    lines.append((page.verdict, _STYLES[page.tone]))
    return Text("\n").join(Text(printable(line), style) for line, style in lines)


def _table(table: Table) -> Iterator[_Line]:
    rows = [table.columns, *table.rows[:_ROWS]]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for number, (name, *cells) in enumerate(rows):
        line = "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        yield f"  {line}".rstrip(), "" if number else "dim"
    if len(table.rows) > _ROWS:
        yield f"  and {len(table.rows) - _ROWS} more; the HTML page has them all", "dim"


def _cluster(cluster: Sequence[Entry], diffs: bool) -> Iterator[_Line]:
    first, *others = cluster
    numbers = f"  (outputs: {first.numbers})" if first.numbers else ""
    yield f"{first.status:8} {first.name}{numbers}", _STYLES[first.tone]
    sections, left_out = first.first_sections()
    for section in sections:
        yield f"    {section.headline}", "red" if section.tone == "bad" else ""
        yield from ((f"      {line}", style) for line, style in _body(section, diffs))
    if left_out:
        yield f"    {left_out} more changes of the kinds above are on the HTML page", "dim"
    if not others:
        return
    yield f"  The same kinds of change in {len(others)} more:", "bold"
    if len({(each.numbers, each.gist) for each in cluster}) > 1:
        for each in others:
            yield f"    {each.name}  (outputs: {each.numbers or 'none'})  {each.gist}", ""
    else:
        names = ", ".join(each.name for each in others)
        for line in textwrap.wrap(names, 96, break_long_words=False, break_on_hyphens=False):
            yield f"    {line}", ""


def _body(section: Section, diffs: bool) -> Iterator[_Line]:
    yield from ((line, "") for line in section.body.splitlines())
    if isinstance(change := section.evidence, HloChange):
        yield from ((f"- {sentence}", "") for sentence, _ in change.changes)
        if change.omitted:
            yield f"- and {change.omitted} more", ""
        if change.figures:
            yield figures(change), ""
        yield change.cause, ""
        for line in hlo.shortened(change.diff, _DIFF_CHARACTERS).split("\n") if diffs else ():
            yield line, _DIFF_STYLES.get(line[:1], "dim")
