"""The review form: one text for a program, whatever its names, order, metadata and machine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType

from xla_golden.hlo import origins, syntax
from xla_golden.hlo.interface import with_interface
from xla_golden.hlo.module import Attributes, Instruction, Module
from xla_golden.hlo.naming import Argument, Naming, Unique, name_instructions, short_hash
from xla_golden.hlo.normalize import normalize
from xla_golden.hlo.order import computation_digest, ordered
from xla_golden.hlo.parser import parse
from xla_golden.hlo.statements import CALLS_ONE

ENTRY = "main"
# What these call is part of the model. Anything else calls a helper, such as a reducer.
STRUCTURE = frozenset(("fusion", "while", "call", "conditional", "async-start"))


@dataclass(frozen=True)
class Review:
    text: str
    """The canonical form. Two programs are the same if and only if this is."""
    origins: Mapping[str, str]
    """Instruction name → the op that it came from. Outside the entry: `computation:name`."""


def review_form(
    text: str,
    *,
    parameters: Sequence[str] = (),
    results: Sequence[str] = (),
    constants: Mapping[str, str] = MappingProxyType({}),
) -> Review:
    """The review form of a module's text.

    `parameters` and `results` name the entry's parameters and the elements of its root tuple.
    `constants` maps an instruction's name to the hex digest of a value that the text leaves out.
    """
    module = with_interface(normalize(parse(text), constants), parameters, results)
    return _Writer(module).review()


@lru_cache(maxsize=4096)
def _spelled(attributes: Attributes) -> str:
    return "".join([f", {key}={value}" for key, value in attributes])


class _Digests(dict[str, str]):
    """Computations' digests, made on demand: fusions, which are most of a module, need none."""

    def __init__(self, module: Module, orders: dict[str, list[Instruction]]) -> None:
        self._module, self._orders = module, orders

    def __missing__(self, wanted: str) -> str:
        pending = [wanted]
        while pending:
            computation = self._module.computations[pending[-1]]
            missing = [name for name in computation.callees() if name not in self]
            if missing:
                pending += dict.fromkeys(missing)
            elif (name := pending.pop()) not in self:
                self[name] = computation_digest(computation, self._orders[name], self)
        return self[wanted]


class _Writer:
    """Names and prints computations from the entry down, since callers name their callees."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._orders: dict[str, list[Instruction]] = {}
        self._digests = _Digests(module, self._orders)
        for name, computation in module.computations.items():
            self._orders[name] = ordered(computation, self._digests)
        self._unique = Unique()
        self._names = {module.entry: self._unique(ENTRY)}
        self._helpers: dict[str, str] = {}  # digest → name
        self._queue: list[tuple[str, str, Sequence[Argument]]] = [(module.entry, ENTRY, ())]
        self._origins: dict[str, str] = {}
        self._members: dict[str, list[str]] = {}
        self._fusions: list[tuple[str, str]] = []

    def review(self) -> Review:
        blocks = dict(self._blocks())
        called = {n for each in self._module.computations.values() for n in each.callees()}
        unused = self._module.computations.keys() - called - {self._module.entry}
        for name in sorted(unused, key=self._digests.__getitem__):
            self._helper(name)
        blocks.update(self._blocks())
        for key, callee in self._fusions:
            if origin := origins.of_fusion(self._members[callee]):
                self._origins[key] = origin
        helpers = [blocks.pop(name) for name in sorted(self._helpers.values())]
        entry = blocks.pop(ENTRY)
        header = f"HloModule module{_spelled(self._module.attributes)}\n"
        return Review("\n".join([header, *helpers, *blocks.values(), entry]), self._origins)

    def _blocks(self) -> Iterator[tuple[str, str]]:
        for source, name, arguments in self._queue:  # grows on the way
            yield name, self._block(source, name, arguments)
        self._queue = []

    def _block(self, source: str, title: str, arguments: Sequence[Argument]) -> str:
        computation, order = self._module.computations[source], self._orders[source]
        is_entry = title == ENTRY
        labels = computation.results if is_entry else ()
        if labels:
            order = [each for each in order if each.name != computation.root]
        naming = name_instructions(order, entry=is_entry, arguments=arguments)
        names = naming.names
        is_helper = self._names.get(source) != title
        members = self._members[title] = []
        lines = [f"{'ENTRY ' if is_entry else ''}%{title} {{"]
        for each in order:
            if not each.operands:
                labelled = is_entry and each.label is not None
                inside = syntax.quote(each.label or "") if labelled else each.literal
            else:
                inside = ", ".join([_reference(name, names) for name in each.operands])
            name = names[each.name]
            key = origins.key(None if is_entry else title, name)
            links = self._links(each, naming, title, key) if each.calls or each.after else ""
            root = "ROOT " if each.name == computation.root else ""
            attributes = _spelled(each.attributes) if each.attributes else ""
            lines.append(
                f"  {root}%{name} = {each.shape} {each.opcode}({inside}){links}{attributes}"
            )
            # XLA merges equal constants and keeps the metadata of any one of them.
            if each.origin and each.operands and naming.values[each.name].level >= 0:
                if not is_helper and (origin := origins.steady(each.origin)):
                    self._origins[key] = origin
                    members.append(origin)
        if labels:
            results = computation.instructions[computation.root]
            shapes = syntax.elements(results.shape)
            for label, shape, name in zip(labels, shapes, results.operands, strict=True):
                lines.append(f"  RESULT {syntax.quote(label)} = {shape} {_reference(name, names)}")
        lines.append(f"}}{_spelled(computation.attributes)}\n")
        return "\n".join(lines)

    def _links(self, each: Instruction, naming: Naming, title: str, key: str) -> str:
        """The attributes that name computations or other instructions."""
        text = ""
        for role, sources in each.calls:
            if each.opcode in STRUCTURE:
                callees = [self._callee(source, role, each, naming, title) for source in sources]
            else:
                callees = [self._helper(source) for source in sources]
            if each.opcode == "fusion":
                self._fusions += [(key, callee) for callee in callees]
            listed = ", ".join([f"%{name}" for name in callees])
            bare = role in CALLS_ONE and len(callees) == 1
            text += f", {role}={listed}" if bare else f", {role}={{{listed}}}"
        if each.after:
            listed = ", ".join(sorted({f"%{naming.names[name]}" for name in each.after}))
            text += f", control-predecessors={{{listed}}}"
        return text

    def _callee(self, source: str, role: str, each: Instruction, naming: Naming, title: str) -> str:
        """Named after its caller, so that a change to it is a small edit and not a new block."""
        if source not in self._names:
            key = naming.keys[each.name]
            fused = each.opcode == "fusion"
            kind = "fused" if fused else role if each.opcode == "while" else each.opcode
            name = self._unique(f"{kind}.{key if title == ENTRY else short_hash(title + key)}")
            self._names[source] = name
            arguments = [naming.argument(operand) for operand in each.inputs()] if fused else []
            self._queue.append((source, name, arguments))
        return self._names[source]

    def _helper(self, source: str) -> str:
        """Named after its content and printed once: TensorFlow makes a copy for every use."""
        digest = self._digests[source]
        if digest not in self._helpers:
            computation = self._module.computations[source]
            opcode = computation.instructions[computation.root].opcode
            self._helpers[digest] = self._unique(f"{opcode}_fn.{digest[:5]}")
            self._queue.append((source, self._helpers[digest], ()))
        return self._helpers[digest]


def _reference(operand: str, names: Mapping[str, str]) -> str:
    if operand in names:
        return "%" + names[operand]
    name, _, index = operand.partition("#")
    return f"%{names[name]}#{index}"
