"""Names the line at which two programs part, and proves it by experiment.

A harmless rewrite also computes values that the old program never had. So a line is blamed only
if giving it the old program's value mends the outputs, and no earlier line could be the cause.
"""

import contextlib
import itertools
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xla_golden.commands.explain.difference.counterparts import (
    Counterparts,
    Moves,
    arrangements,
    distance,
    gaps,
    is_rich,
    stacked,
)
from xla_golden.commands.explain.difference.rivals import Rivals, Trial
from xla_golden.commands.explain.difference.trail import (
    Trail,
    inputs_of,
    kind_of,
    line_of,
    made_from,
)
from xla_golden.commands.explain.difference.values import Key, Place, Run, Value
from xla_golden.errors import WorkLimitError
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array

#: A difference counts if it is at least this share of that in the outputs.
MATTERS = 1 / 30
#: How far the search goes: lines before a value, values to try, and counterparts for each.
_MOST_LINES, _MOST_VALUES, _NEAREST, _EARLIEST = 8, 60, 3, 4
#: A right result of these says nothing about the elements that they drop.
_SELECTIVE = frozenset(
    "clamp compare dynamic-slice dynamic-update-slice gather maximum minimum reduce reduce-window "
    "select sign slice".split()
)


@dataclass(frozen=True)
class Difference:
    #: The new program's value. None if no experiment has shown where they part.
    value: Value | None
    #: The old program's value that mends the outputs or, without one, its first that is missed.
    counterpart: Value | None
    #: The two values' elements, in one arrangement.
    arrays: tuple[Array, Array] | None
    #: Where the cause may be, likeliest first. Empty if it is at `value` for certain.
    candidates: tuple[Place, ...]


