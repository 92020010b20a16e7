"""Watches the values at the probes that protos/jumps.py places, and moves them across their jumps.

A value moves no further than its own budget, here called its *reach*. So an output gets slack
only from a jump that rounding can cause.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.jumps import Kind, Probe

THRESHOLDS = (Kind.ROUNDED, Kind.ORDERED, Kind.EQUATED)
#: A probe in a loop is watched until this many elements have passed through it.
_MOST_WATCHED = 1 << 24
#: Within this many reaches of zero, an update is too steep in its gradient to count as smooth.
_STEEP = 3


@dataclass(frozen=True)
class Move:
    """What one run does at the probes."""

    #: The kinds of values to push, and by what share of their reach: 1 is up, and -1 down.
    kinds: Collection[Kind] = ()
    share: float = 0
    #: If not 0, it gives each element a direction of its own. Keys always have one.
    seed: int = 0
    #: If not 0, tied keys that are this many ranks apart trade places. Two runs, of `phase` 0 and
    #: 1, make every such trade.
    distance: int = 0
    phase: int = 0
    #: If set, it pushes only in the first of a program's steps, or only in the others.
    in_first_step: bool | None = None


@dataclass
class Prober:
    """The Python side of the probes, for one run."""

    probes: Sequence[Probe]
    move: Move = field(default_factory=Move)
    #: The budgets of what `watched` gave in the reference run.
    reaches: Arrays = field(default_factory=dict)
    steps: int = 1

    def __post_init__(self) -> None:
        self._seen: dict[int, list[Array]] = {}
        self._visits = Counter[int]()
        self._keys: dict[int, tuple[Array, Array]] = {}
        #: How many rankings had a tie that the run broke in another way.
        self.ties = 0

    def watched(self) -> dict[str, Array]:
        """Returns the values that each probe saw, with an axis for its visits."""
        return {name_of(number): np.stack(visits) for number, visits in self._seen.items()}

    @np.errstate(all="ignore")
    def __call__(self, number: int, operands: list[Array]) -> None:
        probe, value, visit = self.probes[number], operands[0], self._visits[number]
        self._visits[number] += 1
        if probe.kind is Kind.INDICES:
            if self.move.distance and value.size:
                self._break_ties(probe, *operands)
            return
        seen, compares = value.copy(), probe.kind in (Kind.ORDERED, Kind.EQUATED)
        if compares:  # the two sides may round together, so what counts is their difference
            seen = np.subtract(*(e.astype(f"f{max(e.itemsize, 4)}") for e in operands[1:]))
        if visit * seen.size < _MOST_WATCHED:
            self._seen.setdefault(number, []).append(seen)
        other_step = self.move.in_first_step is (visit % self.steps > 0)
        pushed = probe.kind in self.move.kinds and not other_step
        if not pushed and probe.kind is not Kind.KEYS:
            return
        reaches = self.reaches.get(name_of(number), np.zeros(0))
        reach = compare.magnitude(reaches[visit]) if visit < len(reaches) else np.zeros(value.shape)
        if probe.kind is Kind.KEYS:
            self._keys[number] = seen, reach
        if pushed:
            self._push(number, visit, operands, seen, reach)

    def _push(
        self, number: int, visit: int, operands: list[Array], seen: Array, reach: Array
    ) -> None:
        probe, value = self.probes[number], operands[0]
        push = self.move.share * reach
        if self.move.seed or probe.kind is Kind.KEYS:
            # The floor and the ceiling of one value must go the same way.
            own = 0 if probe.kind is Kind.ROUNDED else number
            seed = (self.move.seed << 40) + (visit << 20) + own
            push = push * (generate(Recipe("integers", value.shape, "int8", (0, 2), seed)) * 2 - 1)
        moved = dtypes.widened(operands[-1]) + push * (probe.kind is not Kind.EQUATED)
        near = near_a_jump(probe.kind, seen, abs(push))
        np.copyto(value, np.asarray(moved).astype(value.dtype), where=near)

    def _break_ties(self, probe: Probe, indices: Array, ranked: Array) -> None:
        keys, reach = (
            np.moveaxis(dtypes.widened(e), probe.axis, -1) for e in self._keys[probe.keys]
        )
        sorts = indices.ndim == keys.ndim
        indices, ranked = (
            np.moveaxis(each, probe.axis, -1) if sorts else each[..., None]
            for each in (indices, ranked)
        )
        lowest = keys.min(-1, keepdims=True, initial=np.inf)
        descending = probe.packed | (dtypes.widened(ranked[..., :1]) > lowest)
        order = np.argsort(np.where(descending, -keys, keys), kind="stable")
        keys, reach = (np.take_along_axis(each, order, -1) for each in (keys, reach))
        ranks, step = np.arange(indices.shape[-1]), self.move.distance
        rivals = ranks + np.where(ranks // step % 2 == self.move.phase, step, -step)
        rivals = np.where((rivals >= 0) & (rivals < keys.shape[-1]), rivals, ranks)
        both = reach[..., ranks] + reach[..., rivals]
        tied = (abs(keys[..., ranks] - keys[..., rivals]) <= both) & (both > 0) & (rivals != ranks)
        tied &= ~np.isnan(lowest)  # rankings differ in where they put NaN
        others = (indices if sorts else order)[..., rivals]
        if probe.packed:
            others = indices & ~0xFFFF | others & 0xFFFF
        np.copyto(indices, others.astype(indices.dtype), where=tied)
        self.ties += bool(tied.any())


def name_of(number: int) -> str:
    return f"\0{number}"  # no output has such a name


def near_a_jump(kind: Kind, seen: Array, reach: Array) -> Array:
    """Returns, for each element, whether pushing it that far could make an op jump."""
    if kind is Kind.ROUNDED and (np.rint(whole := dtypes.widened(seen)) == whole).all():
        # They have been rounded before, as in `int(floor(x))`, and must not jump a second time.
        return np.zeros(seen.shape, bool)
    zero_within = {Kind.ORDERED: 1, Kind.EQUATED: 1, Kind.GRADIENT: _STEEP}.get(kind)
    return np.asarray((reach > 0) & (not zero_within or abs(seen) / zero_within <= reach))
