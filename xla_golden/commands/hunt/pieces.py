"""Cuts pieces out of modules, and edits them. A piece has no loop, and only ops with a rule."""

import contextlib
import math
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from xla_golden.commands.hunt import combining, elementwise, movement, repair
from xla_golden.commands.hunt.builder import array_shape, dims_of, type_of
from xla_golden.errors import CaseError
from xla_golden.protos import proto, rounding, surgery
from xla_golden.protos.axes import Groups
from xla_golden.protos.proto import Instruction

_OPS_IN_A_PIECE = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12, 24)
#: Compilers choose other code at powers of two: for a vector, a tile, or another thread.
_SIZES = [1, 2, 3, 5, 6, *(2**n + d for n in range(2, 18) for d in (-1, 0, 1, 2 ** (n - 2)))]
#: The largest array of a fresh piece, and that of one whose sizes are varied.
_USUAL, _LARGE = 1 << 13, 3 << 17
_LONG = 200
_MOST_AXES = 9
_CHANGES = (0.1, 0.25, 0.5)
_ELEMENT = "get-tuple-element"


def weight_of(opcode: str) -> int:
    """Says how much a compiler has to get right in an op."""
    if opcode in ("sort", "select-and-scatter"):
        return 7
    if opcode in combining.RULES or opcode.startswith("dynamic-") or opcode == "pad":
        return 12
    return 6 if opcode in movement.RULES or opcode in ("convert", "select", "multiply") else 1


def cut(module: proto.Module, opcode: str, rng: random.Random) -> proto.Module:
    """Returns a piece around an op of this kind. `module` has no calls."""
    steps = rounding.control_flow_computations(module)
    found = [
        (computation, each.id)
        for computation in module.computations
        if computation.id in steps
        for each in computation.instructions
        if each.opcode == opcode
    ]
    if not found:
        raise CaseError(f"it has no {opcode} of its own")
    computation, first = rng.choice(found)
    by_id = {each.id: each for each in computation.instructions}
    taken = _grown(by_id, first, rng)
    needed = {*taken, *(i for number in taken for i in by_id[number].operand_ids)}
    own = [_copy(each) for each in computation.instructions if each.id in needed]
    for each in own:
        if each.id not in taken:
            each.opcode = "parameter"
            del each.operand_ids[:]
    if not all(_is_usual(each.shape) for each in own):
        raise CaseError("it has arrays that a variant cannot have")
    used = {number for each in own for number in each.operand_ids}
    results = [each.id for each in own if each.id not in used and not each.shape.tuple_shapes]
    if not results:
        raise CaseError("nothing comes of it")
    _resize(own, rng, _USUAL)
    return repair.repaired(module, own, results, rng, {})


def _grown(by_id: dict[int, Instruction], first: int, rng: random.Random) -> set[int]:
    users = defaultdict(list)
    for each in by_id.values():
        for number in each.operand_ids:
            users[number].append(each.id)
    taken: dict[int, None] = {}

    def take(number: int) -> None:
        """With the constants that it uses, and with the elements of its tuple."""
        if number not in taken:
            taken[number], each = None, by_id[number]
            for other in each.operand_ids:
                if each.opcode == _ELEMENT or is_constant(by_id[other]):
                    take(other)
            for other in users[number] if each.shape.tuple_shapes else ():
                take(other) if by_id[other].opcode == _ELEMENT else None

    def is_constant(each: Instruction) -> bool:
        if each.opcode in ("broadcast", "convert", "reshape"):
            return is_constant(by_id[each.operand_ids[0]])
        return each.opcode in ("constant", "iota")

    def has_rule(each: Instruction) -> bool:
        return (
            by_id[each.operand_ids[0]] if each.opcode == _ELEMENT else each
        ).opcode in repair.RULES

    take(first)
    for _ in range(rng.choice(_OPS_IN_A_PIECE) - 1):
        inner = [number for number in taken if not is_constant(by_id[number])]
        near = (n for number in inner for n in (*by_id[number].operand_ids, *users[number][:8]))
        if further := [n for n in near if n not in taken and has_rule(by_id[n])]:
            take(rng.choice(further))
    return set(taken)


