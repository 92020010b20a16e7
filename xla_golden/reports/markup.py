"""Pieces of GitHub's Markdown, within its limit on size.

Nothing from a model is escaped. It goes into code spans and fences, the only places where GitHub
makes no mention, link, emoji or formula of it.
"""

import re
from collections.abc import Iterable

from xla_golden.reports.text import printable

#: GitHub's limit in characters. It is kept in UTF-8 bytes, which no way of counting exceeds.
LIMIT = 65_536
_LAST_WORDS = 200
_TOKEN = re.compile(r"(\(?)`([^`]+)`([),.:;]*)(?!\S)|\S+")
_HARMLESS = re.compile(
    r"(?!\(?(www\.|gh-\d))\(?[+×-]?[^\W_]+([.,'-][^\W_]+)*[%×]?\)?[.,;:]?|[→…]", re.IGNORECASE
)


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
    text = clipped(text, 200)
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


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def size(text: str) -> int:
    return len(text.encode())
