"""The content of a `.hlo` file: the review form, with what a check must not compare in comments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xla_golden.hlo import footprint, origins, syntax
from xla_golden.hlo.footprint import Footprint
from xla_golden.hlo.module import HloSyntaxError

HUNK_HEADER = "^((ENTRY )?%[^ ]+) [{]$"
"""For git's `diff.<driver>.xfuncname`: the line that opens a computation."""

_SEPARATOR = "  //"
_NOTE = re.compile(rf"({syntax.STRING}|[\w.\-]++)=({syntax.STRING}|[\w.\-]++)")
_BARE = re.compile(r"[\w.\-]+", re.ASCII)
_DEFINITION = re.compile(rf"  (  )?(?:ROOT )?%({syntax.NAME}) = |(ENTRY )?%({syntax.NAME}) \{{")
_CONFLICT = re.compile(r"^(?:<{7}|={7}|>{7}|\|{7})(?: |\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class Snapshot:
    body: str
    """The review form, and the only part that a check compares: see `same_program`."""
    notes: Mapping[str, str] = field(default_factory=dict, hash=False)
    """`program`, `compiler`, `flags`, `data`, and costs such as `temp_bytes`; all optional."""
    origins: Mapping[str, str] = field(default_factory=dict, hash=False)
    """As in `Review`."""
    footprint: Footprint = field(default_factory=dict, hash=False)
    """Only of an optimized program with no data."""

    def header(self) -> list[str]:
        """All notes share the first line: they change with nearly every change to the body."""
        notes = [f"{_word(key)}={_word(value)}" for key, value in sorted(self.notes.items())]
        return [*(["// " + " ".join(notes)] if notes else []), *footprint.render(self.footprint)]

    def render(self) -> str:
        lines = self.body.split("\n")
        for position, key in _definitions(lines):
            # With every `//` escaped, a line's last separator is always the one written here.
            if origin := self.origins.get(key or ""):
                comment = syntax.quote(origin)[1:-1].replace("//", "/\\/")
                lines[position] += f"{_SEPARATOR} {comment}"
            elif _SEPARATOR in lines[position]:
                lines[position] += _SEPARATOR
        return "\n".join([*self.header(), *lines])

    @classmethod
    def parse(cls, text: str) -> "Snapshot":
        """Reads what `render` wrote. The body is not parsed."""
        _refuse_git_artifacts(text)
        lines = syntax.lines_of(text)
        start = next((n for n, line in enumerate(lines) if not line.startswith("//")), len(lines))
        notes = {
            _from_word(key, number): _from_word(value, number)
            for number, line in enumerate(lines[:start], 1)
            for key, value in _notes(line)
        }
        rows, lines = footprint.parse(lines[:start]), lines[start:]
        if not lines or not lines[0].startswith("HloModule"):
            found = syntax.excerpt(lines[0] if lines else "")
            raise HloSyntaxError(start + 1, f"expected 'HloModule', found {found}; record it again")
        found_origins = {}
        for position, key in _definitions(lines):
            code, separator, comment = lines[position].rpartition(_SEPARATOR)
            if separator:
                lines[position] = code
                if key and comment:
                    found_origins[key] = _from_word(f'"{comment[1:]}"', start + position + 1)
        return cls("\n".join(lines), notes, found_origins, rows)


def _refuse_git_artifacts(text: str) -> None:
    if text.removeprefix("\ufeff").startswith("version https://git-lfs"):
        raise HloSyntaxError(1, "this is a Git LFS pointer, not a snapshot; run `git lfs pull`")
    if marker := _CONFLICT.search(text):
        raise HloSyntaxError(
            text.count("\n", 0, marker.start()) + 1,
            "this is a merge conflict marker; take either side, then record the case again",
        )


def _definitions(lines: Sequence[str]) -> Iterator[tuple[int, str | None]]:
    """Every line's position, with its key in `origins` if it holds an instruction."""
    computation, is_entry, fusion = "", False, ""
    for position, line in enumerate(lines):
        match = _DEFINITION.match(line)
        if not match:
            yield position, None
        elif match[4]:
            computation, is_entry = match[4], bool(match[3])
            yield position, None
        elif match[1]:
            yield position, origins.key(f"{computation}:{fusion}", match[2])
        else:
            fusion = match[2]
            yield position, origins.key(None if is_entry else computation, fusion)


def _notes(line: str) -> Iterator[tuple[str, str]]:
    position = len("// ")
    while match := _NOTE.match(line, position):
        yield match[1], match[2]
        position = match.end() + 1


def _word(text: str) -> str:
    return text if _BARE.fullmatch(text) else syntax.quote(text)


def _from_word(word: str, line: int) -> str:
    try:
        return syntax.unquote(word) if word.startswith('"') else word
    except ValueError:
        cause = f"the comment {syntax.excerpt(word)} is damaged; record the case again"
        raise HloSyntaxError(line, cause) from None
