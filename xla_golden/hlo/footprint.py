"""What a compiled program needs of its devices, as the rows at the top of a snapshot."""

import enum
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xla_golden.hlo import counting, liveness, parser, syntax
from xla_golden.hlo.counting import bytes_of
from xla_golden.hlo.mesh_axes import Mesh
from xla_golden.hlo.module import Computation, Instruction, Module
from xla_golden.hlo.normalize import ALIASED, DONATED
from xla_golden.hlo.source_lines import SourceLines

REUSED, NOT_REUSED = "donated and reused", "donated, and not reused"
ON_THE_HOST = "in the host's memory"
_ROW = re.compile(r"// +([\d,]{1,40})  (.*?)(?:  (.*))?")
_LAYOUT = re.compile(r"\{[^{}]*\}")
#: The parts of an op's name that JAX adds for its own calls and loops.
_PLUMBING = re.compile(r"^jit\(.*?\)/|(while/body|closed_call|checkpoint|\bjvp\(\))/")
#: The name of an op into which XLA has joined several: their common start, and their ends.
_JOINED = re.compile(r"(.*?/|)\((.*:.*)\)")
_CONSTANT = re.compile(r"(\w+\[[\d,]*\])\S* constant\(([^()]*)\)")
_LIVE_ROWS, _ORIGINS = 12, 2
#: Smaller constants become part of the code.
_LEAST_TABLE = 1024


class Part(enum.StrEnum):
    """Each is the heading of its rows."""

    MEMORY = "Memory on each device, in bytes"
    COLLECTIVES = "Collectives, with the bytes that each device receives in a run"
    LIVE = "The largest temporaries that are live at the peak"
    ARGUMENTS = "Arguments"
    RESULTS = "Results"


@dataclass(frozen=True)
class Row:
    #: On one device.
    bytes: int
    #: For a collective or a temporary, it holds no name of the user's, so that those can change.
    name: str
    remark: str = ""
    #: The user's "file:line". No file stores it, since any edit moves it.
    line: str = field(default="", compare=False)


Footprint = Mapping[Part, Sequence[Row]]
#: One text for each parameter, and one for each result.
Sides = tuple[Sequence[str], Sequence[str]]


def of(
    lowered: str,
    optimized: str,
    names: Sides,
    shardings: Sides,
    memory: Mapping[str, int],
    offloaded: tuple[Collection[str], Collection[str]],
    root: Path,
) -> Footprint:
    """`lowered` is in review form, and `optimized` as XLA printed it. `root` is the project's.

    `offloaded` names the arguments and the results that are in the host's memory.
    """
    source, module, mesh = parser.parse(lowered), parser.parse(optimized), Mesh.of(lowered)
    lines, reused = SourceLines(optimized, root), counting.donations(optimized)[0].values()
    before, after = (each.computations[each.entry] for each in (source, module))
    parameters, results = after.parameters(), _results(after)
    given = {each.label: each for each in before.parameters()}
    returned = dict(zip(before.results or names[1], _results(before), strict=False))

    # From the end, since tokens that keep callbacks in order come first.
    splits = [
        dict(zip(n[::-1], s[::-1], strict=False)) for n, s in zip(names, shardings, strict=True)
    ]

    def row(side: int, name: str, whole: str, own: str, *more: str) -> Row:
        sharding = splits[side].get(name)
        split = [mesh.split(sharding, len(counting.sizes_of(whole)))] if sharding else []
        split += [ON_THE_HOST] * (name in offloaded[side])
        return Row(bytes_of(own), name, ", ".join([_plain(whole), *split, *more]))

    def donation(name: str, own: Instruction) -> list[str]:
        donated = given[name].attribute(ALIASED) or given[name].attribute(DONATED)
        return [REUSED] if int(own.literal) in reused else [NOT_REUSED] * bool(donated)

    arguments = zip(reversed(names[0]), reversed(parameters), strict=False)
    outputs = zip(reversed(names[1]), reversed(results), strict=False)
    live = ((_plain(e.shape), bytes_of(e.shape), 1, e.maker) for e in liveness.at_peak(module))
    return {
        Part.MEMORY: [Row(size, name) for name, size in memory.items()],
        Part.COLLECTIVES: _grouped(_collectives(module, mesh), lines),
        Part.LIVE: _grouped(live, lines)[:_LIVE_ROWS],
        Part.ARGUMENTS: _by_name(
            row(0, n, given[n].shape, e.shape, *donation(n, e)) for n, e in arguments
        ),
        Part.RESULTS: _by_name(row(1, n, returned[n], shape) for n, shape in outputs),
    }


