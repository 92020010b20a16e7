"""The review form: one text for a program, whatever its names, order, metadata and machine.

Three shorthands keep it short and its diffs small:

- a fusion's body stands under the fusion, and reads the fusion's operands by their own names;
- an op that XLA repeats in several fusions is printed in the first, and named in the others;
- a scalar constant, or its broadcast, stands where it is used. It does so too where a fusion takes
  it as an operand, so that an op has one line wherever XLA keeps its constant.

None loses meaning: the parser spells them out again.
"""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType

from xla_golden.hlo import origins, syntax
from xla_golden.hlo.module import Attributes, Computation, Instruction, Module
from xla_golden.hlo.naming import Body, Name, Unique, name_through_fusions, short_hash
from xla_golden.hlo.normalize import normalize, with_interface
from xla_golden.hlo.order import computation_digest, ordered, with_ordered_operands
from xla_golden.hlo.parser import CALLS_ONE, IMPLIED, SPLAT, parse

STRUCTURE = frozenset(("fusion", "while", "call", "conditional", "async-start"))
"""What these call is part of the model. Any other op calls a helper, such as a reducer."""
ENTRY = "main"
_INDENT = "  "

Callee = Callable[[str, str, Instruction, str], str]
"""Names a called computation, given its old name, its role, the caller and the caller's place."""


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


@lru_cache(maxsize=4096)
def spelled(attributes: Attributes) -> str:
    return "".join([f", {key}={value}" for key, value in attributes])


@dataclass
class _Scope:
    """A computation or a fusion's body, while it is printed."""

    title: str
    indent: str
    root: str
    names: Mapping[str, Name]
    nested: set[str]
    unique: Unique
    spelling: dict[str, str] = field(default_factory=dict)
    """How each instruction is written as an operand."""
    repeatable: Container[str] = ()
    """The members that need no line if an earlier fusion has the same one."""
    repeats: bool = False

    def operand(self, operand: str) -> str:
        name, mark, index = operand.partition("#")
        return self.spelling[name] + mark + index


