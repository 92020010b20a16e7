"""Steps: ops whose result jumps when a float operand moves a little, such as floor or argmax.

In a 16-bit program so many elements sit near a step that random nudges miss a few. So the
operands' own budgets are measured, and each is then pushed that far, both ways.
"""

from collections.abc import Mapping, Sequence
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
    found = []
    for each in by_id.values():
        to_integer = each.opcode == "convert" and not proto.is_inexact(each.shape)
        if _ranks(each):
            candidates = [Step(each.id, 0, each.dimensions[0])] if each.dimensions else []
        elif each.opcode in _ON_ONE_VALUE or each.opcode == "compare" or to_integer:
            candidates = [Step(each.id, i) for i in range(len(each.operand_ids))]
        else:
            continue
        for step in candidates:
            element = proto.type_name(by_id[each.operand_ids[step.operand]].shape)
            if element == "F32" or element in rounding.NARROW_TYPES:
                found.append(step)
    return found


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


def with_operands_pushed(module: proto.Module, pushes: Mapping[Step, Array]) -> proto.Module:
    """The module with an array added to each step's operand, as that step alone sees it."""
    by_instruction: dict[int, list[Step]] = {}
    for step in pushes:
        by_instruction.setdefault(step.instruction, []).append(step)

    def visit(editor: Editor, each: Instruction) -> Instruction:
        operands = editor.operands(each)
        for step in by_instruction.get(each.id, ()):
            value = editor.convert(operands[step.operand], proto.element_type("F32"))
            push = editor.constant(pushes[step])
            moved = editor.add("add", value.shape, [value, push])
            operands[step.operand] = editor.convert(
                moved, operands[step.operand].shape.element_type
            )
        return editor.copy(each, operands)

    return proto.rewritten(module, visit)


def direction(step: Step, values: Array) -> Array:
    """1 or -1 for each element, such that a push or its opposite brings any two rivals closer."""
    if step.axis is None:
        return np.full(values.shape, -1.0 if step.operand else 1.0)
    order = np.argsort(values.astype(np.float32), step.axis, kind="stable")
    return np.asarray(1.0 - 2.0 * (np.argsort(order, step.axis) % 2))


def _ranks(each: Instruction) -> bool:
    return bool(each.opcode == "sort" or (each.opcode == "reduce" and len(each.operand_ids) > 2))
