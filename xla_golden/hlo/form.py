"""The review form: one text for a program, whatever its names, order, metadata and machine."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from xla_golden.hlo.fusions import Body
from xla_golden.hlo.interface import with_interface
from xla_golden.hlo.listing import ENTRY, Listing, spelled
from xla_golden.hlo.module import Instruction, Module
from xla_golden.hlo.naming import Unique, short_hash
from xla_golden.hlo.normalize import normalize
from xla_golden.hlo.operands import with_ordered_operands
from xla_golden.hlo.order import computation_digest, ordered
from xla_golden.hlo.parser import parse

STRUCTURE = frozenset(("fusion", "while", "call", "conditional", "async-start"))
"""What these call is part of the model. Any other op calls a helper, such as a reducer."""


@dataclass(frozen=True)
class Review:
    text: str
    """The canonical form, which depends on the program alone."""
    origins: Mapping[str, str]
    """Instruction name → the op that it came from. Outside the entry, `computation:name`; in a
    fusion's body, `computation:fusion:name`."""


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


class _Digests(dict[str, str]):
    """Computations' digests, made on demand: fusions, which are most of a module, need none."""

    def __init__(self, module: Module, orders: dict[str, list[Instruction]]) -> None:
        self._module, self._orders = module, orders

    def __missing__(self, wanted: str) -> str:
        pending = [wanted]
        while pending:
            if pending[-1] in self:
                pending.pop()
                continue
            computation = self._module.computations[pending[-1]]
            missing = {name for name in computation.callees() if name not in self}
            if missing:
                pending += missing
            else:
                order = self._orders[computation.name]
                self[computation.name] = computation_digest(computation, order, self)
        return self[wanted]


class _Writer:
    """Names and prints computations from the entry down, since callers name their callees."""

    def __init__(self, module: Module) -> None:
        module, self._implying = with_ordered_operands(module)
        self._module = module
        self._orders: dict[str, list[Instruction]] = {}
        self._digests = _Digests(module, self._orders)
        for name, computation in module.computations.items():
            self._orders[name] = ordered(computation, self._digests)
        self._callers = Counter(n for each in module.computations.values() for n in each.callees())
        self._unique = Unique([ENTRY])
        self._names = {module.entry: ENTRY}
        self._helpers: dict[str, str] = {}  # digest → name
        self._queue = [(module.entry, ENTRY)]

    def review(self) -> Review:
        module = self._module
        unused = module.computations.keys() - self._callers.keys() - {module.entry}
        for name in sorted(unused, key=self._digests.__getitem__):
            self._helper(name)
        blocks, origins = {}, {}
        for source, title in self._queue:  # grows on the way
            order = self._orders[source]
            bodies = {each.name: body for each in order if (body := self._body(each))}
            listing = Listing(title, module.computations[source], order, bodies, self._callee)
            blocks[title] = "\n".join(listing.lines)
            if self._names.get(source) == title:  # a helper comes from all its callers at once
                origins.update(listing.origins)
        helpers = [blocks.pop(name) for name in sorted(self._helpers.values())]
        entry = blocks.pop(ENTRY)
        header = f"HloModule module{spelled(module.attributes)}\n"
        return Review("\n".join([header, *helpers, *blocks.values(), entry]), origins)

    def _body(self, each: Instruction) -> Body | None:
        """What a fusion calls, if it can be printed in place."""
        if each.opcode != "fusion" or len(callees := each.callees()) != 1:
            return None
        callee, order = self._module.computations[callees[0]], self._orders[callees[0]]
        if (
            each.calls != (("calls", (callee.name,)),)
            or self._callers[callee.name] != 1
            or callee.attributes
            or sum(member.opcode == "parameter" for member in order) != len(each.operands)
        ):
            return None
        return Body(order, callee.root, callee.name in self._implying)

    def _callee(self, source: str, role: str, caller: Instruction, place: str) -> str:
        """Named after its caller, so that a change to it is a small edit and not a new block."""
        if caller.opcode not in STRUCTURE:
            return self._helper(source)
        if source not in self._names:
            kind = role if caller.opcode == "while" else caller.opcode
            self._names[source] = self._unique(f"{kind}_fn.{short_hash(place)}")
            self._queue.append((source, self._names[source]))
        return self._names[source]

    def _helper(self, source: str) -> str:
        """Named after its content and printed once: TensorFlow makes a copy for every use."""
        digest = self._digests[source]
        if digest not in self._helpers:
            computation = self._module.computations[source]
            opcode = computation.instructions[computation.root].opcode
            self._helpers[digest] = self._unique(f"{opcode}_fn.{digest[:5]}")
            self._queue.append((source, self._helpers[digest]))
        return self._helpers[digest]
