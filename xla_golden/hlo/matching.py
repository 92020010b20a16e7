"""Opens a snapshot's fusions into one graph of ops, and pairs the ops of two graphs.

An op stays the same op when the compiler fuses it differently, so fusion is only a property here.
Sure pairs come first, by ever looser keys, and each spreads to its like neighbours. The structural
diff describes the pairs, and a new snapshot takes its names from them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from xla_golden.hlo import origins, syntax
from xla_golden.hlo.alignment import align
from xla_golden.hlo.form import STRUCTURE
from xla_golden.hlo.module import Computation, Instruction, Module
from xla_golden.hlo.origins import layer
from xla_golden.hlo.parser import parse
from xla_golden.hlo.snapshot import Snapshot
from xla_golden.hlo.syntax import dimensions

#: The label of a root that has no name in the form, because it is the only result.
LONE_RESULT = "result"


@dataclass(eq=False, slots=True)
class Op:
    opcode: str
    shape: str
    literal: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)
    origin: str = ""
    label: str | None = None
    """Set for the entry's parameters and results."""
    operands: list["Op"] = field(default_factory=list)
    elements: tuple[str, ...] = ()
    """For each operand, the tuple element that is read, such as `#2`, or nothing."""
    users: list[tuple[int, "Op"]] = field(default_factory=list)
    fusion: "Op | None" = None
    """The outermost one that holds it."""
    constant: bool = False
    """Whether it depends on no parameter."""
    history: int = 0
    """A hash of it and all that it is computed from."""
    computation: str = ""
    name: str = ""
    """Its name in that computation of the text, whose fusions share its names."""
    callees: Sequence[str] = ()
    """The computations that it calls, but for a fusion's body and helpers such as reducers."""
    inside: int = 0
    """A hash of what they compute."""


@dataclass(frozen=True)
class Graph:
    module: Module
    ops: list[Op]
    """Operands first. Without the fusions and their parameters; with one op for each result."""
    fusions: list[Op]
    parameters: dict[str, Op]
    results: dict[str, Op]


_Value = tuple[Op, str]
"""An op, and the element of it."""


@lru_cache(maxsize=2)  # renaming, the figures and the diff each ask for both sides
def graph(snapshot: Snapshot) -> Graph:
    return _Builder(parse(snapshot.body), snapshot.origins).build()


class _Builder:
    def __init__(self, module: Module, found: Mapping[str, str]) -> None:
        self._module, self._origins = module, found
        self._graph = Graph(module, [], [], {}, {})
        self._roots: dict[str, _Value] = {}
        self._lines: dict[int, str] = {}
        self._entered = {module.entry}

    def build(self) -> Graph:
        # Each walk yields the walks of its callees, which keeps deep nesting off Python's stack.
        walks = [self._walk(self._module.computations[self._module.entry], None, [])]
        while walks:
            inner = next(walks[-1], None)
            if inner is None:
                walks.pop()
            else:
                walks.append(self._walk(*inner))
        for op in reversed(self._graph.ops):
            if op.constant and op.users:
                op.origin = op.users[0][1].origin
        return self._graph

    def _walk(
        self, computation: Computation, fusion: Op | None, arguments: list[_Value]
    ) -> Iterator[tuple[Computation, Op | None, list[_Value]]]:
        is_entry = computation.name == self._module.entry
        values: dict[str, _Value] = {}
        for name, each in computation.instructions.items():
            operands = [_element(operand, values) for operand in each.operands]
            if each.opcode == "parameter" and int(each.literal) < len(arguments):
                values[name] = arguments[int(each.literal)]
                continue
            if is_entry and computation.results and name == computation.root:
                shapes = syntax.elements(each.shape)
                for label, shape, value in zip(computation.results, shapes, operands, strict=False):
                    self._result(label, shape, value)
                return
            origin = self._origins.get(origins.key(None if is_entry else computation.name, name))
            if origin:
                self._lines[each.line] = origin
            elif fusion:  # a repeat has the line of the op that it repeats
                origin = self._lines.get(each.line) if each.opcode != "constant" else ""
            origin = origins.uncounted(origin or "")
            callees = each.callees() if each.opcode in STRUCTURE else []
            op = Op(each.opcode, each.shape, each.literal, _attributes(each), origin, fusion=fusion)
            op.computation, op.name, op.callees = computation.name.partition(":")[0], name, callees
            fresh = [callee for callee in dict.fromkeys(callees) if callee not in self._entered]
            self._entered.update(fresh)
            if each.opcode == "fusion" and len(fresh) == 1:
                self._graph.fusions.append(op)
                yield self._module.computations[fresh[0]], fusion or op, operands
                values[name] = self._roots[fresh[0]]
                continue
            if is_entry and each.opcode == "parameter":
                op.label = each.label if each.label is not None else f"parameter {each.literal}"
                op.literal = ""
                self._graph.parameters[op.label] = op
            values[name] = self._add(op, operands), ""
            for callee in fresh:
                yield self._module.computations[callee], fusion, []
                op.inside = hash((op.inside, self._roots[callee][0].history))
                op.history = hash((op.history, op.inside))
        self._roots[computation.name] = values[computation.root]
        if is_entry:
            root = computation.instructions[computation.root]
            self._result(LONE_RESULT, root.shape, values[computation.root])

    def _result(self, label: str, shape: str, value: _Value) -> None:
        self._graph.results[label] = self._add(Op("result", shape, label=label), [value])

    def _add(self, op: Op, operands: list[_Value]) -> Op:
        op.operands = [operand for operand, _ in operands]
        op.elements = tuple([element for _, element in operands])
        for position, operand in enumerate(op.operands):
            operand.users.append((position, op))
        op.constant = op.opcode in ("constant", "iota") or (
            op.label is None and bool(operands) and all(each.constant for each in op.operands)
        )
        own = (op.opcode, op.shape, op.literal, op.label, *op.attributes.items(), op.elements)
        op.history = hash((own, *[operand.history for operand in op.operands]))
        self._graph.ops.append(op)
        return op


