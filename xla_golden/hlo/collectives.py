"""Counts a partitioned program's collectives, and the bytes that they move."""

import math
import re
from collections import Counter
from typing import NamedTuple

from xla_golden.hlo.module import HloSyntaxError
from xla_golden.hlo.parser import parse

_OPCODES = "all-gather|all-reduce|all-to-all|collective-broadcast|collective-permute|reduce-scatter"
#: An asynchronous one counts where it ends, since only that instruction has the result's shape.
_COLLECTIVE = re.compile(rf"((?:ragged-)?(?:{_OPCODES}))(?:-done)?")
_CALL = re.compile(rf" {_COLLECTIVE.pattern}\(")
_ARRAY = re.compile(r"[a-z]+(\d{0,3})\w*\[([\d,<= ]{0,400})\]")
TRIP_COUNT = re.compile(r"known_trip_count\W+n\W+(\d{1,19})")


class Traffic(NamedTuple):
    #: By opcode, the number of instructions.
    counts: Counter[str]
    #: By opcode, the size of one device's results in a run. A loop of unknown length counts once.
    bytes: Counter[str]

    def __str__(self) -> str:
        counts = sorted(self.counts.items())
        return ", ".join(f"{count} {name} ({self.bytes[name]:,} bytes)" for name, count in counts)


def has_collectives(text: str) -> bool:
    return _CALL.search(text) is not None


def traffic(text: str) -> Traffic | None:
    """Returns None for text that is not HLO."""
    found = Traffic(Counter(), Counter())
    if not has_collectives(text):
        return found
    try:
        module = parse(text)
    except HloSyntaxError:
        return None
    runs = Counter({module.entry: 1})
    for name, computation in reversed(list(module.computations.items())):  # callers first
        for each in computation.instructions.values():
            trips = each.opcode == "while" and TRIP_COUNT.search(
                str(each.attribute("backend_config"))
            )
            for callee in each.callees():
                runs[callee] += runs[name] * (int(trips[1]) if trips else 1)
            if collective := _COLLECTIVE.fullmatch(each.opcode):
                found.counts[collective[1]] += 1
                found.bytes[collective[1]] += runs[name] * _bytes(each.shape)
    return found


def _bytes(shape: str) -> int:
    arrays = _ARRAY.findall(shape)
    sizes = (int(bits or 8) * math.prod(map(int, re.findall(r"\d+", of))) for bits, of in arrays)
    return sum(-(-size // 8) for size in sizes)