class Listing:
    def __init__(
        self,
        title: str,
        computation: Computation,
        order: Sequence[Instruction],
        bodies: Mapping[str, Body],
        callee: Callee,
    ) -> None:
        """`bodies` holds, by the fusion's name, those that may be printed in place."""
        self._computation, self._bodies, self._callee = computation, bodies, callee
        self.origins: dict[str, str] = {}
        self._outer: set[str] = set()  # the names so far outside fusions
        self._earlier: dict[str, str] = {}  # the last line for each name inside them
        self.lines = [f"{'ENTRY ' if title == ENTRY else ''}%{title} {{"]
        nested = _nested(order, computation.root, has_results=bool(computation.results))
        if computation.results:
            order = [each for each in order if each.name != computation.root]
        names, self._inner = name_through_fusions(order, bodies, entry=title == ENTRY)
        scope = _Scope(title, _INDENT, computation.root, names, nested, Unique())
        for each in order:
            self._print(each, scope, each.name in bodies)
        if computation.results:
            root = computation.instructions[computation.root]
            rows = zip(computation.results, syntax.elements(root.shape), root.operands, strict=True)
            for label, shape, name in rows:
                self.lines.append(f"  RESULT {syntax.quote(label)} = {shape} {scope.operand(name)}")
        self.lines.append(f"}}{spelled(computation.attributes)}\n")

    def _print(self, each: Instruction, scope: _Scope, has_body: bool = False) -> str:
        """Returns the instruction's origin."""
        spelling = scope.spelling
        if each.operands:
            inside = ", ".join([spelling.get(o) or scope.operand(o) for o in each.operands])
        elif each.label is not None and scope.title == ENTRY:
            inside = syntax.quote(each.label)
        else:
            inside = each.literal
        if each.name in scope.nested:
            spelling[each.name] = f"{each.shape} {each.opcode}({inside})"
            return ""
        wanted = scope.names[each.name]
        name = scope.unique(wanted.text)
        spelling[each.name] = "%" + name
        links = self._links(each, scope, has_body) if each.calls or each.after else ""
        attributes = links + spelled(each.attributes) if each.attributes else links
        head = f"%{name} = {each.shape} {each.opcode}"
        line = f"{head}({inside}){attributes}"
        if scope.indent != _INDENT:
            is_repeat = each.name in scope.repeatable and self._earlier.get(name) == line
            if is_repeat and name not in self._outer:
                scope.repeats = True
                return ""
            self._earlier[name] = line
        start = scope.indent + "ROOT " if each.name == scope.root else scope.indent
        position = len(self.lines)
        self.lines.append(start + line)
        # XLA merges equal constants and keeps the metadata of any one of them.
        origin = origins.steady(each.origin) if each.operands and not wanted.constant else ""
        if has_body:
            members, repeats = self._print_body(each, f"{scope.title}:{name}", scope)
            self.lines[position] = f"{start}{head}({IMPLIED if repeats else inside}){attributes} {{"
            origin = origins.of_fusion(members) or origin
        if scope.indent == _INDENT:
            self._outer.add(name)
        if origin:
            self.origins[origins.key(None if scope.title == ENTRY else scope.title, name)] = origin
        return origin

    def _shared_scalars(self, fusion: Instruction) -> dict[str, Instruction]:
        """The constants that a body reads from outside and broadcasts, by their parameters.

        Only those that its text cannot confuse with another constant.
        """
        order, root, implies_operands = self._bodies[fusion.name]
        outside = {
            each.name: constant
            for each in order
            if each.opcode == "parameter" and not (each.attributes or each.calls or each.after)
            if (constant := self._computation.instructions.get(fusion.operands[int(each.literal)]))
            and _is_scalar(constant)
            and constant.shape == each.shape
        }
        if not outside or not implies_operands:
            return {}
        inlined = _with_constants(order, outside)
        nested = _nested(inlined, root, fused=True)
        values = Counter([(e.shape, e.literal) for e in inlined if e.opcode == "constant"])
        broadcast = {name for each in order if each.name in nested for name in each.operands}
        return {
            name: constant
            for name, constant in outside.items()
            if name in broadcast and values[constant.shape, constant.literal] == 1
        }

    def _print_body(self, fusion: Instruction, title: str, outer: _Scope) -> tuple[list[str], bool]:
        """Returns the members' origins, and whether any member was left out as a repeat."""
        order, root, implies_operands = self._bodies[fusion.name]
        shared = self._shared_scalars(fusion)
        self.lines += [f"{2 * _INDENT}OPERAND {outer.spelling[c.name]}" for c in shared.values()]
        order = _with_constants(order, shared)
        taken = Unique(outer.spelling[name][1:] for name in fusion.inputs())
        nested = _nested(order, root, fused=True)
        scope = _Scope(title, 2 * _INDENT, root, self._inner[fusion.name], nested, taken)
        pinned = {
            root,
            *[name for each in order if each.after for name in (each.name, *each.after)],
        }
        counts = Counter(fusion.operands)
        for each in order:
            if each.opcode == "parameter":
                operand = fusion.operands[int(each.literal)]
                # A parameter keeps its line if that says anything which the operand does not.
                if (
                    not (each.attributes or each.calls or each.name in pinned)
                    and counts[operand] == 1
                    and each.shape[0] != "("
                    and each.shape == syntax.shape_of(operand, self._computation.instructions)
                ):
                    scope.spelling[each.name] = outer.operand(operand)
        if implies_operands and len(scope.spelling) + len(shared) == len(fusion.operands):
            scope.repeatable = {name for each in order for name in each.operands} - pinned
        members = [self._print(each, scope) for each in order if each.name not in scope.spelling]
        self.lines.append(_INDENT + "}")
        return members, scope.repeats

    def _links(self, each: Instruction, scope: _Scope, has_body: bool) -> str:
        """The attributes that name computations or other instructions."""
        text = ""
        for role, sources in () if has_body else each.calls:
            place = scope.title.partition(":")[0] + scope.names[each.name].key
            listed = ", ".join([f"%{self._callee(name, role, each, place)}" for name in sources])
            bare = role in CALLS_ONE and len(sources) == 1
            text += f", {role}={listed}" if bare else f", {role}={{{listed}}}"
        if each.after:
            listed = ", ".join(sorted({scope.spelling[name] for name in each.after}))
            text += f", control-predecessors={{{listed}}}"
        return text


def _is_scalar(each: Instruction) -> bool:
    return (
        each.opcode == "constant"
        and not (each.attributes or each.after or each.calls)
        and syntax.dimensions(each.shape) == "[]"
    )


def _with_constants(
    order: Sequence[Instruction], constants: Mapping[str, Instruction]
) -> Sequence[Instruction]:
    """With these constants in place of the parameters of those names."""
    return [constants[e.name]._replace(name=e.name) if e.name in constants else e for e in order]


def _nested(
    order: Sequence[Instruction], root: str, *, has_results: bool = False, fused: bool = False
) -> set[str]:
    """The constants, and broadcasts of them, that are written inside their user.

    Outside fusions a shared one keeps its line, since there it is a buffer that is shared.
    """
    nested = {each.name for each in order if _is_scalar(each)}
    if not nested:
        return nested
    uses = Counter([name for each in order for name in each.operands])
    named = {root, *[name.partition("#")[0] for name in uses if "#" in name]}
    for each in order:
        if each.after:
            named.update(each.after)
        if each.opcode == "fusion" or (has_results and each.name == root):
            named.update(each.operands)
    fitting = {name for name, count in uses.items() if fused or count == 1} - named
    nested &= fitting
    return nested | {
        each.name
        for each in order
        if each.attributes == SPLAT
        and each.opcode == "broadcast"
        and len(each.operands) == 1
        and each.name in fitting
        and each.operands[0] in nested
        and not (each.after or each.calls or each.shape[0] == "(")
    }
