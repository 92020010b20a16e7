"""Walks through a run's values: back from a changed output, and on from a patch."""

from collections.abc import Callable, Collection, Iterable, Sequence

from xla_golden.commands.explain.difference.counterparts import Counterparts, is_rich
from xla_golden.commands.explain.difference.values import Place, Run, Value

MOST_INPUTS = 24


class Trail:
    """The values without a counterpart that lead to the changed outputs, earliest first."""

    def __init__(self, run: Run, changed: Collection[str], others: Counterparts) -> None:
        self.lost: set[Value] = set()
        masks: set[Value] = set()
        for each in run.values:
            has_lost = not self.lost.isdisjoint(each.operands)
            # What a wrong mask or index lets through are elements of the old program too.
            is_masked = not masks.isdisjoint(each.operands)
            if each.array is None:
                is_lost = has_lost
            elif is_masked:
                is_lost = not others.have_exactly(each.array)
            else:
                is_lost = (each.computes or has_lost or not each.operands) and not others.have(
                    each.array
                )
            if is_lost:
                self.lost.add(each)
                if (
                    is_masked
                    if each.array is None
                    else each.array.size > 1 and not is_rich(each.array)
                ):
                    masks.add(each)
        self.depth = {run.results[name]: 0 for name in changed if name in run.results}
        for each in reversed(run.values):
            for operand in self.lost.intersection(each.operands) if each in self.depth else ():
                self.depth[operand] = max(self.depth.get(operand, 0), self.depth[each] + 1)
        self.values = sorted(
            (each for each in run.values if each in self.depth), key=lambda e: -self.depth[e]
        )

    def behind(self, value: Value) -> list[Value]:
        """Returns it, and the values without a counterpart that it is made from."""
        found = {value: None}
        for each in reversed(self.values):
            found |= dict.fromkeys(e for e in each.operands if each in found and e in self.lost)
        return list(found)


def line_of(value: Value) -> Place:
    return Place(value.place.line) if value.place.line else value.place


def kind_of(value: Value) -> object:
    """Is the same each time that one op of a line runs."""
    return line_of(value), value.opcode


def sources_of(value: Value, lost: Collection[Value], ends: Callable[[Value], bool]) -> list[Value]:
    """Returns what it is made from, back through moves and through values with no counterpart."""
    found, pending = dict[Value, None](), [value]
    while pending:
        for each in (e for e in pending.pop().operands if e not in found):
            found[each] = None
            pending += [each] if (each in lost or not each.computes) and not ends(each) else []
    return list(found)


def made_from(run: Run, values: Iterable[Value]) -> set[Value]:
    """Returns these, and all that is computed from them."""
    found = set(values)
    for each in run.values:
        if not found.isdisjoint(each.operands):
            found.add(each)
    return found


def inputs_of(values: Sequence[Value]) -> list[Value]:
    """Returns what these are made from, nearest first: back through their own lines, and then
    through moves, masks and indices."""
    found = dict.fromkeys(operand for each in values for operand in each.operands)
    pending, lines = list(found), {line_of(each) for each in values if each.place.line}
    while pending and len(found) < 20 * MOST_INPUTS:
        each = pending.pop(0)
        is_told_apart = each.computes and each.array is not None and is_rich(each.array)
        if not is_told_apart or line_of(each) in lines:
            pending += (new := [e for e in dict.fromkeys(each.operands) if e not in found])
            found |= dict.fromkeys(new)
    return [e for e in found if e.array is not None and e.opcode != "constant"][:MOST_INPUTS]
