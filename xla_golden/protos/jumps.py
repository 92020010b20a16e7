"""Steps: ops whose result jumps when a float operand moves a little, such as floor or argmax.

In a 16-bit program so many elements sit near a step that random nudges miss a few. So the
operands' own budgets are measured, and each is then pushed that far, both ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xla_golden.numerics.dtypes import Array
from xla_golden.protos import dataflow, proto, rounding, surgery
from xla_golden.protos.proto import Editor, Instruction

_ON_ONE_VALUE = frozenset({"ceil", "floor", "round-nearest-afz", "round-nearest-even", "sign"})


@dataclass(frozen=True)
class Step:
    """One operand of an instruction in the entry computation."""

    instruction: int
    operand: int
    #: The axis along which elements are ranked, for a sort or an argmax.
    axis: int | None = None


def steps_in(module: proto.Module) -> list[Step]:
    """None unless the module has a narrow float type."""
    if not any(
        proto.type_name(e.shape) in rounding.NARROW_TYPES for e in proto.instructions(module)
    ):
        return []
    by_id = {each.id: each for each in proto.entry(module).instructions}
    found, casts = [], last_casts(proto.entry(module))
    for each in by_id.values():
        to_integer = each.opcode == "convert" and not proto.is_inexact(each.shape)
        if _ranks(each):
            candidates = [Step(each.id, 0, each.dimensions[0])] if each.dimensions else []
        elif (
            each.opcode in _ON_ONE_VALUE
            or each.opcode == "compare"
            or to_integer
            or each.id in casts
        ):
            candidates = [Step(each.id, i) for i in range(len(each.operand_ids))]
        else:
            continue
        for step in candidates:
            element = proto.type_name(by_id[each.operand_ids[step.operand]].shape)
            if element == "F32" or element in rounding.NARROW_TYPES:
                found.append(step)
    return found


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


def ranked_results(module: proto.Module) -> list[bool]:
    """The results that come from ranking floats. Where such an index flips, it can be any."""
    return dataflow.dependent_results(
        module, lambda each, operands: _ranks(each) and proto.is_inexact(operands[0].shape)
    )


def with_operands_exposed(module: proto.Module, steps: Sequence[Step]) -> proto.Module:
    """The module with each step's operand as a further result."""
    entry = proto.entry(module)
    by_id = {each.id: each for each in entry.instructions}
    wanted = [by_id[step.instruction].operand_ids[step.operand] for step in steps]
    return surgery.with_results(module, [entry.root_id, *wanted])


def with_operands_pushed(module: proto.Module, steps: Sequence[Step]) -> proto.Module:
    """The module with a further float32 parameter for each step, which is added to its operand."""
    first = len(module.host_program_shape.parameters)
    by_instruction: dict[int, list[tuple[int, Step]]] = {}
    for number, step in enumerate(steps, first):
        by_instruction.setdefault(step.instruction, []).append((number, step))

    def visit(editor: Editor, each: Instruction) -> Instruction:
        operands = editor.operands(each)
        for number, step in by_instruction.get(each.id, ()):
            operand = operands[step.operand]
            value = editor.convert(operand, proto.element_type("F32"))
            push = editor.add("parameter", value.shape, [], parameter_number=number)
            push.shape.layout.minor_to_major[:] = reversed(range(len(push.shape.dimensions)))
            moved = editor.add("add", value.shape, [value, push])
            operands[step.operand] = editor.convert(moved, operand.shape.element_type)
        return editor.copy(each, operands)

    return proto.resigned(proto.rewritten(module, visit))


def direction(step: Step, values: Array) -> Array:
    """1 or -1 for each element, such that a push or its opposite brings any two rivals closer."""
    if step.axis is None:
        return np.full(values.shape, -1.0 if step.operand else 1.0)
    order = np.argsort(values.astype(np.float32), step.axis, kind="stable")
    return np.asarray(1.0 - 2.0 * (np.argsort(order, step.axis) % 2))


def _ranks(each: Instruction) -> bool:
    return bool(each.opcode == "sort" or (each.opcode == "reduce" and len(each.operand_ids) > 2))
