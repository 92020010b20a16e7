"""Names a computation's values as if nothing were fused.

One new op can make the compiler regroup its neighbours and repeat them in several fusions. Named
this way, a value keeps its name wherever it is computed, and a fusion has the name of its result.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from xla_golden.hlo.module import Instruction
from xla_golden.hlo.naming import Name, name_instructions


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
        operands = tuple([scope.get(name) or _element(name, scope) for name in each.operands])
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
                inner[member.name] = _element(each.operands[int(member.literal)], outer)
            else:
                add(member, inner, seen)
        outer[each.name] = inner[bodies[each.name].root].partition("#")[0]

    names = name_instructions(list(distinct.values()), entry=entry)

    def named(scope: dict[str, str]) -> dict[str, Name]:
        return {name: names[value.partition("#")[0]] for name, value in scope.items()}

    return named(outer), {fusion: named(inner) for fusion, inner in inners.items()}


def _element(operand: str, scope: Mapping[str, str]) -> str:
    name, mark, index = operand.partition("#")
    return scope[name] + mark + index