class Search:
    """`changed` names the outputs that differ. `rerun` runs the new program with patches."""

    def __init__(
        self,
        old: Run,
        new: Run,
        changed: Collection[str],
        rerun: Callable[[Mapping[Key, Array]], Run],
        tolerance: float,
        deadline: float,
    ) -> None:
        self._old, self._new, self._changed, self._rerun = old, new, changed, rerun
        self._deadline, self._error = deadline, error(old, new, changed)
        wholes = stacked(old.values, {e.array.size for e in new.values if e.array is not None})
        self._olds = Counterparts([*old.values, *wholes], tolerance)
        self._trail = Trail(new, changed, self._olds)
        missed = Trail(old, changed, Counterparts(new.values, tolerance))
        self._missed, self._missed_all = missed.values, missed.lost
        self._missed_wholes = [each for each in wholes if set(each.parts) & missed.depth.keys()]
        self._missed_all |= {each for each in wholes if missed.lost.intersection(each.parts)}
        self._fits: dict[Value, list[tuple[float, Trial]]] = {}
        self._right = _shown_right(new, self._trail.lost)
        self._doubts = self._lines_behind()
        self._stand_ins = self._candidates()

    def run(self) -> Difference:
        """Raises nothing, and gives candidates if time runs out."""
        early = [e for e in self._trail.values if len(self._doubts[e]) <= _MOST_LINES]
        tried = [e for e in early if e.array is not None and e.opcode != "constant"]
        tried = [e for e in tried if e.computes or self._is_a_piece(e)][:_MOST_VALUES]
        found = next(filter(None, map(self._mending, tried)), None)
        if found is None:
            first = [each for each in early if each.computes][:1]
            callers = (Place(line) for each in first for line in each.place.callers)
            places = [*(e.place for e in (*first, *inputs_of(first)[:_EARLIEST])), *callers]
            places += [each.place for each in early]
            missed = next((e for e in self._missed if e.computes and any(e.place)), None)
            return Difference(None, missed, None, _distinct(places))
        found, others = self._earliest(found)
        value = self._maker(found.value)
        behind = self._doubts.get(found.value, frozenset()) - {line_of(value)}
        doubted = [e.place for e in self._trail.values if line_of(e) in behind]
        rivals = Rivals(self._new, self._trail, self._olds, self._missed_all, self._right)
        others += rivals.of(found, value)
        candidates: tuple[Place, ...] = ()
        if doubted or others:
            firsts = self._trail.behind(found.value)
            moves = (each for each in inputs_of(firsts) if not each.computes and each.operands)
            callers = (Place(line) for each in firsts for line in each.place.callers)
            further = (each.place for each in (*firsts, *moves))
            candidates = _distinct([*doubted, *others, value.place, *further, *callers])
        return Difference(value, found.counterpart, (found.own, found.array), candidates)

    def _is_a_piece(self, move: Value) -> bool:
        """Whether a patch of it could do what one of its operand could not."""
        sizes = [e.array.size for e in (move, *move.operands) if e.array is not None]
        return len(set(sizes)) > 1 or len(sizes) < 2 or not self._trail.depth[move]

    def _maker(self, value: Value) -> Value:
        """A slice or a transpose of a wrong value is not to blame for it."""
        while not value.computes:
            lost = [e for e in value.operands if e in self._trail.lost and e.opcode != "constant"]
            if len(lost) != 1:
                break
            value = lost[0]
        return value

    def _learn_from(self, run: Run, patched: Collection[Key]) -> None:
        """Once the program is mended, its right values show more of those before them right."""
        if len(run.values) == len(self._new.values):
            lost = Trail(run, self._changed, self._olds).lost
            right, pairs = (
                _shown_right(run, lost, patched),
                zip(run.values, self._new.values, strict=True),
            )
            changed = made_from(run, (each for each in run.values if each.key in patched))
            self._right |= {own for each, own in pairs if each in right and each not in changed}
            self._doubts = self._lines_behind()

    def _lines_behind(self) -> dict[Value, frozenset[Place]]:
        """For each value on the trail: the lines up to it whose values nothing has shown right."""
        lines: dict[Value, frozenset[Place]] = {}
        for each in self._trail.values:
            before = frozenset().union(*(lines.get(e, ()) for e in each.operands))
            counts = (
                each.array is not None and each.array.size == 1 and each.array.dtype.kind != "f"
            )
            doubted = (each.computes or each.opcode == "parameter") and any(each.place)
            own = {line_of(each)} if doubted and not counts else set()
            lines[each] = frozenset() if each in self._right else before | own
        return lines

    def _candidates(self) -> dict[int, list[Value]]:
        """By size: the old values that the new program lacks, and what those are made from."""
        found: dict[Value, None] = {}
        for each in (*self._missed, *self._missed_wholes):
            pending = [each]
            while pending:
                if (one := pending.pop()) not in found:
                    found[one] = None
                    is_told_apart = one.computes and one.array is not None and is_rich(one.array)
                    pending += one.operands if one is each or not is_told_apart else ()
        by_size: dict[int, list[Value]] = {}
        for each in found:
            if each.array is not None and len(by_size.get(each.array.size, ())) < _MOST_VALUES:
                by_size.setdefault(each.array.size, []).append(each)
        return by_size

    def _fitting(self, value: Value) -> list[tuple[float, Trial]]:
        """Returns each old value that could stand for this one, with how far off it is."""
        if value not in self._fits:
            found: dict[int, tuple[float, Trial]] = {}
            for other in self._stand_ins.get(-1 if value.array is None else value.array.size, ()):
                if trials := _in_its_place(value, other):
                    errors = [float(gaps(each.own, each.array).mean()) for each in trials]
                    # Between unrelated arrays, the nearest arrangement is a matter of chance.
                    best = int(np.argmin(errors)) if min(errors) < 0.8 * errors[0] else 0
                    found.setdefault(
                        hash(trials[best].array.tobytes()), (errors[best], trials[best])
                    )
            self._fits[value] = list(found.values())
        return self._fits[value]

    def _mending(self, value: Value) -> Trial | None:
        """Finds an old value that mends the program in the place of this one."""
        fitting = [each for each in self._fitting(value) if each[0] > 0]
        nearest = sorted(fitting, key=lambda each: each[0])[:_NEAREST]
        # The line may run several times side by side, as for queries and for keys.
        later, made_of = made_from(self._new, [value]), [each.opcode for each in value.operands]
        twins = [
            each
            for each in self._trail.values
            if each not in later
            and [operand.opcode for operand in each.operands] == made_of
            and each.array is not None
            and kind_of(each) == kind_of(value)
            and self._doubts[each] == self._doubts[value]
        ]
        chosen = [each for _, each in (*nearest, *fitting[:_EARLIEST])]
        alike = [each.counterpart for _, each in fitting if each.counterpart.opcode == value.opcode]
        chosen += [each for other in alike[:2] for each in _in_its_place(value, other)[:_EARLIEST]]
        for trial in {hash(each.array.tobytes()): each for each in chosen}.values():
            trials = [trial]
            for own in map(self._fitting, twins):
                same = [e for e in own if e[1].counterpart.opcode == trial.counterpart.opcode]
                trials += [min(same, key=lambda each: each[0])[1]] if same else []
            if (run := self._patched(trials)) and self._mends(trial, run):
                self._learn_from(run, {each.value.key for each in trials})
                return trial
        return None

    def _patched(self, trials: Iterable[Trial]) -> Run | None:
        """Returns None if time is up, or a loop no longer ends."""
        with contextlib.suppress(WorkLimitError):
            if time.monotonic() < self._deadline:
                return self._rerun({each.value.key: each.array for each in trials})
        return None

    def _mends(self, trial: Trial, run: Run) -> bool:
        """Whether the outputs are right, or else all is right until the same line runs again."""
        if error(self._old, run, self._changed) <= MATTERS * self._error:
            return True
        if distance(trial.own, trial.array) < MATTERS * min(self._error, 1):
            return False
        trail = Trail(run, self._changed, self._olds)
        self._olds.forget(but={id(each.array) for each in self._new.values})
        were_lost, patched = {e.key for e in self._trail.values}, trial.value.key
        after = made_from(run, (each for each in run.values if each.key == patched))
        mended = (
            each
            for each in after - trail.lost
            if each.computes and each.key in were_lost and each.key != patched
            if each.array is not None and is_rich(each.array)
        )
        first = next((e for e in trail.values if e.computes and e in after), None)
        firsts = self._trail.behind(trial.value)
        if first is None or line_of(first) not in map(line_of, firsts):
            return False
        # Another op of the line counts only if other lines have run in between.
        is_same_op = kind_of(first) in map(kind_of, firsts)
        return first in made_from(
            run, (e for e in mended if is_same_op or line_of(e) != line_of(first))
        )

    def _earliest(self, found: Trial) -> tuple[Trial, list[Place]]:
        """Asks whether the line is right after all, and only gets the wrong input.

        An input that the old program never had in this arrangement takes the blame. Where one is
        right and may only have been put to the wrong use, its place is returned too.
        """

        def makes_it_right(trials: Sequence[Trial]) -> bool:
            run = self._patched(trials)
            now = (
                next((e.array for e in run.values if e.key == found.value.key), None)
                if run
                else None
            )
            limit = MATTERS * distance(found.own, found.array)
            return now is not None and distance(now, found.array) <= limit

        inputs = inputs_of([found.value])
        inputs = [each for each in inputs if each not in self._trail.lost and any(each.place)]
        inputs = [each for each in inputs if each.operands or not self._is_unchanged(each)]
        theirs = inputs_of([found.counterpart, *inputs_of([found.counterpart])[:1]])
        choices = [[e for other in theirs for e in _in_its_place(one, other)] for one in inputs]
        # Queries and keys may both be wrongly split, so that neither helps alone.
        together = [e for own in choices for e in filter(self._is_rearranged, own)]
        helping = together[::-1] if together and makes_it_right(together[::-1]) else []
        for own in (e for e in choices if e and line_of(e[0].value) != line_of(found.value)):
            other = {hash(e.array.tobytes()): e for e in own if distance(e.own, e.array) > 1e-12}
            tries = itertools.islice(other.values(), 2 * _EARLIEST)
            helping += itertools.islice((e for e in tries if makes_it_right([e])), 1)
        if new := next(filter(self._is_new, helping), None):
            return self._earliest(new)
        rivals = [each for each in reversed(helping) if not self._spoils(each, found)]
        swaps = itertools.islice(_swaps(inputs, line_of(found.value)), 2 * _EARLIEST)
        rivals += next((each for each in swaps if makes_it_right(each)), [])
        return found, [each.value.place for each in rivals]

    def _spoils(self, trial: Trial, better: Trial) -> bool:
        """Whether it mends the other's value too, but makes its own further uses wrong."""
        runs = filter(None, (self._patched([trial]), self._patched([better])))
        trails = (Trail(run, self._changed, self._olds) for run in runs)
        lost = [{each.key for each in trail.values if each.computes} for trail in trails]
        return len(lost) == 2 and lost[0] > lost[1] and better.value.key not in lost[0]

    def _is_unchanged(self, value: Value) -> bool:
        return value.array is not None and self._olds.have_exactly(value.array, Moves.NONE)

    def _is_new(self, trial: Trial) -> bool:
        """Whether the old program has no such value, though it has one of that shape here."""
        other = trial.counterpart.array
        is_alike = other is not None and trial.own.squeeze().shape == other.squeeze().shape
        has_it = self._olds.have_exactly(trial.own, Moves.AXES)
        return is_alike and bool(trial.value.operands) and not has_it

    def _is_rearranged(self, trial: Trial) -> bool:
        return trial.has_the_same_elements(self._olds) and self._is_new(trial)


