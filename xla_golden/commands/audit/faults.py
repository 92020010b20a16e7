"""Small faults of the kinds that compilers and models really get, to plant in a module."""

import itertools
import operator
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from xla_golden.numerics.compare import Candidates
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import proto, rounding
from xla_golden.protos.proto import Editor, Instruction

#: A float constant grows by this share, the least that bfloat16 can hold; zero becomes 2**-10.
_NUDGE = 2.0**-7
_NUDGED_ZERO = 2.0**-10
#: By type: the exponent and mantissa bits of the next narrower one.
_NARROWER = {"F64": (8, 23), "F32": (8, 10), "BF16": (8, 3), "F16": (5, 3)}
_ORDERED = frozenset(
    "atan2 complex concatenate divide dot power remainder shift-left shift-right-arithmetic "
    "shift-right-logical subtract".split()
)
_WRONG_REDUCERS = {
    "add": "maximum",
    "multiply": "add",
    "maximum": "minimum",
    "minimum": "maximum",
    "and": "or",
    "or": "and",
}

#: Faults that are planted in an output, and not in the module.
LOCAL_KINDS = ROW, TILE, EXCHANGE, TAIL, INDEX = (
    "wrong row",
    "wrong tile",
    "exchanged neighbours",
    "wrong tail rows",
    "wrong index",
)

Plant = Callable[[Editor, Instruction], Instruction]


@dataclass(frozen=True)
class Fault:
    kind: str
    #: The opcode, and the TensorFlow op that it came from.
    place: str
    instruction: int
    plant: Plant

    def planted_in(self, module: proto.Module) -> proto.Module:
        return proto.rewritten(
            module,
            lambda editor, each: self.plant(editor, each) if each.id == self.instruction else None,
        )


def possible_faults(module: proto.Module, seed: int) -> list[Fault]:
    """Every fault that fits a renumbered module, shuffled, with the kinds taking turns."""
    by_id = {each.id: each for each in proto.instructions(module)}
    roots = {computation.id: computation.root_id for computation in module.computations}
    steps = rounding.control_flow_computations(module)
    by_kind: dict[str, list[Fault]] = {}
    for each in _live(module, by_id, roots, steps):
        origin = f" in {each.metadata.op_name}" if each.metadata.op_name else ""
        found = [(k, each.id, p) for k, p in _plants(each, [by_id[i] for i in each.operand_ids])]
        if each.opcode in rounding.COMBINERS:
            reducer = by_id[roots[each.called_computation_ids[-1]]]
            if reducer.opcode in _WRONG_REDUCERS:
                found.append(("wrong reducer", reducer.id, _change_reducer))
        for kind, target, plant in found:
            by_kind.setdefault(kind, []).append(Fault(kind, each.opcode + origin, target, plant))
    generator = random.Random(seed)
    groups = [by_kind[kind] for kind in sorted(by_kind)]
    # By random keys, since shuffle() may differ between Pythons.
    groups = [sorted(group, key=lambda _: generator.random()) for group in groups]
    groups.sort(key=lambda _: generator.random())
    return [fault for turn in itertools.zip_longest(*groups) for fault in turn if fault]