def _element(operand: str, values: Mapping[str, _Value]) -> _Value:
    """Looks through the tuple at the root of a fusion with several results."""
    if operand in values:
        return values[operand]
    name, *indices = operand.split("#")
    op, element = values[name]
    for index in indices:
        if op.opcode == "tuple" and not element and int(index) < len(op.operands):
            op, element = op.operands[int(index)], op.elements[int(index)]
        else:
            element += f"#{index}"
    return op, element


def _attributes(each: Instruction) -> dict[str, str]:
    found = dict(each.attributes)
    if each.calls and each.opcode not in STRUCTURE:  # a helper's name tells its content
        found.update((role, ", ".join(names)) for role, names in each.calls)
    if each.after:
        found["control predecessors"] = str(len(each.after))
    return found


_Key = Callable[[Op], Hashable]


def _content(op: Op) -> Hashable:
    return op.opcode, op.shape, op.literal, op.inside, *op.attributes.items()


def _outline(op: Op) -> Hashable:
    return op.opcode, dimensions(op.shape), op.attributes.get("custom_call_target")


#: What makes two ops alike, from the surest to the loosest.
_KEYS: tuple[_Key, ...] = (
    lambda op: (_content(op), op.origin),
    lambda op: (_outline(op), op.origin),
    lambda op: (op.opcode, op.origin) if op.origin else op,
)
_HISTORIES: tuple[_Key, ...] = (lambda op: (op.history, op.origin), lambda op: op.history)


class Matching:
    def __init__(self, old: Graph, new: Graph) -> None:
        self.old, self.new = old, new
        self.partner: dict[Op, Op] = {}
        """In both directions."""
        self._downstream: list[tuple[Op, Op]] = []
        """The pairs that have yet to spread to their users."""
        self._upstream: list[tuple[Op, Op]] = []
        """Those that have yet to spread to their operands."""
        for before, after in ((old.parameters, new.parameters), (old.results, new.results)):
            self._pair(before.values(), after.values(), lambda op: op.label)
            # What is left in the same place with the same shape has a new name.
            places = {op: n for side in (before, after) for n, op in enumerate(side.values())}
            key: _Key = {op: (n, op.shape) for op, n in places.items()}.get
            self._pair(before.values(), after.values(), key)
        # Constants repeat, so they are known by their users.
        ops = [[op for op in side.ops if op.label is None] for side in (old, new)]
        live = [[op for op in side if not op.constant] for side in ops]
        for key in _HISTORIES:
            self._pair(live[0], live[1], key)
        for key in _KEYS:
            self._align(live[0], live[1], key)
            self._pair(live[0], live[1], key)  # those that have moved
            self._spread()
        for key in (*_HISTORIES, *_KEYS, lambda op: (_outline(op), layer(op.origin))):
            self._pair(live[0], live[1], key, evenly=False)
            self._spread()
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

    def _align(self, old: Iterable[Op], new: Iterable[Op], key: _Key) -> None:
        """Pairs ops by the shortest diff of their keys, which also suits an unrolled loop."""
        self._spread_to_users()
        before, after = ([op for op in side if op not in self.partner] for side in (old, new))
        for i, j in align([*map(key, before)], [*map(key, after)]):
            self._join(before[i], after[j])
            self._spread_to_users()  # at once, so that a gradient follows its forward pass

    def _join(self, old: Op, new: Op) -> None:
        if old not in self.partner and new not in self.partner:
            self.partner[old], self.partner[new] = new, old
            self._downstream.append((old, new))
            self._upstream.append((old, new))

    def _spread(self) -> None:
        for old, new in self._upstream:  # grows on the way
            self._spread_to_users()
            for a, b in zip(old.operands, new.operands, strict=False):
                alike = a.opcode == b.opcode and (a.constant or a.origin == b.origin)
                if alike and a.label is None and b.label is None:
                    self._join(a, b)
        self._upstream.clear()

    def _spread_to_users(self) -> None:
        for pair in self._downstream:  # grows on the way
            before, after = (
                {op: at for at, op in each.users if op.label is None and op not in self.partner}
                for each in pair
            )
            if before and after and not pair[0].constant:
                places = (before | after).items()
                uses = {op: (op.opcode, op.origin, op.inside, at) for op, at in places}
                self._pair(before, after, uses.get)
        self._downstream.clear()

    def _place(self, old: set[Op]) -> _Key:
        """The same for two ops that differ, but lie between the same neighbours."""

        def key(op: Op) -> Hashable:
            near = [*op.operands, *(user for _, user in op.users[:1])]
            return tuple(each if op in old else self.partner.get(each, each) for each in near)

        return key
