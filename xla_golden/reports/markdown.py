"""A document as a pull request comment, within GitHub's limit on size.

Nothing from a model is escaped. It goes into code spans and fences, the only places where GitHub
makes no mention, link, emoji or formula of it.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from xla_golden import hlo
from xla_golden.hlo.changes import clipped
from xla_golden.reports import document, text
from xla_golden.reports.document import Document, Entry, Section, Table
from xla_golden.reports.text import printable
from xla_golden.verdict.evidence import HloChange

# The most that each part may take. The details get what is left.
_TABLE, _GROUPS, _NOTES, _ONE_CASE, _ALIKE = 24_000, 1_600, 4_000, 14_000, 4_000
_FIGURES = 10_000
_MARKS = {"bad": "🔴", "warn": "🟡", "note": "🔵", "good": "🟢", "quiet": "⚪"}
#: GitHub's limit in characters. It is kept in UTF-8 bytes, which no way of counting exceeds.
LIMIT = 65_536
_LAST_WORDS = 200
_TOKEN = re.compile(r"(\(?)`([^`]+)`([),.:;]*)(?!\S)|\S+")
_HARMLESS = re.compile(
    r"(?!\(?(www\.|gh-\d))\(?[+×-]?[^\W_]+([.,'-][^\W_]+)*[%×]?\)?[.,;:]?|[→…]", re.IGNORECASE
)


def render(page: Document) -> str:
    clusters = page.clusters()
    parts = [f"### {_MARKS[page.tone]} {prose(page.title)}", f"**{page.verdict}**"]
    room = 2 * _FIGURES + _NOTES if clusters else LIMIT - 2 * _NOTES
    tables = (_table(each) + "\n" for each in page.tables)
    parts.append("\n".join(fitted(tables, len(page.tables), room, "And {} more tables.")).rstrip())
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
    grid = [line(table.columns), rule, *rows, ""] if rows else []
    remarks = (f"- {prose(each)}" for each in table.remarks)
    return "\n".join([f"#### {prose(table.title)}\n", *grid, *remarks]).rstrip()


def _row(cluster: Sequence[Entry]) -> str:
    first = cluster[0]
    others = f" and {len(cluster) - 1} like it" if len(cluster) > 1 else ""
    varies = " (others differ)" if len({each.numbers for each in cluster}) > 1 else ""
    mark = f"{_MARKS[first.tone]}&nbsp;{first.status}"
    what = ": ".join(map(prose, filter(None, (first.edit, first.gist))))
    cells = mark, code(first.title) + others, prose(first.numbers) + varies, what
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
    yield f"**{prose(section.caption)}** · {prose(section.headline)}"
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


def fitted(pieces: Iterable[str], count: int, room: int, more: str) -> list[str]:
    """The first pieces that fit when joined by line ends, then `more` with the number of others."""
    kept: list[str] = []
    for piece in pieces:
        room -= size(piece) + 1
        if room < _LAST_WORDS:
            return [*kept, more.format(count - len(kept))]
        kept.append(piece)
    return kept


def prose(text: str) -> str:
    """One line, in which quoted names and all words that could be markup are code."""

    def token(match: re.Match[str]) -> str:
        if match[2]:
            return match[1] + code(match[2]) + match[3]
        starts_list = match.start() == 0 and re.fullmatch(r"\d+[.)]+", match[0])
        return match[0] if _HARMLESS.fullmatch(match[0]) and not starts_list else code(match[0])

    return _TOKEN.sub(token, " ".join(printable(clipped(text, 500)).split()))


def code(text: str) -> str:
    text = clipped(document.one_line(text), 200)
    ticks = "`" * (_longest_run(text) + 1)
    pad = " " if "`" in text or text != text.strip() or not text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(_longest_run(text) + 1, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def cell(markdown: str) -> str:
    return markdown.replace("|", "\\|")


def size(text: str) -> int:
    return len(text.encode())
