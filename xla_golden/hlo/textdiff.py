"""A unified diff of bounded length. difflib alone takes minutes on a large module, so it only
gets the short gaps between lines that occur once on each side."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from xla_golden.hlo.renaming import named_after
from xla_golden.hlo.snapshot import HUNK_HEADER, Snapshot
from xla_golden.hlo.syntax import printable
from xla_golden.hlo.wording import clipped

_TITLE = re.compile(HUNK_HEADER)
_MORE = "… the diff goes on"
_LONGEST_GAP = 300
_LONGEST_LINE = 1000

_Span = tuple[int, int, int, int]
"""Start and end in the old lines, then in the new."""


def bounded_diff(
    old: Snapshot, new: Snapshot, max_lines: int = 40, *, context: int = 1, comments: bool = False
) -> str:
    """At most `max_lines` lines, of which the last says if more follows. Empty for equal programs.

    With `comments`, lines show the layer that they came from, which is still not compared, and
    have the numbers that they have in the file.
    """
    new = named_after(new, old)
    hunks = _hunks(_spans(_lines(old, False), _lines(new, False)), max_lines, context)
    starts = 1 + bool(comments and old.notes), 1 + bool(comments and new.notes)
    unified = _unified(_lines(old, comments), _lines(new, comments), hunks, context, starts)
    lines = list(islice(unified, max(max_lines, 0) + 1))
    if len(lines) > max_lines:
        lines = [*lines[: max_lines - 1], _MORE] if max_lines > 0 else []
    return "\n".join(printable(clipped(line, _LONGEST_LINE)) for line in lines)


def shortened(diff: str, characters: int) -> str:
    """The whole lines that fit, and one that says if more follows."""
    if len(diff) <= characters:
        return diff
    return diff[: diff.rfind("\n", 0, max(characters - len(_MORE), 0)) + 1] + _MORE


def _lines(snapshot: Snapshot, comments: bool) -> list[str]:
    text = snapshot.render() if comments else snapshot.body
    return text.removesuffix("\n").split("\n")[bool(comments and snapshot.notes) :]


def _unified(
    old: list[str],
    new: list[str],
    hunks: Iterator[list[_Span]],
    context: int,
    starts: tuple[int, int],
) -> Iterator[str]:
    for hunk in hunks:
        lead = min(context, hunk[0][0], hunk[0][2])
        trail = min(context, len(old) - hunk[-1][1], len(new) - hunk[-1][3])
        i, j = hunk[0][0] - lead, hunk[0][2] - lead
        sizes = hunk[-1][1] + trail - i, hunk[-1][3] + trail - j
        title = next((old[n] for n in range(i - 1, -1, -1) if _TITLE.match(old[n])), "")
        yield f"@@ -{i + starts[0]},{sizes[0]} +{j + starts[1]},{sizes[1]} @@ {title}".rstrip()
        for start, end, new_start, new_end in hunk:
            yield from (" " + line for line in old[i:start])
            yield from ("-" + line for line in old[start:end])
            yield from ("+" + line for line in new[new_start:new_end])
            i = end
        yield from (" " + line for line in old[i : i + trail])


def _hunks(spans: Iterator[_Span], most: int, context: int) -> Iterator[list[_Span]]:
    hunk: list[_Span] = []
    for span in spans:
        if hunk and (span[0] - hunk[-1][1] > 2 * context or len(hunk) > most):
            yield hunk
            hunk = []
        hunk.append(span)
    if hunk:
        yield hunk


def _spans(old: list[str], new: list[str]) -> Iterator[_Span]:
    """The stretches that differ."""
    counts = Counter(old), Counter(new)
    anchors = {line for line, count in counts[0].items() if count == 1 == counts[1][line]}
    i = j = 0
    while True:
        while i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
        if i == len(old) and j == len(new):
            return
        next_i, next_j = end_i, end_j = _nearest_anchor(old, new, i, j, anchors)
        while end_i > i and end_j > j and old[end_i - 1] == new[end_j - 1]:
            end_i, end_j = end_i - 1, end_j - 1
        if max(end_i - i, end_j - j) > _LONGEST_GAP:
            yield i, end_i, j, end_j
        else:
            matcher = SequenceMatcher(None, old[i:end_i], new[j:end_j], autojunk=False)
            for tag, a, b, c, d in matcher.get_opcodes():
                if tag != "equal":
                    yield i + a, i + b, j + c, j + d
        i, j = next_i, next_j


def _nearest_anchor(
    old: list[str], new: list[str], i: int, j: int, anchors: set[str]
) -> tuple[int, int]:
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    for step in range(max(len(old) - i, len(new) - j)):
        for lines, position, seen in ((old, i + step, in_old), (new, j + step, in_new)):
            if position < len(lines) and (line := lines[position]) in anchors:
                seen[line] = position
                if line in in_old and line in in_new:
                    return in_old[line], in_new[line]
    return len(old), len(new)