def _copy(each: Instruction) -> Instruction:
    (made := type(each)()).CopyFrom(each)
    return made


def _is_usual(shape: proto.Shape) -> bool:
    if shape.tuple_shapes:
        return all(map(_is_usual, shape.tuple_shapes))
    return surgery.is_static_array(shape) and proto.type_name(shape) in elementwise.TYPES


def _resize(own: list[Instruction], rng: random.Random, most: int, size: int = 0) -> None:
    """Gives one group of axes this `size`, and shortens others until no array is too large."""
    module = proto.load(b"")
    module.computations.add().instructions.extend(own)
    own[:] = module.computations[0].instructions
    groups = Groups(module)
    sizes = {groups.group(axis): groups.size(axis) for axis in range(len(groups.places))}
    sources = (each for each in own if each.opcode in (*repair.SOURCES, "broadcast"))
    free = sorted({groups.group(axis) for each in sources for axis in groups.of(each.id)})
    free = [group for group in free if sizes[group] != size]
    chosen = None
    if size and free:  # a long size goes mostly to an axis that is long already, as a batch's is
        chosen = rng.choices(free, [sizes[e] ** (0.5 * (size >= _LONG)) for e in free])[0]
        sizes[chosen] = size
    for each in own:
        axes = [groups.group(axis) for axis in groups.of(each.id)]
        while math.prod(map(sizes.__getitem__, axes)) > most:
            longest = max(axes, key=lambda group: (sizes[group] > 1, group != chosen, sizes[group]))
            sizes[longest] = rng.choice([n for n in _SIZES if n < min(sizes[longest], 100)])
    for axis, (shape, position) in enumerate(groups.places):
        shape.dimensions[position] = sizes[groups.group(axis)]


