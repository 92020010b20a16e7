"""Compiles and runs a variant, and notes what the compiler did with it."""

import functools
import os
import random
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xla_golden.backends import registry
from xla_golden.backends.base import Partitions, Platform
from xla_golden.commands.explain.experiments import compile_and_run
from xla_golden.commands.explain.samples import Sample, Symptom
from xla_golden.commands.hunt.pieces import weight_of
from xla_golden.errors import UnsupportedError
from xla_golden.hlo import parser
from xla_golden.protos.lowered import Lowered

#: With these, XLA leaves a file for each pass that changes the program.
FLAGS = ("--xla_dump_hlo_pass_re=.*", "--xla_dump_hlo_as_text", "--xla_dump_emitter_re=none")
_PASS = re.compile(r"\.\d{4}\..+?\.after_(.+)\.before_.+\.txt$")
#: The share of the splits that are not those of a check.
_AT_RANDOM = 0.7
#: Each is something that the compiler did, such as a pass that fired, or a kind of fusion.
Features = frozenset[str]


def try_out(
    platform: Platform, sample: Sample, devices: int, seed: str
) -> Iterator[Lowered | Symptom | Features]:
    """Yields the module if it was split over devices, how it failed if it did, and its features.

    Yields no features if the platform cannot take it.
    """
    shutil.rmtree(folder := _dump_folder())
    folder.mkdir()
    try:
        if devices > 1:
            backend = registry.start(platform)
            assert isinstance(backend, Partitions)
            rng = random.Random(seed)
            ways = backend.splits(
                sample.lowered, devices, seed if rng.random() < _AT_RANDOM else ""
            )
            if ways:
                yield (split := rng.choice(list(ways.values())))
                sample = replace(sample, lowered=split, devices=devices)
        yield from compile_and_run(platform, sample)
    except UnsupportedError:
        return
    yield frozenset(_features(folder))


@functools.cache
def _dump_folder() -> Path:
    """XLA reads its flags once, so this must come before the worker's first compile."""
    folder = Path(tempfile.mkdtemp())
    os.environ["XLA_FLAGS"] += f" --xla_dump_to='{folder}'"
    return folder


def _features(folder: Path) -> Iterator[str]:
    """A pass counts for each kind of op that it removes or adds, and a fusion by its main ops."""
    before: set[str] = set()
    for path in sorted(folder.glob("*.txt")):
        if found := _PASS.search(path.name):
            after = set(re.findall(r"[\]})] ([a-z][a-z-]+)\(", path.read_text(errors="replace")))
            yield from (f"{found[1]}: {opcode}" for opcode in (before or after) ^ after)
            yield found[1]
            before = after
    for path in folder.glob("*after_optimizations.txt"):
        module = parser.parse(path.read_text(errors="replace"))
        for each in (e for c in module.computations.values() for e in c.instructions.values()):
            inner = [
                module.computations[name] for name in each.callees() if each.opcode == "fusion"
            ]
            opcodes = {e.opcode for c in inner for e in c.instructions.values()}
            kind = (
                f"{each.attribute('kind') or each.attribute('custom_call_target') or each.opcode}"
            )
            root = "".join(c.instructions[c.root].opcode for c in inner)
            if inner or weight_of(each.opcode) > 6:
                yield f"{kind} {root} of {each.shape.partition('[')[0]}"
            yield from (f"{kind} {root} with {e}" for e in opcodes if weight_of(e) > 1)