def local_fault(kind: str, values: Array, start: Array, draw: random.Random) -> tuple[str, Array]:
    """Returns the place of a fault in an output, and the output with it.

    `start` is what a variable was before its update. Of any other output, it is zero.
    """
    spoiled = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1).copy()
    row, column = (int(draw.random() * size) for size in spoiled.shape)
    if kind == EXCHANGE:
        first = min(row * spoiled.shape[1] + column, values.size - 2)
        spoiled.flat[first : first + 2] = values.flat[first : first + 2][::-1]
        place = f"elements {first} and {first + 1}"
    elif kind == TAIL:  # as if a loop's remainder went the wrong way
        row = len(spoiled) - max(1, len(spoiled) // 11)
        spoiled[row:] = (start - (values - start)).reshape(spoiled.shape)[row:]
        place = f"the rows from {row}"
    else:
        tile = tuple(slice(each - each % 8, each - each % 8 + 8) for each in (row, column))
        spoiled[row if kind == ROW else tile] *= np.asarray(1 + _NUDGE, values.dtype)
        place = f"row {row}" if kind == ROW else f"the tile at row {row}, column {column}"
    return place, spoiled.reshape(values.shape)


def wrong_index(
    values: Array, tied: Candidates | None, limit: Array, draw: random.Random
) -> tuple[str, Array]:
    """Gives an element, if possible one with slack, the nearest index that it is not tied with."""
    positions = tied.positions if tied else np.flatnonzero(limit == limit.max())
    position, spoiled = positions[int(draw.random() * positions.size)], values.copy()
    right = tied.values[tied.positions == position] if tied else values.flat[position]
    wrong = np.setdiff1d([right + 1, right - 1], right)
    spoiled.flat[position] = wrong[int(draw.random() * wrong.size)]
    return f"element {position}", spoiled


def _live(
    module: proto.Module, by_id: dict[int, Instruction], roots: dict[int, int], steps: set[int]
) -> list[Instruction]:
    live, pending = set(), [roots[module.entry_computation_id]]
    while pending:
        if (number := pending.pop()) not in live:
            live.add(number)
            pending += by_id[number].operand_ids
            pending += [roots[c] for c in by_id[number].called_computation_ids if c in steps]
    return [by_id[number] for number in sorted(live)]


def _plants(each: Instruction, operands: list[Instruction]) -> Iterator[tuple[str, Plant]]:
    opcode, element = each.opcode, proto.type_name(each.shape)
    ordered = opcode in _ORDERED or (
        opcode == "compare" and each.comparison_direction not in ("EQ", "NE")
    )
    if (ordered or opcode == "select") and len(operands) > 1:
        a, b = operands[-2:]
        if a.id != b.id and a.shape.dimensions == b.shape.dimensions:
            yield "swapped operands", _swap
    if opcode == "constant" and element not in ("PRED", "TUPLE") and rounding.size(each):
        yield "nudged constant", _nudge_constant
    if opcode in ("add", "subtract") and element != "PRED":
        yield "dropped term", lambda editor, each: editor.operands(each)[0]
    if element in _NARROWER and (
        opcode in rounding.ARITHMETIC or opcode in rounding.FUNCTIONS or opcode in rounding.MATMULS
    ):
        yield "lowered precision", _lower_precision
    if operands and (shift := _shift(each, operands[0])):
        yield "shifted padding or slice", shift


def _swap(editor: Editor, each: Instruction) -> Instruction:
    *others, a, b = editor.operands(each)
    return editor.copy(each, [*others, b, a])


def _change_reducer(editor: Editor, each: Instruction) -> Instruction:
    changed = editor.copy(each)
    complex_sum = proto.type_name(each.shape).startswith("C") and each.opcode == "add"
    changed.opcode = "multiply" if complex_sum else _WRONG_REDUCERS[each.opcode]
    return changed


def _lower_precision(editor: Editor, each: Instruction) -> Instruction:
    exponent, mantissa = _NARROWER[proto.type_name(each.shape)]
    return editor.add(
        "reduce-precision",
        each.shape,
        [editor.copy(each)],
        exponent_bits=exponent,
        mantissa_bits=mantissa,
    )


def _nudge_constant(editor: Editor, each: Instruction) -> Instruction:
    def filled(number: float) -> Instruction:
        converted = editor.convert(editor.constant(number), each.shape.element_type)
        return editor.add("broadcast", each.shape, [converted])

    value = editor.copy(each)
    if not proto.is_inexact(each.shape):
        return editor.add("add", each.shape, [value, filled(1)])
    is_zero = editor.add("compare", each.shape, [value, filled(0)], comparison_direction="EQ")
    is_zero.shape.element_type = proto.element_type("PRED")
    grown = editor.add("multiply", each.shape, [value, filled(1 + _NUDGE)])
    return editor.add("select", each.shape, [is_zero, filled(_NUDGED_ZERO), grown])


def _shift(each: Instruction, source: Instruction) -> Plant | None:
    """Moves what an op reads by one element along one axis, and keeps its shape."""
    sizes = source.shape.dimensions
    moves: list[tuple[Callable[[Instruction], object], dict[str, int]]] = []
    for axis, part in enumerate(each.slice_dimensions):
        step = 1 if part.limit < sizes[axis] else -1
        if part.start + step >= 0:
            moves.append((_axis("slice_dimensions", axis), {"start": step, "limit": step}))
    for axis, part in enumerate(each.padding_config.dimensions):
        if part.edge_padding_low or part.edge_padding_high:
            change = {"edge_padding_low": 1, "edge_padding_high": -1}
            moves.append((_axis("padding_config.dimensions", axis), change))
    for axis, part in enumerate(each.window.dimensions):
        if part.size > 1:
            moves.append((_axis("window.dimensions", axis), {"padding_low": 1, "padding_high": -1}))
    if not moves:
        return None
    find, changes = moves[-1]

    def plant(editor: Editor, each: Instruction) -> Instruction:
        moved = editor.copy(each)
        for field, step in changes.items():
            setattr(find(moved), field, getattr(find(moved), field) + step)
        return moved

    return plant


def _axis(path: str, axis: int) -> Callable[[Instruction], object]:
    return lambda instruction: operator.attrgetter(path)(instruction)[axis]