def _results(entry: Computation) -> Sequence[str]:
    shape = entry.instructions[entry.root].shape
    return syntax.elements(shape) or [shape]


def _by_name(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda each: each.name)


def _collectives(module: Module, mesh: Mesh) -> Iterator[tuple[str, int, int, Instruction]]:
    twice = counting.collectives(module, unknown_trips=2)
    for each, again in zip(counting.collectives(module), twice, strict=True):
        loop = "" if again.times == each.times else " in each trip of a loop of unknown length"
        # XLA joins and parts small collectives freely, so each array has its own row.
        for shape in each.arrays:
            name = f"{counting.kind_of(each.op)} over {mesh.over(each.start)} of {_plain(shape)}"
            yield name + loop, bytes_of(shape), each.times, each.start


def constant_bytes(text: str) -> int:
    """The size of a module's tables, such as arrays that a function closes over.

    It takes the review form, which gives each a digest, and repeats it wherever it is used.
    """
    sizes = (bytes_of(shape) for shape, _ in set(_CONSTANT.findall(text)))
    return sum(size for size in sizes if size >= _LEAST_TABLE)


def _grouped(found: Iterable[tuple[str, int, int, Instruction]], lines: SourceLines) -> list[Row]:
    """Gives a row for each name, the largest first. Each item has a size, a count and its op."""
    groups = defaultdict(list)
    for name, *others in found:
        groups[name].append(others)
    rows = []
    for name, members in groups.items():
        sizes, counts, ops = zip(*members, strict=True)
        origins = sorted({name for each in ops for name in _origins(each)} - {""})
        shown = ", ".join(origins[:_ORIGINS]) + ", …" * (len(origins) > _ORIGINS)
        places = ", ".join(sorted(set(filter(None, map(lines.of, ops))))[: 2 * _ORIGINS])
        remark = f"×{sum(counts)}" + (shown and f", from {shown}")
        rows.append(Row(sizes[0] * sum(counts), name, remark, places))
    return sorted(rows, key=lambda each: (-each.bytes, each.name))


def _origins(op: Instruction) -> Iterator[str]:
    joined = _JOINED.fullmatch(op.origin)
    for name in [joined[1] + end for end in joined[2].split(":")] if joined else [op.origin]:
        yield _PLUMBING.sub("", name).replace("transpose(jvp())/", "the gradient of ")


def _plain(shape: str) -> str:
    return _LAYOUT.sub("", shape)


def render(footprint: Footprint) -> Iterator[str]:
    for part, rows in footprint.items():
        yield from ("//", f"// {part}") if rows else ()
        for each in rows:
            texts = (" ".join(syntax.printable(text).split()) for text in (each.name, each.remark))
            yield f"// {each.bytes:>17,}  {'  '.join(texts)}".rstrip()


def parse(comments: Iterable[str]) -> Footprint:
    found: dict[Part, list[Row]] = {}
    headings, rows = {f"// {part}": part for part in Part}, list[Row]()
    for line in comments:
        if line in headings:
            rows = found.setdefault(headings[line], [])
        elif row := _ROW.fullmatch(line):
            rows.append(Row(int(row[1].replace(",", "") or 0), row[2], row[3] or ""))
    return found
