"""Remembers which tests run a program whose case is named after another test.

Such a test has no golden of its own. Without this, it could turn to a second recorded program
unseen, as when a flag for training is passed by mistake.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

FILE = "shared.txt"
_ARROW = " -> "
_HEADING = "# The tests that run a program whose case is named after another test.\n"
#: For a test's function, the ids of its programs' cases.
Uses = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class Sharing:
    path: Path
    #: None if the file is not there.
    stored: Uses | None
    #: For each function that ran, each of its programs: its cases' ids, or none if it is left out.
    ran: Mapping[str, Collection[frozenset[str]]]

    def changes(self, recorded: Collection[str]) -> Iterator[str]:
        """Describes each function that runs another's program, where the file does not say so, or
        that has turned from such a program to one that is left out.
        """
        if self.stored is None:
            yield from [f"{FILE} is missing from its goldens"] * bool(recorded)
            return
        for function, programs in sorted(self.ran.items()):
            old = self.stored.get(function, frozenset())
            lost = old.difference(*programs)
            unknown = [
                min(ids)
                for ids in programs
                if not (ids & old or ids.isdisjoint(recorded) or function in map(stem_of, ids))
            ]
            if unknown:
                before = f"before that of {min(lost)}" if lost else f"{FILE} does not say so"
                yield f"{function} runs the program of {min(unknown)}, and {before}"
            elif lost and any(not ids & old for ids in programs):
                yield f"{function} ran the program of {min(lost)}, and now runs another"

    def save(self, recorded: set[str]) -> None:
        """Brings up to date what concerns these cases."""
        uses = dict(self.stored or {})
        for function, programs in self.ran.items():
            ids = frozenset[str]().union(*programs)
            if recorded & (ids | uses.get(function, frozenset())):
                uses[function] = ids
        lines = sorted(
            f"{function}{_ARROW}{each}\n"
            for function, ids in uses.items()
            if any(stem_of(each) != function for each in ids)
            for each in ids
        )
        text = "".join([_HEADING, *lines])
        if self.path.parent.is_dir() and read(self.path) != _parsed(text):
            self.path.write_text(text, "utf-8")


def stem_of(case_id: str) -> str:
    """Returns its test and function: the id without the capture's name and a variant's number."""
    return re.sub(r"-\d+$", "", case_id.partition("/")[2])


def read(path: Path) -> Uses | None:
    return _parsed(path.read_text("utf-8-sig")) if path.exists() else None


def _parsed(text: str) -> Uses:
    found: dict[str, frozenset[str]] = defaultdict(frozenset)
    for function, _, case_id in (line.strip().partition(_ARROW) for line in text.splitlines()):
        if case_id:
            found[function] |= {case_id}
    return dict(found)
