"""Lists the other lines that could have caused a wrong value, so that none is wrongly blamed."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xla_golden.commands.explain.difference.counterparts import (
    Counterparts,
    Moves,
    distance,
    is_rich,
)
from xla_golden.commands.explain.difference.trail import (
    MOST_INPUTS,
    Trail,
    inputs_of,
    line_of,
    sources_of,
)
from xla_golden.commands.explain.difference.values import Place, Run, Value
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array


class Trial(NamedTuple):
    """A value, and the old program's that takes its place."""

    value: Value
    counterpart: Value
    #: The elements of each, in the value's arrangement.
    own: Array
    array: Array

    def has_the_same_elements(self, olds: Counterparts) -> bool:
        return distance(np.sort(self.own, None), np.sort(self.array, None)) <= olds.tolerance


@dataclass(frozen=True)
class Rivals:
    """Each method is one way in which a right line can give a wrong value."""

    new: Run
    trail: Trail
    olds: Counterparts
    #: The old program's values that the new one lacks.
    missed: Collection[Value]
    #: The new program's values that were shown to be right.
    right: set[Value]

    def of(self, found: Trial, value: Value) -> list[Place]:
        """`found` mends the program, and `value` is the one that would take the blame."""
        others = self._unverified(found.value, _is_linear(found))
        others += self._other_starts(found) + self._other_arrangers(found)
        others += self._right_by_chance(value)
        others += [value.place] * self._takes_a_new_table(found.value)
        others += [each.place for each in self._conditions(value)]
        if strays := self._strays(found):
            data = (each.place for each in strays if each.opcode == "parameter")
            others += [value.place, *map(Place, value.place.callers), *data]
        if not value.place.line and any(e.place.line for e in self.new.values):
            before = (each.place for each in inputs_of([value]))
            others += [value.place, *map(Place, value.place.callers), *before]
        return others

    def _other_arrangers(self, found: Trial) -> list[Place]:
        """An op that gives the right elements in a wrong order may only have been given them so."""

        @functools.cache
        def is_in_order(value: Value) -> bool:
            array = value.array
            return array is not None and (
                not is_rich(array) or self.olds.have_exactly(array, Moves.AXES)
            )

        if not found.has_the_same_elements(self.olds):
            return []
        return [
            each.place
            for each in sources_of(found.value, set(self.new.values), is_in_order)
            if each.operands and not each.computes and line_of(each) != line_of(found.value)
            if each.array is not None and not is_in_order(each)
        ]

    def _right_by_chance(self, value: Value) -> list[Place]:
        """A line's first step may turn a wrong input into another of the old program's values."""
        lost, line = self.trail.lost, line_of(value)
        steps = (each for each in inputs_of(self.trail.behind(value)) if line_of(each) == line)
        return [
            each.place
            for step in steps
            if step.computes and step not in lost
            for each in sources_of(step, lost, lambda other: line_of(other) != line)
            if each.computes and each in lost and line_of(each) != line
        ]

    def _takes_a_new_table(self, value: Value) -> bool:
        """A table has the line that uses it, and NumPy may have computed it on any other.

        A range counts as a single number does, which is placed where it is used.
        """
        tables = (e.array for e in self.trail.behind(value) if e.opcode == "constant")
        return any(e is not None and not _is_a_range(e) for e in tables)

    def _conditions(self, value: Value) -> list[Value]:
        """A branch may be right, and wrongly chosen."""
        found = list(value.conditions)
        return [*found, *(e for e in inputs_of(found) if e.opcode == "compare")]

    def _other_starts(self, found: Trial) -> list[Place]:
        """A loop's body may be right, and start from a constant that its counterpart never gets."""

        def constants(values: Iterable[Value]) -> set[bytes]:
            arrays = (each.array for each in values if each.opcode == "constant")
            return {np.unique(dtypes.widened(e)).tobytes() for e in arrays if e is not None}

        def behind(value: Value, lost: Collection[Value] = ()) -> list[Value]:
            return sources_of(value, lost, lambda _: False)

        theirs = behind(found.counterpart, self.missed)
        starts = [each for each in theirs if each.starts]
        given = constants([*starts, *(e for each in starts for e in behind(each))] or theirs)
        return [
            place
            for each in behind(found.value, self.trail.lost)
            if each.starts and not each.computes and not constants([each, *behind(each)]) <= given
            for place in (each.place, each.starts)
        ]

    def _strays(self, found: Trial) -> list[Value]:
        """Returns the right values that go into the wrong one, and not into its counterpart.

        Then the line may be right, and be called with the wrong weight, or once too often.
        """
        pool = sources_of(found.counterpart, self.missed, lambda _: False)
        theirs = Counterparts([replace(e, operands=()) for e in pool], self.olds.tolerance)

        # If the line goes on from there, then it is needed, and only has an op too many.
        users = (each for each in self.new.values if found.value in each.operands)
        goes_on = any(each.computes and each.place == found.value.place for each in users)

        def is_theirs(value: Value) -> bool:
            return value.array is not None and (
                theirs.have(value.array)
                or (goes_on and distance(value.array, found.array) <= self.olds.tolerance)
            )

        return [
            each
            for each in sources_of(found.value, self.trail.lost, is_theirs)
            if (each.computes or each.opcode == "parameter") and each not in self.trail.lost
            if each.array is not None and is_rich(each.array) and not is_theirs(each)
        ]

    def _unverified(self, value: Value, is_in_order: bool) -> list[Place]:
        """Returns the other lines that fill its inputs, or arrange them in a new way."""
        found, seen, pending = [], {value}, [value]
        while pending and len(seen) < 20 * MOST_INPUTS:
            for each in set(pending.pop().operands) - seen - self.right:
                seen.add(each)
                if each.array is None or each in self.trail.lost:
                    pending.append(each)
                    is_filled = [e.opcode for e in (each, *each.operands)] == [
                        "broadcast",
                        "constant",
                    ]
                    # As a loop's first state is. One that was hoisted out has the loop's line.
                    is_own = each.place.line in ("", value.place.line, *value.place.callers)
                    found += [each.place] * (is_filled and not is_own)
                elif each.operands and not each.computes and not self.olds.have_exactly(each.array):
                    is_elsewhere = any(each.place) and line_of(each) != line_of(value)
                    found += [each.place] * (
                        is_elsewhere and is_rich(each.array) and not is_in_order
                    )
                    pending.append(each)
        return sorted(found)


def _is_a_range(table: Array) -> bool:
    steps = np.unique(np.diff(dtypes.widened(table).reshape(-1)))
    return steps.tolist() in ([], [0], [1])


def _is_linear(trial: Trial) -> bool:
    """Whether the two differ only by a factor and an offset, which no wrong order would give."""
    own, other = (dtypes.widened(each).real.reshape(-1) for each in (trial.own, trial.array))
    with np.errstate(all="ignore"):
        return np.unique(own).size > 3 and bool(abs(np.corrcoef(own, other)[0, 1]) > 1 - 1e-12)
