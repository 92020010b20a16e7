"""Names that stay put when something else changes.

A name is the opcode and a short hash of where the instruction sits:

- its *anchor*, a weight nearby, which tells identical blocks apart;
- its dimensions;
- each operand's *tag*: the last op before it that changed the dimensions. An op that is added to
  a model keeps the dimensions, so it changes no tag, and hence no other name.

Names carry no meaning: equal ones get a counter, so a hash collision cannot hide a change.

Values are named as if nothing were fused, since one new op can make the compiler regroup its
neighbours. So a value keeps its name wherever it is computed, and a fusion has that of its result.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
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


class _Value(NamedTuple):
    level: int
    """How many weights it has met on its longest path; -1 if it depends on no parameter."""
    tag: str
    dimensions: str
    weight: _Anchor | None = None
    """Set if it depends on one weight and nothing else."""
    behind: _Anchor | None = None
    """The last weight that it met, if its dimensions have not changed since."""


class Name(NamedTuple):
    text: str
    key: str
    """The hash of its place, from which the computations that it calls are named."""
    constant: bool
    """Whether it depends on no parameter."""


class Unique:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def __call__(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}.{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def short_hash(text: str) -> str:
    return f"{crc32(text.encode(errors='replace')) & 0xFFFFF:05x}"


def parameter_name(label: str) -> str:
    return _UNSAFE.sub("_", label)[-100:] or "_"


def name_instructions(order: Sequence[Instruction], *, entry: bool) -> dict[str, Name]:
    """`order` has operands before their users."""
    inputs = {each.name: each.inputs() for each in order}
    users = Counter([name for names in inputs.values() for name in set(names)])
    values: dict[str, _Value] = {}
    joins: dict[str, _Anchor | None] = {}
    places: dict[str, str] = {}
    for each in order:
        name = each.name
        if each.opcode == "parameter":
            values[name] = _parameter(each, entry)
            continue
        operands = [values.get(operand) or _element(operand, values) for operand in each.operands]
        tags = " ".join([value.tag for value in operands])
        values[name], joins[name] = _value(each, operands, tags)
        places[name] = "tuple" if each.opcode == "tuple" else f"{each.opcode} {tags}"

    wanted: dict[str, tuple[str, str]] = {}
    aheads: dict[str, _Anchor] = {}  # the next weight that a value meets
    user: dict[str, str] = {}
    for each in reversed(order):
        name, value = each.name, values[each.name]
        if name not in places:
            wanted[name] = parameter_name(value.tag), ""
            continue
        ahead = aheads.get(name, _NO_ANCHOR)
        if value.level >= 0:
            key = short_hash((value.behind or ahead)[1] + value.dimensions + places[name])
        else:  # modules repeat their constants, so one that has a single user is named after it
            key = short_hash(value.tag + (user[name] if users[name] == 1 else ""))
        if users[name] >= _SHARED and value.level >= 0 and value.dimensions != "()":
            anchor = value.weight or ahead
            wanted[name] = f"shared.{short_hash(anchor[1] + value.tag + value.dimensions)}", key
        else:
            wanted[name] = f"{each.opcode}.{key}", key
        ahead = joins[name] or ahead
        for operand in inputs[name]:
            user[operand] = key
            if ahead < aheads.get(operand, _NO_ANCHOR):
                aheads[operand] = ahead

    unique = Unique()
    return {
        name: Name(unique(text), key, values[name].level < 0)
        for name, (text, key) in reversed(wanted.items())
    }


def _parameter(each: Instruction, entry: bool) -> _Value:
    label = each.label if entry and each.label is not None else f"p{each.literal}"
    # Inputs, such as a mask, are met all over the model, so they say nothing about the place.
    is_weight = entry and label != "p0" and not _INPUT.match(label)
    weight = (int(each.literal), label) if is_weight else None
    return _Value(0, label, dimensions(each.shape), weight)


def _element(operand: str, values: dict[str, _Value]) -> _Value:
    """`x#2`. A loop's weights are elements of its parameter."""
    name, _, index = operand.partition("#")
    value = values[name]
    is_weight = value.tag == "p0" and value.level == 0
    weight = (int(index.partition("#")[0]), f"p0.{index}") if is_weight else value.weight
    return _Value(value.level, f"{value.tag[:100]}#{index}", "", weight)


def _value(each: Instruction, operands: list[_Value], tags: str) -> tuple[_Value, _Anchor | None]:
    """What is known of a result, and the weight that this op meets, if any."""
    size = dimensions(each.shape)
    live = [value for value in operands if value.level >= 0]
    if not live:
        return _Value(
            -1, short_hash(f"{each.opcode} {each.shape} {each.literal} {tags}"), size
        ), None
    main = live[0]
    joined = weight = main.weight
    for value in live[1:]:
        if value.weight != weight:
            weight = None
        if value.weight and (not joined or value.weight > joined):
            joined = value.weight
        if (not value.weight, value.level) >= (not main.weight, main.level):
            main = value
    if weight:
        return _Value(0, weight[1], size, weight, weight), weight
    if each.opcode == "tuple":
        return _Value(main.level, "tuple", size), None
    level = main.level + bool(joined)
    if main.dimensions == size:
        return _Value(level, main.tag, size, None, joined or main.behind), joined
    return _Value(level, each.opcode + size, size, None, joined), joined


class Body(NamedTuple):
    """A computation's instructions, in their final order."""

    order: Sequence[Instruction]
    root: str
    implies_operands: bool
    """Whether its parameters are in the order of their first use."""


def name_through_fusions(
    order: Sequence[Instruction], bodies: Mapping[str, Body], *, entry: bool
) -> tuple[dict[str, Name], dict[str, dict[str, Name]]]:
    """The names in a computation, and those in the body of each of its fusions."""
    if not bodies:
        return name_instructions(order, entry=entry), {}
    distinct: dict[Hashable, Instruction] = {}

    def add(each: Instruction, scope: dict[str, str], seen: dict[Hashable, int]) -> None:
        operands = tuple([scope.get(name) or _in_scope(name, scope) for name in each.operands])
        content = (each.opcode, each.shape, each.literal, each.attributes, operands)
        seen[content] = repeat = seen.get(content, 0) + 1
        if (content, repeat) not in distinct:
            distinct[content, repeat] = Instruction(
                str(len(distinct)),
                each.shape,
                each.opcode,
                operands,
                each.literal,
                label=each.label,
            )
        scope[each.name] = distinct[content, repeat].name

    outer: dict[str, str] = {}
    outer_seen: dict[Hashable, int] = {}
    inners: dict[str, dict[str, str]] = {}
    for each in order:
        if each.name not in bodies:
            add(each, outer, outer_seen)
            continue
        inner = inners[each.name] = {}
        seen: dict[Hashable, int] = {}
        for member in bodies[each.name].order:
            if member.opcode == "parameter":
                inner[member.name] = _in_scope(each.operands[int(member.literal)], outer)
            else:
                add(member, inner, seen)
        outer[each.name] = inner[bodies[each.name].root].partition("#")[0]

    names = name_instructions(list(distinct.values()), entry=entry)

    def named(scope: dict[str, str]) -> dict[str, Name]:
        return {name: names[value.partition("#")[0]] for name, value in scope.items()}

    return named(outer), {fusion: named(inner) for fusion, inner in inners.items()}


def _in_scope(operand: str, scope: Mapping[str, str]) -> str:
    name, mark, index = operand.partition("#")
    return scope[name] + mark + index
