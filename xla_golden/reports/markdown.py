"""Results or a golden diff as a pull request comment: a table first, and details folded."""

import html
from collections.abc import Iterator, Sequence

from xla_golden import hlo
from xla_golden.reports import entries, text
from xla_golden.reports.document import Document, Entry, Section, Table
from xla_golden.reports.markup import LIMIT, cell, clipped, code, fenced, fitted, prose, size
from xla_golden.verdict.evidence import HloChange
from xla_golden.verdict.result import Result

# The most that each part may take. The details get what is left.
_TABLE, _GROUPS, _NOTES, _ONE_CASE, _ALIKE = 24_000, 1_600, 4_000, 14_000, 4_000
_FIGURES = 10_000
_MARKS = {"bad": "🔴", "warn": "🟡", "note": "🔵", "good": "🟢", "quiet": "⚪"}


def render(results: Sequence[Result]) -> str:
    return render_document(entries.of_results(results))


def render_document(page: Document) -> str:
    clusters = page.clusters()
    parts = [f"### {_MARKS[page.tone]} {prose(page.title)}", f"**{page.verdict}**"]
    parts += map(_table, page.tables)
    if clusters:
        rows = fitted(map(_row, clusters), len(clusters), _TABLE, "| | and {} more rows | | |")
        parts.append(
            "\n".join(["| | Case | Outputs | What happened |", "|---|---|---|---|", *rows])
        )
    if groups := page.groups():
        lines = (f"| {_MARKS[g.tone]} | {len(g.entries)} | {cell(prose(g.text))} |" for g in groups)
        rows = fitted(lines, len(groups), _GROUPS, "| | | and {} more |")
        parts.append("\n".join(["| | Cases | Shared changes |", "|---|--:|---|", *rows]))
    notes = (f"> {prose(note)}\n" for note in page.notes)
    parts.append("\n".join(fitted(notes, len(page.notes), _NOTES, "> and {} more notes")))
    head = "\n\n".join(filter(None, parts)).rstrip() + "\n\n"
    room = LIMIT - size(head) - 1
    share = min(_ONE_CASE, max(room // max(len(clusters), 1), 2_500))
    more = "The details of {} more rows did not fit. The HTML report has them all."
    details = fitted((_details(each, share) for each in clusters), len(clusters), room, more)
    return (head + "\n".join(details)).rstrip() + "\n"


def _table(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(cell, cells))} |"

    lines = (line([code(name), *figures]) for name, *figures in table.rows)
    rows = fitted(lines, len(table.rows), _FIGURES, "| and {} more rows |")
    rule = "|---|" + "--:|" * (len(table.columns) - 1)
    return "\n".join([f"**{table.title}**\n", line(table.columns), rule, *rows])


def _row(cluster: Sequence[Entry]) -> str:
    first = cluster[0]
    others = f" and {len(cluster) - 1} like it" if len(cluster) > 1 else ""
    varies = " (others differ)" if len({each.numbers for each in cluster}) > 1 else ""
    mark = f"{_MARKS[first.tone]}&nbsp;{first.status}"
    cells = mark, code(first.title) + others, prose(first.numbers) + varies, prose(first.gist)
    return f"| {' | '.join(map(cell, cells))} |"


def _details(cluster: Sequence[Entry], room: int) -> str:
    first, *others = cluster
    title = f"<code>{html.escape(clipped(first.title, 200))}</code>"
    title += f" and {len(others)} like it" if others else ""
    diffs = sum(isinstance(each.evidence, HloChange) for each in first.sections)
    share = room // (2 * max(diffs, 1))
    sections, left_out = first.first_sections()
    blocks = [f"{block}\n" for each in sections for block in _blocks(each, share)]
    blocks += [f"And {left_out} more of these kinds.\n"] if left_out else []
    lines = fitted(blocks, len(blocks), room, "{} more parts did not fit.\n")
    if others:
        named = (
            " · ".join(
                filter(None, [f"- {code(each.title)}", prose(each.numbers), prose(each.gist)])
            )
            for each in others
        )
        lines += ["**The same kinds of change in:**\n"]
        lines += [*fitted(named, len(others), min(room, _ALIKE), "- and {} more"), ""]
    return "\n".join([f"<details><summary>{title}</summary>\n", *lines, "</details>\n"])


def _blocks(section: Section, diff_characters: int) -> Iterator[str]:
    yield f"**{prose(section.label)}** · {prose(section.headline)}"
    if section.body:
        yield fenced(clipped(section.body, 1200), "text")
    if isinstance(change := section.evidence, HloChange):
        shown = change.changes[:8]
        bullets = [f"- {prose(sentence)}" for sentence, _ in shown]
        rest = len(change.changes) - len(shown) + change.omitted
        yield "\n".join(bullets + ([f"- and {rest} more"] if rest else []))
        yield ". ".join(map(prose, filter(None, [text.figures(change), change.cause])))
        yield fenced(hlo.shortened(change.diff, min(diff_characters, 4_000)), "diff")
    if section.remedy:
        advice, colon, command = section.remedy.rpartition(": ")
        is_command = colon and command.startswith("xla-golden ")
        yield f"{prose(advice)}: {code(command)}" if is_command else prose(section.remedy)
