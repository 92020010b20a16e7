"""Remembers what each test runs, if any of its programs has a case that is named after another.

Such a test has no golden of its own. Without this, it could turn to another program unseen, as
when a flag for training is passed by mistake.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xla_golden.verdict.result import FileChange

FILE = "shared.txt"
_ARROW = " -> "
_HEADING = "# The tests that run a program whose case is named after another test."
#: For a test's function, the ids of its programs' cases.
Uses = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Sharing:
    path: Path
    #: None if the file is missing or damaged.
    stored: Uses | None
    #: For each function of the tests that ran, its programs. Each is the ids of its cases.
    ran: Mapping[str, Sequence[frozenset[str]]]

    def changes(self, recorded: Collection[str]) -> Iterator[str]:
        """Describes each function that does not run what the file says."""
        if self.stored is None:
            yield from [f"{FILE} is missing from its goldens, or damaged"] * bool(recorded)
            return
        for function, (old, new) in self._changed(recorded).items():
            before = f"it used to run {_in_words(old)}" if old else f"{FILE} does not say so"
            yield f"{function} runs {_in_words(new)}, and {before}"

    def save(self, existing: Collection[str], chosen: set[str]) -> FileChange:
        """Takes the changes that concern only the chosen cases."""
        uses, before = dict(self.stored or {}), read(self.path)
        for function, (old, new) in self._changed(existing).items():
            if chosen >= ({*old} ^ {*new} or {*new}).intersection(existing):
                uses[function] = new
        uses = {function: ids for function, ids in sorted(uses.items()) if ids}
        if uses == before or not self.path.parent.is_dir():
            return "unchanged"
        lines = (f"{function}{_ARROW}{each}\n" for function, ids in uses.items() for each in ids)
        self.path.write_text("".join([f"{_HEADING}\n", *lines]), "utf-8")
        return "added" if before is None else "changed"

    def _changed(self, existing: Collection[str]) -> dict[str, tuple[Sequence[str], list[str]]]:
        """By function, its stored lines and the ones that it should have now.

        A program without a golden does not count, since that is reported anyway.
        """
        found = {}
        for function, programs in sorted(self.ran.items()):
            old = (self.stored or {}).get(function, [])
            known = filter(None, (ids.intersection(existing) for ids in programs))
            new = [
                min(ids, key=lambda e: (e not in old, stem_of(e) != function, e)) for ids in known
            ]
            if (new := new if any(stem_of(each) != function for each in new) else []) != old:
                found[function] = old, new
        return found


def stem_of(case_id: str) -> str:
    """Returns its test and function: the id without the capture's name and a variant's number."""
    return re.sub(r"-\d+$", "", case_id.partition("/")[2])


def read(path: Path) -> Uses | None:
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.exists() else []
    if _HEADING not in map(str.strip, lines):
        return None
    found = defaultdict(list)
    for function, _, case_id in (line.strip().partition(_ARROW) for line in lines):
        if case_id:
            found[function].append(case_id)
    return dict(found)


def _in_words(ids: Sequence[str]) -> str:
    return f"the program of {', then '.join(ids)}" if ids else "no other test's program"
