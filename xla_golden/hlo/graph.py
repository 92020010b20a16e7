"""A snapshot as one graph of ops, with the fusions opened up.

An op stays the same op when the compiler fuses it differently, so fusion is only a property here.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xla_golden.hlo import origins, syntax
from xla_golden.hlo.form import STRUCTURE
from xla_golden.hlo.module import Computation, Instruction, Module
from xla_golden.hlo.parser import parse
from xla_golden.hlo.snapshot import Snapshot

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
            op = Op(each.opcode, each.shape, each.literal, _attributes(each), origin or "")
            op.fusion = fusion
            callees = each.callees() if each.opcode in STRUCTURE else []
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
