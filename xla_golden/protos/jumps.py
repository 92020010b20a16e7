"""Finds the ops whose result jumps when a float moves a little, such as floor or argmax.

Random nudges miss some of the elements that sit near a jump. So each such op gets a *probe*: a
custom call through which reference/probing.py watches the op's operand, and then moves it.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from xla_golden.protos import dataflow, proto, rounding
from xla_golden.protos.proto import Editor, Instruction

PROBE_TARGET = "xla_golden.probe"
_ROUND = frozenset({"ceil", "floor", "round-nearest-afz", "round-nearest-even", "sign"})
_ROOTS = frozenset({"maximum", "rsqrt", "sqrt"})
_ELEMENTWISE = _ROOTS | {*rounding.ARITHMETIC, "convert", "negate", "reshape"}
_SUMS = rounding.MATMULS | {"reduce", "reduce-window", "scatter"}


class Kind(enum.Enum):
    """What passes through a probe. Its further operands are only read."""

    #: The operand of floor, sign, a cast or the like.
    ROUNDED = enum.auto()
    #: The left side of `<` and the like; then that side before any clamp, and the right side.
    ORDERED = enum.auto()
    #: The same for `==` and `!=`.
    EQUATED = enum.auto()
    #: The values that a sort, an argmax or a max pool's gradient ranks.
    KEYS = enum.auto()
    #: What a sort orders by its keys, or an argmax's result; then the sorted or winning keys.
    INDICES = enum.auto()
    #: A value that is divided by its own size, as Adam does. Near zero, that acts like `sign`.
    GRADIENT = enum.auto()


class Probe(NamedTuple):
    kind: Kind
    #: For indices: the number of the keys' probe, and the axis along which they are ranked.
    keys: int = 0
    axis: int = 0
    #: They are the low halves of int32s, whose high halves are the keys in descending order.
    packed: bool = False


def with_probes(module: proto.Module) -> tuple[proto.Module, list[Probe]]:
    """Returns the module with probes, and what each of them is for, by its number."""
    placer = _Placer(module)
    return proto.rewritten(module, placer.visit), placer.probes


def probed_shapes(module: proto.Module) -> dict[int, list[proto.Shape]]:
    """Returns the shapes of each probe's operands."""
    shapes = {each.id: each.shape for each in proto.instructions(module)}
    return {
        int(each.backend_config): [shapes[i] for i in each.operand_ids]
        for each in proto.instructions(module)
        if each.custom_call_target == PROBE_TARGET
    }


def last_casts(entry: proto.Computation) -> set[int]:
    """The converts from float32 to a narrow float whose values go straight to a result.

    Every compiler rounds those to the nearest, so they differ only near a tie.
    """
    by_id, used = {each.id: each for each in entry.instructions}, dataflow.computed_with(entry)
    return {
        each.id
        for each in entry.instructions
        if each.opcode == "convert"
        and each.id not in used
        and proto.type_name(each.shape) in rounding.NARROW_TYPES
        and proto.type_name(by_id[each.operand_ids[0]].shape) == "F32"
    }


def index_results(module: proto.Module) -> list[bool]:
    """The results that hold indices from a ranking, or exact values that those select.

    Rounding can make such an element another candidate, but never a value in between.
    """

    roots = {
        c.id: e.opcode for c in module.computations for e in c.instructions if e.id == c.root_id
    }

    def picks(each: Instruction) -> bool:
        """Whether it takes the least or the greatest of some integers, as in a home-made argmax."""
        is_integer = each.opcode == "reduce" and proto.type_name(each.shape)[0] in "SU"
        return is_integer and roots[each.called_computation_ids[0]] in ("minimum", "maximum")

    def is_amount(each: Instruction, _: Sequence[Instruction]) -> bool:
        if proto.is_inexact(each.shape):
            return each.opcode not in rounding.EXACT - {"bitcast-convert"} | {"convert"}
        return each.opcode in _SUMS and proto.type_name(each.shape) != "PRED" and not picks(each)

    def is_choice(each: Instruction, operands: Sequence[Instruction]) -> bool:
        is_ranked = each.opcode == "get-tuple-element" and _ranks(operands[0])
        index = is_ranked and not proto.is_inexact(each.shape)
        return index or each.opcode == "compare" or _is_packed_sort(each, operands)

    ranked = dataflow.dependent_results(
        module, lambda e, o: _ranks(e) or picks(e) or _is_packed_sort(e, o)
    )
    amounts = dataflow.dependent_results(module, is_amount, is_choice)
    return [a and not b for a, b in zip(ranked, amounts, strict=True)]