class _Edit:
    """One change to a piece. Each method is a kind of change."""

    def __init__(self, module: proto.Module, rng: random.Random) -> None:
        self.rng, self.changes = rng, dict[int, float]()
        *self.own, root = map(_copy, proto.entry(module).instructions)
        self.results = list(root.operand_ids)

    def unit_axis(self) -> None:
        _resize(self.own, self.rng, _LARGE, 1)

    def short_axis(self) -> None:
        _resize(self.own, self.rng, _LARGE, self.rng.choice([n for n in _SIZES if n < _LONG]))

    def long_axis(self) -> None:
        _resize(self.own, self.rng, _LARGE, self.rng.choice([n for n in _SIZES if n >= _LONG]))

    def index_type(self) -> None:
        """The indices become a parameter. What computed them may have kept them in range."""
        each = self._one_of({e.opcode for e in self.own if proto.index_operands(e)})
        name = self.rng.choice(movement.INDEX_TYPES)
        for position in proto.index_operands(each):
            shape = array_shape(name, dims_of(self._by_id(each.operand_ids[position])))
            self.own.insert(0, type(each)(id=self._new_id(), opcode="parameter", shape=shape))
            each.operand_ids[position] = self.own[0].id

    def element_type(self) -> None:
        old = self.rng.choice(self._arrays()).shape.element_type
        new = proto.element_type(self.rng.choice(elementwise.TYPES))
        for each in self.own:
            if each.shape.element_type == old:
                each.shape.element_type = new

    def rank(self) -> None:
        """The sources of one rank get further axes, or lose one."""
        rank = len(dims_of(self._one_of(repair.SOURCES)))
        count = self.rng.choice((0, 1, 1, self.rng.randint(1, max(_MOST_AXES - rank, 1))))
        at, added = self.rng.randint(0, rank), self.rng.choices((1, 1, 2, 2, 3, 8), k=count)
        for each in self._arrays():
            if len(dims := dims_of(each)) == rank and each.opcode in repair.SOURCES:
                dims[at : at + (not added)] = added
                each.shape.CopyFrom(array_shape(type_of(each), dims))

    def attributes(self) -> None:
        self.changes[self._one_of(repair.RULES).id] = self.rng.choice(_CHANGES)

    def opcode(self) -> None:
        self._make_anew(self._one_of(repair.RULES), self._any_opcode())

    def further_op(self) -> None:
        """It comes after a value, and may take that or an earlier one as its second operand too."""
        value = self.rng.choice([*self._arrays(), self._by_id(self.rng.choice(self.results))])
        made, position = _copy(value), self.own.index(value) + 1
        made.id, made.operand_ids[:] = self._new_id(), [value.id]
        # Compilers join two ops of one kind.
        is_twin = value.opcode in repair.RULES and self.rng.random() < 0.25
        self._make_anew(made, value.opcode if is_twin else self._any_opcode())
        if self.rng.random() < 0.5 and made.opcode not in ("gather", "scatter", "dynamic-slice"):
            made.operand_ids.append(self.rng.choice([value, *self._arrays(position)]).id)
        for numbers in (self.results, *(each.operand_ids for each in self.own)):
            numbers[:] = [made.id if number == value.id else number for number in numbers]
        self.own.insert(position, made)

    def operand(self) -> None:
        each = self._one_of(repair.RULES)
        earlier = self.rng.choice(self._arrays(self.own.index(each)))
        each.operand_ids[self.rng.randrange(len(each.operand_ids))] = earlier.id

    def constant_to_parameter(self) -> None:
        self._one_of(("constant", "iota")).opcode = "parameter"

    def further_result(self) -> None:
        self.results = [*self.results[-3:], self.rng.choice(self._arrays()).id]

    def _arrays(self, end: int | None = None) -> list[Instruction]:
        return [each for each in self.own[:end] if not each.shape.tuple_shapes]

    def _new_id(self) -> int:
        return int(max(each.id for each in self.own) + 1)

    def _by_id(self, number: int) -> Instruction:
        return next(each for each in self.own if each.id == number)

    def _one_of(self, opcodes: Collection[str]) -> Instruction:
        if not (found := [each for each in self.own if each.opcode in opcodes]):
            raise CaseError("it has no such op")
        return self.rng.choices(found, [weight_of(each.opcode) for each in found])[0]

    def _any_opcode(self) -> str:
        return self.rng.choices(list(repair.RULES), list(map(weight_of, repair.RULES)))[0]

    def _make_anew(self, each: Instruction, opcode: str) -> None:
        if each.shape.tuple_shapes:
            raise CaseError("it gives a tuple")
        kept = {"id": each.id, "shape": each.shape, "operand_ids": each.operand_ids[:2]}
        each.CopyFrom(type(each)(opcode=opcode, **kept))
        self.changes[each.id] = self.rng.choice(_CHANGES[1:])


#: Each kind of change, with its chance. Most faults need two or three at once.
_EDITS: Sequence[tuple[Callable[[_Edit], None], float]] = (
    (_Edit.opcode, 0.06),
    (_Edit.further_op, 0.3),
    (_Edit.further_op, 0.15),
    (_Edit.operand, 0.1),
    (_Edit.constant_to_parameter, 0.08),
    (_Edit.further_result, 0.06),
    (_Edit.rank, 0.16),
    (_Edit.attributes, 0.45),
    (_Edit.attributes, 0.1),
    (_Edit.element_type, 0.22),
    (_Edit.index_type, 0.4),
    (_Edit.unit_axis, 0.2),
    (_Edit.short_axis, 0.2),
    (_Edit.long_axis, 0.35),
)


def edited(piece: proto.Module, rng: random.Random) -> proto.Module:
    """Returns the piece with some changes. One that comes to nothing is left out."""
    for change in [change for change, chance in _EDITS if rng.random() < chance] or [
        _Edit.attributes
    ]:
        with contextlib.suppress(CaseError):
            change(edit := _Edit(piece, rng))
            piece = repair.repaired(piece, edit.own, edit.results, rng, edit.changes)
    return piece
