"""The diff of two snapshots: what happened, what it cost and why; and their lines."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from xla_golden.hlo import changes, growth, work
from xla_golden.hlo.alignment import align
from xla_golden.hlo.changes import Change, Observation, clipped, observe
from xla_golden.hlo.counting import traffic
from xla_golden.hlo.matching import Matching, graph
from xla_golden.hlo.module import HloSyntaxError
from xla_golden.hlo.renaming import named_after, same_program
from xla_golden.hlo.snapshot import HUNK_HEADER, Snapshot
from xla_golden.hlo.syntax import printable

#: The costs that are small numbers, and so are shown without a percentage.
COUNTS = ("instructions", "fusions", "copies", "collectives")
#: The costs that only a program for several devices has.
TRAFFIC = ("collectives", "collective-bytes")
#: Older snapshots lack these.
_MEMORY = ("peak-bytes", "argument-bytes")
#: What reports call each cost.
_NAMES = {
    **{key: key for key in COUNTS[:3]},
    "flops": "FLOPs",
    "bytes-accessed": "bytes accessed",
    "temp-bytes": "temporary memory",
    "peak-bytes": "peak memory",
    "argument-bytes": "memory for arguments",
    "collectives": "collectives",
    "collective-bytes": "bytes in collectives",
}
_INTEGER = re.compile(r"[0-9]{1,40}")
_TITLE = re.compile(HUNK_HEADER)
_MORE = "… the diff goes on"
_LONGEST_LINE = 1000

_Span = tuple[int, int, int, int]
"""Start and end in the old lines, then in the new."""


class Figure(NamedTuple):
    name: str
    before: int | None
    after: int | None

    def __str__(self) -> str:
        shown = growth.in_words if self.name in map(_NAMES.get, _MEMORY) else "{:,}".format
        before, after = ("unknown" if n is None else shown(n) for n in (self.before, self.after))
        if self.before == self.after:
            return f"{self.name} {before}"
        text = f"{self.name} {before} → {after}"
        if self.before and self.after is not None and self.name not in COUNTS:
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
    same = same_program(old.body, new.body)
    found = () if same else changes.summarized(_observations(old, new))
    causes = [
        *growth.of_memory(old, new),
        *growth.of_collectives(old, new),
        *(f"donation: {each}" for each in growth.lost_donations(old, new)),
    ]
    found = (*(Change("other", each, "the footprint grew") for each in causes), *found)
    sides = [costs(old), costs(new)]
    endless = [work.has_loop_of_unknown_length(each.body) for each in (old, new)]
    if endless[0] != endless[1]:  # one trip would be held against all
        for key in ("flops", "bytes-accessed"):
            sides[endless[1]].pop(key, None)
    counted = _figures(sides[0], sides[1]).values()
    return Comparison(found, tuple(counted), _cause(old, new, same))


def changed_lines(old: Snapshot, new: Snapshot, with_lines: Snapshot) -> list[str]:
    """Returns the origins, in `with_lines`, of the ops that changed. That is `new` once more."""
    with contextlib.suppress(ValueError):  # as where a snapshot was edited
        matching = Matching(graph(old), graph(new))
        twins = dict(zip(matching.new.ops, graph(with_lines).ops, strict=True))
        if all(op.history == twin.history for op, twin in twins.items()):
            return list(
                filter(None, dict.fromkeys(twins[e].origin for e in changes.changed_ops(matching)))
            )
    return []


def _observations(old: Snapshot, new: Snapshot) -> list[Observation]:
    unreadable = []
    for age, snapshot in (("old", old), ("new", new)):
        try:
            graph(snapshot)
        except HloSyntaxError as error:
            group = f"the {age} snapshot cannot be read"
            unreadable.append(Observation("unreadable", f"{group} ({error})", group))
    sentence = "the text differs where no op does; see the diff"
    found = unreadable or list(observe(Matching(graph(old), graph(new))))
    return found or [Observation("other", sentence, sentence)]


def costs(snapshot: Snapshot, with_ops: bool = True) -> dict[str, int]:
    """Returns those that can be counted, by their names in the settings.

    Counting its ops and their work takes parsing it.
    """
    notes = {key.replace("_", "-"): text for key, text in snapshot.notes.items()}
    found = {key: int(notes[key]) for key in _NAMES if _INTEGER.fullmatch(notes.get(key, ""))}
    if sent := traffic(snapshot.body):
        found |= dict(zip(TRAFFIC, (sent.counts.total(), sent.bytes.total()), strict=True))
    with contextlib.suppress(ValueError, LookupError):  # as where the text was edited
        if with_ops and (whole := graph(snapshot)):
            opcodes = [op.opcode for op in whole.ops if op.opcode not in ("parameter", "result")]
            copies = opcodes.count("copy") + opcodes.count("copy-start")
            found |= {"instructions": len(opcodes), "fusions": len(whole.fusions), "copies": copies}
            found |= dict(zip(("flops", "bytes-accessed"), work.of(whole.module), strict=True))
    return found


def figures(old: Snapshot, new: Snapshot, wanted: Collection[str] = ()) -> dict[str, Figure]:
    """Those of `compare`, by their names in the settings, without matching the two graphs.

    A `wanted` one is there even if the old snapshot is from before it was counted.
    """
    differs = not same_program(old.body, new.body)
    before, after = costs(old, differs), costs(new, differs)
    if not differs:  # whatever an earlier release has noted
        before |= {key: after[key] for key in ("flops", "bytes-accessed") if key in after}
    return _figures(before, after, wanted)


def _figures(
    before: Mapping[str, int], after: Mapping[str, int], wanted: Collection[str] = ()
) -> dict[str, Figure]:
    """A program for one device has none of those in `TRAFFIC`."""
    exchanges = before.get("collectives") or after.get("collectives")
    absent = (*(() if exchanges else TRAFFIC), *{*_MEMORY} - {*before, *wanted})
    keys = (key for key in _NAMES if key not in absent)
    return {key: Figure(_NAMES[key], before.get(key), after.get(key)) for key in keys}


def _cause(old: Snapshot, new: Snapshot, same: bool) -> str:
    programs = old.notes.get("program"), new.notes.get("program")
    settings = _settings(old.notes, new.notes)
    if same:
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
        before, after = (changes.clipped(n.get("compiler", "unknown"), 120) for n in (old, new))
        sentences.append(f"Compiler: {before} → {after}.")
    had, has = old.get("flags", "").split(), new.get("flags", "").split()
    for verb, these, those in (("added", has, set(had)), ("removed", had, set(has))):
        if flags := [flag for flag in dict.fromkeys(these) if flag not in those]:
            sentences.append(f"Flags {verb}: {changes.clipped(' '.join(flags), 1000)}.")
    return sentences


def bounded_diff(
    old: Snapshot, new: Snapshot, max_lines: int = 40, *, context: int = 1, comments: bool = False
) -> str:
    """At most `max_lines` lines, of which the last says if more follows. Empty for equal programs.

    With `comments`, lines show the layer that they came from, which is still not compared, and
    have the numbers that they have in the file.
    """
    new = named_after(new, old)
    hunks = _hunks(_spans(_lines(old, False), _lines(new, False)), max_lines, context)
    starts = 1 + comments * len(old.header()), 1 + comments * len(new.header())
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
    return text.removesuffix("\n").split("\n")[comments * len(snapshot.header()) :]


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
    i = j = 0
    for next_i, next_j in chain(align(old, new), [(len(old), len(new))]):
        if (next_i, next_j) != (i, j):
            yield i, next_i, j, next_j
        i, j = next_i + 1, next_j + 1