def _in_solvers(module: proto.Module) -> set[int]:
    """The computations inside loops that run until their values say so, and not for a count.

    A probe changes a comparison, but not the value compared. That could stop such a loop short of
    its goal, which rounding never does. So there only the nudges count.
    """
    by_id = {each.id: each for each in module.computations}

    def reached(number: int) -> set[int]:
        callees = (n for each in by_id[number].instructions for n in each.called_computation_ids)
        return {number}.union(*map(reached, set(callees)))

    found: set[int] = set()
    for body, condition in (
        e.called_computation_ids for e in proto.instructions(module) if e.opcode == "while"
    ):
        own = [each for number in reached(condition) for each in by_id[number].instructions]
        used = {n for each in own if each.opcode not in ("tuple", "call") for n in each.operand_ids}
        used |= {by_id[condition].root_id}
        read = (e for e in own if e.id in used and e.opcode in ("get-tuple-element", "parameter"))
        if any(proto.is_inexact(e.shape) or proto.type_name(e.shape) == "PRED" for e in read):
            found |= reached(body) | reached(condition)
    return found


class _Placer:
    def __init__(self, module: proto.Module) -> None:
        self.probes: list[Probe] = []
        self._by_id = {each.id: each for each in proto.instructions(module)}
        self._control_flow = rounding.control_flow_computations(module)
        self._in_solvers = _in_solvers(module)
        self._casts, everything = last_casts(proto.entry(module)), self._by_id.values()
        # A gradient's square or size goes, element by element, into a root or a maximum. So do a
        # normalization's statistics, but what comes of those is then broadcast.
        self._broadcast = self._terms_of([e for e in everything if e.opcode == "broadcast"])
        roots = [e for e in everything if e.opcode in _ROOTS and e.id not in self._broadcast]
        self._gradients = {n for e in self._terms_of(roots).values() for n in self._unsigned(e)}
        self._probed: dict[int, Instruction] = {}

    def visit(self, editor: Editor, each: Instruction) -> Instruction | None:
        if editor.original.id not in self._control_flow:  # a reducer takes no custom call
            return None
        operands, originals = editor.operands(each), self._operands(each)
        if _is_packed_sort(each, originals):
            return self._packed_sort(editor, each)
        if editor.original.id in self._in_solvers and not _ranks(each):
            return None
        for index, one in enumerate(originals):
            # Only for the update: the gradient of a batch norm's offset also flows further back.
            if one.id in self._gradients and _is_real(one) and each.id not in self._broadcast:
                if one.id not in self._probed:
                    self._probed[one.id] = self._probe(
                        editor, Probe(Kind.GRADIENT), operands[index]
                    )
                operands[index] = self._probed[one.id]
        if operands and _is_real(operands[0]):
            if _ranks(each):
                return self._ranking(editor, each)
            to_integer = each.opcode == "convert" and not proto.is_inexact(each.shape)
            if each.opcode in _ROUND or to_integer or each.id in self._casts:
                operands[0] = self._probe(editor, Probe(Kind.ROUNDED), operands[0])
            elif each.opcode == "select-and-scatter":
                operands[0] = self._probe(editor, Probe(Kind.KEYS), operands[0])
            elif each.opcode == "compare" and originals[0].id != originals[1].id:
                kind = Kind.EQUATED if each.comparison_direction in ("EQ", "NE") else Kind.ORDERED
                left = editor.replacement(self._unclamped(originals[0]).id)
                operands[0] = self._probe(editor, Probe(kind), operands[0], left, operands[1])
        return editor.copy(each, operands)

    def _probe(self, editor: Editor, probe: Probe, *operands: Instruction) -> Instruction:
        self.probes.append(probe)
        return rounding.custom_call(editor, PROBE_TARGET, str(len(self.probes) - 1), operands)

    def _ranking(self, editor: Editor, each: Instruction) -> Instruction:
        indices = Probe(Kind.INDICES, len(self.probes), *each.dimensions[:1])
        keys, *others = editor.operands(each)
        value = editor.copy(each, [self._probe(editor, Probe(Kind.KEYS), keys), *others])
        if each.opcode == "reduce" and (others[0].opcode != "iota" or len(each.dimensions) != 1):
            return value
        first, *rest = editor.elements(value)
        return editor.tuple([first, *(self._probe(editor, indices, one, first) for one in rest)])

    def _packed_sort(self, editor: Editor, each: Instruction) -> Instruction | None:
        """The probe of the keys comes first, and only watches them."""
        keys = each
        while keys.operand_ids and not _is_real(keys):
            keys = self._operands(keys)[0]
        if not _is_real(keys) or keys.shape.dimensions != each.shape.dimensions:
            return None
        indices = Probe(Kind.INDICES, len(self.probes), each.dimensions[0], packed=True)
        watched = self._probe(editor, Probe(Kind.KEYS), editor.replacement(keys.id))
        return self._probe(editor, indices, editor.copy(each), watched)

    def _operands(self, each: Instruction) -> list[Instruction]:
        return [self._by_id[number] for number in each.operand_ids]

    def _unclamped(self, value: Instruction) -> Instruction:
        """A ReLU's gradient tests the ReLU's result, which hides how near to zero the input was."""
        if value.opcode in ("clamp", "maximum", "minimum"):
            varying = [
                e for e in self._operands(value) if e.opcode not in ("broadcast", "constant")
            ]
            if len(varying) == 1 and varying[0].shape.dimensions == value.shape.dimensions:
                return self._unclamped(varying[0])
        return value

    def _terms_of(self, values: list[Instruction]) -> dict[int, Instruction]:
        """Returns these, and all from which they come by plain arithmetic, back to any square."""
        found = {each.id: each for each in values}
        pending = [operand for each in values for operand in self._operands(each)]
        while pending:
            if (each := pending.pop()).id not in found:
                found[each.id] = each
                if each.opcode in _ELEMENTWISE and not self._unsigned(each):
                    pending += self._operands(each)
        return found

    def _unsigned(self, each: Instruction) -> list[int]:
        """Returns the operand whose sign this drops, as `abs(g)`, `g * g` and `c * g * g` do."""
        if each.opcode != "multiply":
            return list(each.operand_ids[:1]) if each.opcode in ("abs", "power") else []
        inner = (i for e in self._operands(each) if e.opcode == "multiply" for i in e.operand_ids)
        factors = [*each.operand_ids, *inner]
        return [number for number in each.operand_ids if factors.count(number) > 1]


def _is_real(value: Instruction) -> bool:
    return proto.type_name(value.shape) in rounding.NARROW_TYPES | {"F32", "F64"}


def _ranks(each: Instruction) -> bool:
    return len(each.operand_ids) > {"sort": 1, "reduce": 2}.get(each.opcode, len(each.operand_ids))


def _is_packed_sort(each: Instruction, operands: Sequence[Instruction]) -> bool:
    """A top-k of bfloat16 sorts int32s that each hold a key and an index."""
    kinds = [(proto.type_name(one.shape), one.opcode) for one in operands]
    return bool(each.opcode == "sort" and kinds == [("S32", "xor")])
