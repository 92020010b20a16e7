"""Times each fusion of a compiled program with XLA's profiler, and finds those that got slower."""

import functools
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xla_golden import hlo
from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.engine import renames, tracing
from xla_golden.hlo.source_lines import SourceLines
from xla_golden.numerics import data
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.workers import temporary

_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.5, 3, 50
#: Their time is that of the ops inside them, which have events of their own.
_CALLS = frozenset(("call", "conditional", "while"))
#: A fusion is named if it has this share of the slow-down.
_LEAST_SHARE, _NAMED = 0.05, 5


class OpTime(NamedTuple):
    #: XLA's name for the fusion or the op.
    name: str
    #: In one run of the program.
    seconds: float
    #: For each op in it: the user's "file:line", which may be empty, and the framework's name.
    sources: tuple[tuple[str, str], ...]


class Slower(NamedTuple):
    name: str
    #: Seconds. The first is what the same source took before, however that was fused.
    before: float
    after: float
    #: The user's lines or, without any, the framework's names.
    places: tuple[str, ...]


def profile(platform: Platform, settings: Settings, listing: Listing) -> Iterator[OpTime]:
    """A worker's job, for a case that has just been timed."""
    backend, golden = registry.start(platform), Folder(settings.goldens / listing.id).golden()
    assert golden is not None
    program = tracing.trace(settings, listing, backend.device) if backend.device else None
    if program:
        golden = renamed.golden if (renamed := renames.adopt(program, golden)) else golden
        program.load(arrays := data.overlay(program.data, golden.data))
        executable = backend.compile(program.lower(), program.function)
    else:
        arrays = pins.with_pinned_weights(golden, settings.root).data.arrays
        executable = backend.compile(golden.lowered, None)
    executable.run(arrays)
    optimized = executable.optimized()
    assert optimized is not None
    by_tensorflow = program is not None and program.framework is Framework.TENSORFLOW
    seconds = _profiled(functools.partial(executable.run, arrays), by_tensorflow)
    module, lines = hlo.parse(optimized.hlo.text), SourceLines(optimized.hlo.text, settings.root)

    def sources(op: hlo.Instruction) -> Iterator[tuple[str, str]]:
        if op.opcode == "fusion":
            for each in module.computations[op.callees()[0]].instructions.values():
                yield from sources(each)
        elif op.origin and op.opcode not in ("constant", "parameter", "bitcast"):
            yield line_of(op), op.origin

    def line_of(op: hlo.Instruction) -> str:
        if not (program and by_tensorflow):
            return lines.of(op)
        name, op_type = lines.names_of(op)
        return program.line_of(program.rename(name), op_type, settings.root)

    for computation in module.computations.values():
        for name, op in computation.instructions.items():
            if (name := name.lstrip("%")) in seconds and op.opcode not in _CALLS:
                yield OpTime(name, seconds[name], tuple(sorted(set(sources(op)))))


def _profiled(run: Callable[[], object], by_tensorflow: bool) -> dict[str, float]:
    """Returns each op's time in a run. The median leaves out a run that was interrupted."""
    library = sys.modules["tensorflow" if by_tensorflow else "jax"].profiler
    with temporary.folder() as folder:
        with (library.experimental.Profile if by_tensorflow else library.trace)(str(folder)):
            runs, end = 0, time.monotonic() + _SECONDS
            while runs < _FEWEST_RUNS or (runs < _MOST_RUNS and time.monotonic() < end):
                run()
                runs += 1
        (file,) = folder.rglob("*.xplane.pb")
        spans = defaultdict(list)
        for name, seconds in _of_tensorflow(file) if by_tensorflow else _of_jax(library, file):
            spans[name].append(seconds)
    return {name: statistics.median(each) * len(each) / runs for name, each in spans.items()}


def _of_jax(profiler: Any, file: Path) -> Iterator[tuple[str, float]]:
    for plane in profiler.ProfileData.from_file(str(file)).planes:
        for event in (event for line in plane.lines for event in line.events):
            if name := dict(event.stats).get("hlo_op"):
                yield name, event.duration_ns / 1e9


def _of_tensorflow(file: Path) -> Iterator[tuple[str, float]]:
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    for plane in xplane_pb2.XSpace.FromString(file.read_bytes()).planes:
        names = plane.stat_metadata
        for event in (event for line in plane.lines for event in line.events):
            for stat in (each for each in event.stats if names[each.metadata_id].name == "hlo_op"):
                yield stat.str_value or names[stat.ref_value].name, event.duration_ps / 1e12


def slower(before: Sequence[OpTime], after: Sequence[OpTime]) -> list[Slower]:
    """Returns those that lost most. Names and fusions differ, so they are paired by source."""
    old, new = map(_by_source, (before, after))
    found = []
    for op in (each for each in after if each.seconds):
        keys = _keys(op)
        was = sum(old[key] * op.seconds / len(keys) / new[key] for key in keys)
        lines = dict.fromkeys(line for line, _ in op.sources if line)
        places = lines or dict.fromkeys(name for _, name in op.sources)
        found.append(Slower(op.name, was, op.seconds, tuple(places)))
    lost = sum(max(0, each.after - each.before) for each in found)
    named = (e for e in found if e.after - e.before > max(_LEAST_SHARE * lost, e.before / 10))
    return sorted(named, key=lambda each: each.before - each.after)[:_NAMED]


def _keys(op: OpTime) -> Sequence[tuple[str, str]]:
    return op.sources or [("", op.name.partition(".")[0])]


def _by_source(ops: Sequence[OpTime]) -> dict[tuple[str, str], float]:
    """Shares each fusion's time equally among the ops in it."""
    found: dict[tuple[str, str], float] = defaultdict(float)
    for op in ops:
        for key in _keys(op):
            found[key] += op.seconds / len(_keys(op))
    return found
