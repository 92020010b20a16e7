"""Looks for an array's elements among the values of another run, however they are arranged."""

import enum
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from xla_golden.commands.explain.difference.values import Value
from xla_golden.numerics import compare, dtypes
from xla_golden.numerics.dtypes import Array

#: Fewer distinct elements could be met by chance, so those must also be in the same order.
_FEW = 8
_MOST_AXES = 5
_MASKING = 5e3


class Moves(enum.Enum):
    NONE = enum.auto()
    #: The axes may be in another order.
    AXES = enum.auto()
    #: They may also be joined or split.
    ANY = enum.auto()


class Counterparts:
    """The values of one run. `tolerance` is relative to an element, or to its array's median."""

    def __init__(self, values: Sequence[Value], tolerance: float) -> None:
        self.tolerance = tolerance
        self._by_size: dict[int, list[tuple[float, Array]]] = defaultdict(list)
        self._known: dict[int, tuple[Array, bool]] = {}
        sets = {}
        for each in values:
            if each.array is not None:
                self._by_size[each.array.size].append((_largest(each.array), each.array))
                if (
                    (each.computes or not each.operands)
                    and not each.parts
                    and is_rich(each.array, 2)
                ):
                    distinct = np.unique(_plain(each.array))
                    sets[hash(distinct.tobytes())] = distinct
        self._sets = [np.zeros(1), *sets.values()]
        order = np.argsort(everything := np.concatenate(self._sets))
        owners = np.repeat(np.arange(len(self._sets), dtype=np.int32), list(map(len, self._sets)))
        self._elements, self._owners = everything[order], owners[order]

    def have(self, array: Array) -> bool:
        """Whether it is one of the values, a part of one, or several of them joined."""
        if id(array) not in self._known:  # runs share the arrays that a patch has not changed
            found = self._cover(array) if is_rich(array) else self.have_exactly(array)
            self._known[id(array)] = array, found
        return self._known[id(array)][1]

    def forget(self, but: set[int]) -> None:
        """Lets go of the arrays that `have` was asked about, but for those with these ids."""
        self._known = {key: each for key, each in self._known.items() if key in but}

    def have_exactly(self, array: Array, moves: Moves = Moves.ANY) -> bool:
        """Whether it is one of the values, after such moves."""
        largest, sizes = _largest(array), array.squeeze().shape
        return any(
            distance(array, arranged) <= self.tolerance
            for size, other in self._by_size[array.size]
            if abs(size - largest) <= self.tolerance * largest
            for position, arranged in enumerate(arrangements(other, array.shape))
            if moves is Moves.ANY
            or (moves is Moves.AXES if position else other.squeeze().shape == sizes)
        )

    def _cover(self, array: Array) -> bool:
        plain = _plain(array)
        some = plain[:: max(1, plain.size // 61)]
        floor = _typical(abs(some))
        if not self._near(some, self._elements, floor).all():
            return False
        left = wanted = np.unique(plain)
        while left.size:
            reach = self.tolerance * max(abs(last := left[np.argmax(abs(left))]), floor)
            start = np.searchsorted(self._elements, last - reach)
            end = np.searchsorted(self._elements, last + reach, "right")
            for own in map(self._sets.__getitem__, np.unique(self._owners[start:end])):
                # In a much larger array, any number has a neighbour.
                is_sparse = own.size <= max(2 * wanted.size, 1 / self.tolerance)
                if is_sparse and self._all_near(wanted, own, floor):
                    return True
                if self._all_near(own, wanted, floor) and self._near(left, own, floor).any():
                    left = left[~self._near(left, own, floor)]
                    break
            else:
                return False
        return True

    def _all_near(self, these: Array, ordered: Array, floor: float) -> bool:
        parts = these[:: max(1, these.size // 16)], these
        return all(self._near(each, ordered, floor).all() for each in parts)

    def _near(self, these: Array, ordered: Array, floor: float) -> Array:
        after = np.searchsorted(ordered, these)
        gaps = (abs(ordered.take(after - side, mode="clip") - these) for side in (0, 1))
        return np.asarray(np.minimum(*gaps) <= self.tolerance * np.maximum(abs(these), floor))


def stacked(values: Sequence[Value], sizes: Collection[int]) -> list[Value]:
    """Returns what is computed side by side, as for each head, as single values of these sizes."""
    heights, groups = dict[Value, int](), defaultdict(list)
    for each in values:
        heights[each] = max((heights[e] for e in each.operands), default=0) + each.computes
        if each.computes and each.array is not None:
            groups[each.opcode, each.array.shape, heights[each]].append(each)
    wholes: dict[Value, Value] = {}
    for parts in groups.values():
        arrays = [each.array for each in parts if each.array is not None]
        if len(parts) > 1 and len(parts) * arrays[0].size in sizes:
            operands = dict.fromkeys(wholes.get(e, e) for each in parts for e in each.operands)
            whole = replace(parts[0], operands=list(operands), array=np.stack(arrays), parts=parts)
            wholes |= dict.fromkeys(parts, whole)
    return list(dict.fromkeys(wholes.values()))


def is_rich(array: Array, fewest: int = _FEW) -> bool:
    """Whether its elements alone identify it, unlike those of a mask or of indices."""
    if not dtypes.is_inexact(array.dtype) or array.size < fewest:
        return False
    some = _plain(array.flat[:: max(1, array.size // 251)])
    return np.unique(some[some != np.rint(some)]).size >= fewest


def arrangements(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Yields the array in this shape: as it lies, and then with its axes in each fitting order."""
    yield array.reshape(shape)
    array, sizes = array.squeeze(), tuple(each for each in shape if each != 1)
    if array.ndim <= _MOST_AXES:
        for axes in itertools.islice(itertools.permutations(range(array.ndim)), 1, None):
            if tuple(array.shape[axis] for axis in axes) == sizes:
                yield array.transpose(axes).reshape(shape)


def gaps(array: Array, other: Array) -> Array:
    """Returns each element's difference, as a share of its size or else of the array's median."""
    a, b = _plain(array), _plain(other)
    if a.shape != b.shape:
        return np.ones(1)
    size = np.maximum(abs(a), abs(b))
    floor = _typical(size[:: max(1, size.size // 251)]) or 1.0
    return np.asarray(abs(a - b) / np.maximum(size, floor))


def distance(array: Array, other: Array) -> float:
    return float(gaps(array, other).max(initial=0))


def _typical(sizes: Array) -> float:
    """Leaves out the huge numbers that mask logits, beside which all others would be equal."""
    return compare.typical(sizes[sizes < _MASKING]) or compare.typical(sizes)


def _largest(array: Array) -> float:
    return float(abs(_plain(array)).max(initial=0))


def _plain(array: Array) -> Array:
    """Returns its real numbers in a row, with a large finite one for each NaN and infinity."""
    flat = np.ascontiguousarray(dtypes.widened(array)).reshape(-1).view(np.float64)
    if np.isfinite(flat).all():
        return flat
    return np.nan_to_num(flat, nan=1e299, posinf=1e300, neginf=-1e300)
