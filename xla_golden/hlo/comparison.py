"""The structural diff: what happened between two snapshots, what it cost, and why."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xla_golden.hlo import wording
from xla_golden.hlo.collectives import traffic
from xla_golden.hlo.graph import Graph, graph
from xla_golden.hlo.matching import Matching
from xla_golden.hlo.module import HloSyntaxError
from xla_golden.hlo.observations import observe
from xla_golden.hlo.renaming import named_after, same_program
from xla_golden.hlo.snapshot import Snapshot
from xla_golden.hlo.syntax import printable
from xla_golden.hlo.wording import Change, Observation

_COUNTS = ("instructions", "fusions", "copies")
_COSTS = {"flops": "FLOPs", "bytes_accessed": "bytes accessed", "temp_bytes": "temporary memory"}
_INTEGER = re.compile(r"[0-9]{1,40}")


class Figure(NamedTuple):
    name: str
    before: int | None
    after: int | None

    def __str__(self) -> str:
        before, after = ("unknown" if n is None else f"{n:,}" for n in (self.before, self.after))
        if self.before == self.after:
            return f"{self.name} {before}"
        text = f"{self.name} {before} → {after}"
        if self.before and self.after is not None and self.name not in (*_COUNTS, "collectives"):
            text += f" ({self.after / self.before - 1:+.1%})"
        return text


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    """Most important first. Empty only if the programs are the same."""
    figures: tuple[Figure, ...]
    cause: str

    def summary(self, limit: int = 8) -> str:
        """Plain text: the first changes, the figures that moved and the cause."""
        lines = [f"- {change.text}" for change in self.changes[:limit]]
        if (rest := len(self.changes) - len(lines)) > 0:
            lines.append(f"- and {rest} more change{'s' if rest > 1 else ''}")
        moved = [str(f) for f in self.figures if f.before != f.after]
        return "\n".join(filter(None, [*lines, "; ".join(moved), self.cause]))


def compare(old: Snapshot, new: Snapshot) -> Comparison:
    """Never raises: a body that cannot be read is itself reported as a change."""
    new = named_after(new, old)
    graphs: list[Graph | None] = []
    found: list[Observation] = []
    for age, snapshot in (("old", old), ("new", new)):
        try:
            graphs.append(graphs[0] if graphs and old.body == new.body else graph(snapshot))
        except HloSyntaxError as error:
            graphs.append(None)
            group = f"the {age} snapshot cannot be read"
            found.append(Observation("unreadable", f"{group} ({error})", group))
    before, after = graphs
    if old.body == new.body:
        found = []
    elif before and after:
        sentence = "the text differs where no op does; see the diff"
        found = list(observe(Matching(before, after))) or [Observation("other", sentence, sentence)]
    counted = _figures(old, new, before, after).values()
    return Comparison(wording.changes(found), tuple(counted), _cause(old, new))


def figures(old: Snapshot, new: Snapshot) -> dict[str, Figure]:
    """Those of `compare`, by their names in the settings, without matching the two graphs."""
    graphs: list[Graph | None] = [None, None]
    for side, snapshot in enumerate((old, new) if not same_program(old.body, new.body) else ()):
        with contextlib.suppress(HloSyntaxError):
            graphs[side] = graph(snapshot)
    return _figures(old, new, *graphs)


def _figures(
    old: Snapshot, new: Snapshot, before: Graph | None, after: Graph | None
) -> dict[str, Figure]:
    rows = zip(_COUNTS, _counts(before), _counts(after), strict=True)
    costs = {
        key.replace("_", "-"): Figure(name, _cost(old, key), _cost(new, key))
        for key, name in _COSTS.items()
    }
    return {row[0]: Figure(*row) for row in rows} | costs | _collectives(old, new)


def _collectives(old: Snapshot, new: Snapshot) -> dict[str, Figure]:
    """A program for one device has no such figures."""
    sides = traffic(old.body), traffic(new.body)
    if not any(side and side.counts for side in sides):
        return {}
    counts = (side.counts.total() if side else None for side in sides)
    moved = (side.bytes.total() if side else None for side in sides)
    return {
        "collectives": Figure("collectives", *counts),
        "collective-bytes": Figure("bytes in collectives", *moved),
    }


def _counts(side: Graph | None) -> tuple[int | None, ...]:
    if not side:
        return None, None, None
    ops = [op for op in side.ops if op.opcode not in ("parameter", "result")]
    return len(ops), len(side.fusions), sum(op.opcode in ("copy", "copy-start") for op in ops)


def _cost(snapshot: Snapshot, key: str) -> int | None:
    text = snapshot.notes.get(key, "")
    return int(text) if _INTEGER.fullmatch(text) else None


def _cause(old: Snapshot, new: Snapshot) -> str:
    programs = old.notes.get("program"), new.notes.get("program")
    settings = _settings(old.notes, new.notes)
    if old.body == new.body:
        cause = "The HLO is the same."
    elif not all(programs):
        cause = "Whether the lowered program changed was not recorded."
    elif programs[0] != programs[1]:
        cause = "The model or its lowering changed."
    elif settings:
        cause = "Only the compiler changed: the lowered program is the same."
    else:
        cause = (
            "The lowered program, the compiler's version and its flags are the same:"
            " look for another build of the compiler, or another kind of machine."
        )
    return printable(" ".join([cause, *settings]))


def _settings(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    sentences = []
    if old.get("compiler") != new.get("compiler"):
        before, after = (wording.clipped(n.get("compiler", "unknown"), 120) for n in (old, new))
        sentences.append(f"Compiler: {before} → {after}.")
    had, has = old.get("flags", "").split(), new.get("flags", "").split()
    for verb, these, those in (("added", has, set(had)), ("removed", had, set(has))):
        if flags := [flag for flag in dict.fromkeys(these) if flag not in those]:
            sentences.append(f"Flags {verb}: {wording.clipped(' '.join(flags), 1000)}.")
    return sentences
