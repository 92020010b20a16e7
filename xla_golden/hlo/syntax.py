"""The small pieces of HLO's grammar: brackets, strings, shapes and attribute lists.

They raise a plain ValueError, to which the parser adds the line. Modules repeat the same few
shapes and attribute lists, so those are cached.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from xla_golden.hlo.module import Attributes, Instruction

MAX_NESTING = 200
"""Brackets inside brackets. Real modules stay under 20."""

STRING = r'"(?:[^"\\]++|\\.)*+"'
NAME = r"[\w.\-/]++"
NAME_OR_STRING = re.compile(rf"({STRING}|%{NAME})")
"""Strings are matched too, so that a `%` inside one is never taken for a name."""
_MARK = re.compile(rf'{STRING}|/\*.*?(?:\*/|\Z)|//[^\n]*|[()\[\]{{}},"]', re.DOTALL)
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_COMMENT = re.compile(rf'({STRING}|".*)|/\*.*?(?:\*/|\Z)|//[^\n]*', re.DOTALL)
_SPACE = re.compile(rf"({STRING})|\s+", re.DOTALL)
_ARRAY = re.compile(r"\w++\[[\d,<=? ]*+\](?:\{[^\"%\n]*\})?")
_ATTRIBUTE = re.compile(r"([\w.\-]++)\s*=\s*(.+)", re.DOTALL)


class UnclosedError(ValueError):
    """A bracket is still open, so the statement may go on in the next line."""


def _outer_marks(text: str, start: int = 0) -> Iterator[tuple[str, int]]:
    """Commas and closing brackets that lie outside all strings and bracket pairs."""
    expected: list[str] = []
    for match in _MARK.finditer(text, start):
        mark = match[0]
        if mark in _CLOSER:
            expected.append(_CLOSER[mark])
            if len(expected) > MAX_NESTING:
                raise ValueError(f"brackets are nested more than {MAX_NESTING} deep")
        elif mark == '"':
            raise ValueError("a string is not closed")
        elif len(mark) == 1:
            if not expected:
                yield mark, match.start()
            elif mark != "," and mark != expected.pop():
                raise ValueError(f"unexpected '{mark}'")
        elif mark[1] == "*" and mark[0] == "/" and not mark.endswith("*/"):
            raise ValueError("a comment is not closed")
    if expected:
        raise UnclosedError(f"'{expected[-1]}' is missing")


def closing_parenthesis(text: str, start: int) -> int:
    for mark, position in _outer_marks(text, start):
        if mark == ")":
            return position
        if mark != ",":
            raise ValueError(f"unexpected '{mark}'")
    raise UnclosedError("')' is missing")


def open_brackets(text: str) -> int:
    """How many more brackets a line opens than it closes."""
    return sum((m in _CLOSER) - (m in (")", "]", "}")) for m in _MARK.findall(text))


def split(text: str) -> list[str]:
    """The comma-separated items of a list."""
    items, start = [], 0
    for mark, position in _outer_marks(text):
        if mark != ",":
            raise ValueError(f"unexpected '{mark}'")
        items.append(text[start:position].strip())
        start = position + 1
    last = text[start:].strip()
    return [*items, last] if items or last else []


def tidy(text: str) -> str:
    """Without comments, and with single spaces, except inside strings."""
    if "/" in text:
        text = _COMMENT.sub(lambda match: match[1] or "", text)
    if '"' not in text:
        return " ".join(text.split())
    return _SPACE.sub(lambda match: match[1] or " ", text).strip()


@lru_cache(maxsize=4096)
def shape(text: str) -> str:
    """A checked shape, without its `/*index=5*/` comments."""
    text = tidy(text)
    pending = [text]
    while pending:
        part = pending.pop()
        items = split(part)
        if len(items) == 1 and part[0] == "(" and part[-1] == ")":
            pending += split(part[1:-1])
        elif len(items) != 1 or not _ARRAY.fullmatch(part):
            raise ValueError(f"{excerpt(part)} is not a shape")
    return text


@lru_cache(maxsize=256)
def elements(shape: str) -> tuple[str, ...]:
    """The shapes in a tuple shape; none for an array."""
    return tuple(split(shape[1:-1])) if shape.startswith("(") else ()


@lru_cache(maxsize=4096)
def dimensions(shape: str) -> str:
    """`[2,8]` for `f32[2,8]{1,0}`, and `()` for any tuple."""
    return "()" if shape.startswith("(") else shape[shape.find("[") : shape.find("]") + 1]


@lru_cache(maxsize=4096)
def attributes(text: str) -> Attributes:
    """The pairs of `, key=value, key=value`."""
    first, *items = split(text) or [""]
    if tidy(first):
        raise ValueError(f"expected ',' before {excerpt(first)}")
    pairs = []
    for item in items:
        match = _ATTRIBUTE.fullmatch(tidy(item))
        if not match:
            raise ValueError(f"{excerpt(item)} is not an attribute of the form key=value")
        pairs.append((match[1], match[2]))
    return tuple(pairs)


def printable(text: str) -> str:
    """With line breaks, terminal escapes and the like written as JSON writes them."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def quote(text: str) -> str:
    """Any text as a string that stays on its line."""
    return printable(json.dumps(text, ensure_ascii=False))


def unquote(text: str) -> str:
    if "\\" not in text and text.count('"') == 2 and text[0] == text[-1] == '"':
        return text[1:-1]
    try:
        return str(json.loads(text, strict=False))
    except ValueError:
        raise ValueError(f"the string {excerpt(text)} has an unknown escape") from None


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:60] + "…")


def lines_of(text: str) -> list[str]:
    """Only at line feeds: `str.splitlines` would also cut at characters that strings may hold."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")


def shape_of(operand: str, instructions: Mapping[str, Instruction]) -> str | None:
    """The shape of `x` or `x#2`, or None if there is no such element."""
    name, *indices = operand.split("#")
    shape = instructions[name].shape
    for index in indices:
        shapes = elements(shape)
        if not (index.isdecimal() and len(index) < 10 and int(index) < len(shapes)):
            return None
        shape = shapes[int(index)]
    return shape