def _shown_right(run: Run, lost: Collection[Value], patched: Collection[Key] = ()) -> set[Value]:
    """Returns the values from which one with a counterpart was computed, and not just patched."""
    right: set[Value] = set()
    for each in (each for each in reversed(run.values) if each.key not in patched):
        found = each.computes and each not in lost
        if each in right or (found and each.array is not None and is_rich(each.array)):
            needed = 1 if each.opcode == "select" else 0 if each.opcode in _SELECTIVE else None
            right.update(each.operands[:needed])
    return right


def _swaps(inputs: Sequence[Value], line: Place) -> Iterator[list[Trial]]:
    """Yields trials that swap two inputs from another line. Neither of them would help alone."""
    for a, b in itertools.combinations(inputs, 2):
        if kind_of(a) == kind_of(b) and line_of(a) != line:
            yield from filter(None, [_in_its_place(a, b)[:1] + _in_its_place(b, a)[:1]])


def _in_its_place(value: Value, other: Value) -> list[Trial]:
    own, array = value.array, other.array
    if own is None or array is None or own.size != array.size:
        return []
    fits = dtypes.is_inexact(own.dtype) == dtypes.is_inexact(array.dtype)
    joined = (np.moveaxis(array, 0, axis) for axis in range(1, array.ndim) if other.parts)
    found = (*arrangements(array, own.shape), *(each.reshape(own.shape) for each in joined))
    return [Trial(value, other, own, each) for each in found if fits]


def error(old: Run, new: Run, changed: Collection[str]) -> float:
    """Returns how far the outputs are apart, as a share of their size."""
    pairs = ((old.outputs[name], new.outputs.get(name)) for name in changed)
    return max((1.0 if b is None else distance(a, b) for a, b in pairs), default=0.0)


def _distinct(places: Iterable[Place]) -> tuple[Place, ...]:
    """Returns the first place on each line."""
    found: dict[str, Place] = {}
    for each in filter(any, places):
        found.setdefault(each.line or each.scope, each)
    return tuple(found.values())[:_MOST_LINES]
