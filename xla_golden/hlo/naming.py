"""Names that stay put when something else changes.

A name is the opcode and a short hash of where the instruction sits:

- its *anchor*, the next weight that its value meets, which tells identical blocks apart;
- its dimensions;
- each operand's *tag*: the last op before it that changed the dimensions. An op that is added to
  a model keeps the dimensions, so it changes no tag, and hence no other name.

Names carry no meaning: equal ones get a counter, so a hash collision cannot hide a change.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from xla_golden.hlo.module import Instruction
from xla_golden.hlo.syntax import dimensions

_SHARED = 3
"""A value with this many users is named for its place alone. An op put behind it then takes over
the name, and the users' lines stay as they are."""
_UNSAFE = re.compile(r"[^A-Za-z0-9_.\-/]+|/(?=/)")
_INPUT = re.compile(r"input\b")

_Anchor = tuple[float, str]
"""A weight's parameter number, which only ranks it, and its label."""
_NO_ANCHOR: _Anchor = (float("inf"), "")


class Value(NamedTuple):
    level: int
    """How many weights it has met on its longest path; -1 if it depends on no parameter."""
    tag: str
    dimensions: str
    weight: _Anchor | None = None
    """Set if it depends on one weight and nothing else."""


class Argument(NamedTuple):
    """What a fusion's body is told about an operand, to name the parameter after it."""

    name: str
    constant: bool


@dataclass(frozen=True)
class Naming:
    names: dict[str, str]
    keys: dict[str, str]
    """The hash for each instruction, from which the computations that it calls are named."""
    values: dict[str, Value]
    anchors: dict[str, _Anchor]

    def argument(self, operand: str) -> Argument:
        value = self.values[operand]
        if value.weight:
            return Argument(identifier(value.weight[1]), False)
        place = value.tag if value.level < 0 else self.anchors[operand][1] + value.dimensions
        return Argument("p." + short_hash(place)[:3], value.level < 0)


class Unique:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}.{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def short_hash(text: str) -> str:
    return f"{crc32(text.encode(errors='replace')) & 0xFFFFF:05x}"


def identifier(label: str) -> str:
    return _UNSAFE.sub("_", label)[-100:] or "_"


def name_instructions(
    order: Sequence[Instruction], *, entry: bool = False, arguments: Sequence[Argument] = ()
) -> Naming:
    """`arguments` is for a fusion's body."""
    inputs = {each.name: each.inputs() for each in order}
    users = Counter(name for names in inputs.values() for name in set(names))
    values: dict[str, Value] = {}
    anchors: dict[str, _Anchor] = {}
    places: dict[str, str] = {}
    names: dict[str, str] = {}
    unique = Unique()
    for each in order:
        if each.opcode == "parameter":
            wanted, values[each.name] = _parameter(each, entry, arguments)
            names[each.name] = unique(wanted)
            continue
        operands = [values.get(name) or _element(name, values) for name in each.operands]
        values[each.name], joined = _value(each, operands)
        tags = "" if each.opcode == "tuple" else " ".join([value.tag for value in operands])
        places[each.name] = f"{each.opcode} {values[each.name].dimensions} {tags}"
        if joined:
            anchors[each.name] = joined

    keys: dict[str, str] = {}
    ahead: dict[str, _Anchor] = {}
    user: dict[str, str] = {}
    for each in reversed(order):
        name, value = each.name, values[each.name]
        anchor = anchors.setdefault(name, ahead.get(name, _NO_ANCHOR))
        if value.level >= 0:
            keys[name] = short_hash(anchor[1] + places.get(name, ""))
        else:  # modules repeat their constants, so one that has a single user is named after it
            keys[name] = short_hash(value.tag + (user[name] if users[name] == 1 else ""))
        for operand in inputs[name]:
            user[operand] = keys[name]
            if anchor < ahead.get(operand, _NO_ANCHOR):
                ahead[operand] = anchor

    digits = 5 if entry or not arguments else 3
    for each in order:
        name, value = each.name, values[each.name]
        if name in names:
            continue
        if users[name] >= _SHARED and value.level >= 0 and value.dimensions != "()":
            place = short_hash(anchors[name][1] + value.tag + value.dimensions)
            names[name] = unique(f"shared.{place[:digits]}")
        else:
            names[name] = unique(f"{each.opcode}.{keys[name][:digits]}")
    return Naming(names, keys, values, anchors)


def _parameter(each: Instruction, entry: bool, arguments: Sequence[Argument]) -> tuple[str, Value]:
    number, size = int(each.literal), dimensions(each.shape)
    if number < len(arguments):
        name, constant = arguments[number]
        return name, Value(-1 if constant else 0, name, size)
    label = each.label if entry and each.label is not None else f"p{number}"
    # Inputs, such as a mask, are met all over the model, so they say nothing about the place.
    is_weight = entry and label != "p0" and not _INPUT.match(label)
    return identifier(label), Value(0, label, size, (number, label) if is_weight else None)


def _element(operand: str, values: dict[str, Value]) -> Value:
    """`x#2`. A loop's weights are elements of its parameter."""
    name, _, index = operand.partition("#")
    value = values[name]
    is_weight = value.tag == "p0" and value.level == 0
    weight = (int(index.partition("#")[0]), f"p0.{index}") if is_weight else value.weight
    return Value(value.level, f"{value.tag}#{index}", "", weight)


def _value(each: Instruction, operands: list[Value]) -> tuple[Value, _Anchor | None]:
    """What is known of a result, and the weight that this op meets, if any."""
    size = dimensions(each.shape)
    live = [value for value in operands if value.level >= 0]
    if not live:
        tags = " ".join([value.tag for value in operands])
        return Value(
            -1, short_hash(f"{each.opcode} {each.shape} {each.literal} {tags}"), size
        ), None
    main, joined, weight = live[0], None, live[0].weight
    for value in live:
        if value.weight != weight:
            weight = None
        if value.weight and (not joined or value.weight > joined):
            joined = value.weight
        if (not value.weight, value.level) >= (not main.weight, main.level):
            main = value
    if weight:
        return Value(0, weight[1], size, weight), weight
    if each.opcode == "tuple":
        return Value(main.level, "tuple", size), None
    tag = main.tag if main.dimensions == size else each.opcode + size
    return Value(main.level + bool(joined), tag, size), joined
