"""Pairs the ops of two graphs, in linear time.

Sure pairs come first, by ever looser keys, and each spreads to its like neighbours.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from xla_golden.hlo.graph import Graph, Op
from xla_golden.hlo.origins import layer
from xla_golden.hlo.syntax import dimensions

_Key = Callable[[Op], Hashable]


def _content(op: Op) -> Hashable:
    return op.opcode, op.shape, op.literal, *op.attributes.items()


def _outline(op: Op) -> Hashable:
    return op.opcode, dimensions(op.shape), op.attributes.get("custom_call_target")


_KEYS: tuple[_Key, ...] = (
    lambda op: (op.history, op.origin),
    lambda op: op.history,
    lambda op: (_content(op), op.origin),
    lambda op: (_outline(op), op.origin),
    lambda op: (op.opcode, op.origin) if op.origin else op,
)


class Matching:
    def __init__(self, old: Graph, new: Graph) -> None:
        self.old, self.new = old, new
        self.partner: dict[Op, Op] = {}
        """In both directions."""
        self._fresh: list[tuple[Op, Op]] = []
        for before, after in ((old.parameters, new.parameters), (old.results, new.results)):
            self._pair(before.values(), after.values(), lambda op: op.label)
            # What is left in the same place with the same shape has a new name.
            places = {op: n for side in (before, after) for n, op in enumerate(side.values())}
            key: _Key = {op: (n, op.shape) for op, n in places.items()}.get
            self._pair(before.values(), after.values(), key)
        # Constants repeat, so they are known by their users.
        ops = [[op for op in side.ops if op.label is None] for side in (old, new)]
        live = [[op for op in side if not op.constant] for side in ops]
        for key in _KEYS[:2]:
            self._pair(live[0], live[1], key)
        for key in _KEYS[2:]:
            self._spread()
            self._pair(live[0], live[1], key)
        self._spread()
        for key in _KEYS[:4]:
            self._pair(live[0], live[1], key, evenly=False)
            self._spread()
        self._pair(live[0], live[1], lambda op: (_outline(op), layer(op.origin)), evenly=False)
        # A compiler version may lose the metadata of the ops that it rewrites.
        self._pair([op for op in live[0] if not op.origin], live[1], _outline, evenly=False)
        self._pair(live[0], [op for op in live[1] if not op.origin], _outline, evenly=False)
        self._spread()
        self._pair(live[0], live[1], self._place(set(old.ops)))
        self._spread()
        self._pair(ops[0], ops[1], lambda op: op.history, evenly=False)
        self._pair(ops[0], ops[1], lambda op: op if op.users else (op.opcode, op.shape))
        self._spread()

    def pairs(self) -> list[tuple[Op, Op]]:
        return [(op, self.partner[op]) for op in self.old.ops if op in self.partner]

    def unpaired(self, side: Graph) -> list[Op]:
        return [op for op in side.ops if op not in self.partner]

    def _pair(self, old: Iterable[Op], new: Iterable[Op], key: _Key, evenly: bool = True) -> None:
        """Pairs ops with the same key in order; if `evenly`, only where the counts agree."""
        groups: defaultdict[Hashable, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
        for side, ops in enumerate((old, new)):
            for op in ops:
                if op not in self.partner:
                    groups[key(op)][side].append(op)
        for before, after in groups.values():
            if len(before) == len(after) or not evenly:
                for a, b in zip(before, after, strict=False):
                    self._join(a, b)

    def _join(self, old: Op, new: Op) -> None:
        if old not in self.partner and new not in self.partner:
            self.partner[old], self.partner[new] = new, old
            self._fresh.append((old, new))

    def _spread(self) -> None:
        fresh, self._fresh = self._fresh, []
        while fresh:
            for old, new in fresh:
                for a, b in zip(old.operands, new.operands, strict=False):
                    alike = a.opcode == b.opcode and (a.constant or a.origin == b.origin)
                    if alike and a.label is None and b.label is None:
                        self._join(a, b)
                if not old.constant:
                    self._spread_to_users(old, new)
            fresh, self._fresh = self._fresh, []

    def _spread_to_users(self, old: Op, new: Op) -> None:
        before, after = (
            {op: at for at, op in each.users if op.label is None and op not in self.partner}
            for each in (old, new)
        )
        if before and after:
            positions = before | after
            self._pair(before, after, lambda op: (op.opcode, op.origin, positions[op]))

    def _place(self, old: set[Op]) -> _Key:
        """The same for two ops that differ, but lie between the same neighbours."""

        def key(op: Op) -> Hashable:
            near = [*op.operands, *(user for _, user in op.users[:1])]
            return tuple(each if op in old else self.partner.get(each, each) for each in near)

        return key
