"""Rewrites what the interpreter lacks, or what would hide rounding from the budgets."""

import functools
from collections.abc import Sequence

from xla_golden.protos import collectives, optimized, proto
from xla_golden.protos.proto import Editor, Instruction

_PARTS = {"C64": "F32", "C128": "F64"}
#: Custom calls that say where or how a value is stored, and give it back as it is.
_ANNOTATIONS = (
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "annotate_device_placement",
)


def expanded(serialized: bytes, saturate: bool = False) -> bytes:
    """Undoes optimization, and makes formulas of some complex ops. Takes out annotations, and the
    collectives of a module for one device. Integer convolutions wrap around, or else `saturate`.
    """
    module = original = proto.load(serialized)
    shapes = {each.id: each.shape for each in proto.instructions(module)}
    alone = collectives.ONE_REPLICA in module.frontend_attributes.map
    needed = alone or any(
        _is_annotation(each)
        or _is_complex_expm1(each)
        or saturates(each)
        or _unsigned_indices(each, [shapes[number] for number in each.operand_ids])
        or (each.opcode == "convert" and _tests_complex(each, shapes[each.operand_ids[0]]))
        for each in proto.instructions(module)
    )
    module = optimized.undone(module)
    if needed:
        module = proto.rewritten(module, functools.partial(_visit, alone, saturate))
    return serialized if module is original else proto.dump(module)


def _is_annotation(each: Instruction) -> bool:
    marks = each.custom_call_target in _ANNOTATIONS and len(each.operand_ids) == 1
    return bool(marks or each.opcode == "domain")


def _tests_complex(convert: Instruction, operand: proto.Shape) -> bool:
    return proto.type_name(convert.shape) == "PRED" and proto.type_name(operand) in _PARTS


def _is_complex_expm1(each: Instruction) -> bool:
    return bool(each.opcode == "exponential-minus-one" and proto.type_name(each.shape) in _PARTS)


def _unsigned_indices(each: Instruction, operands: Sequence[proto.Shape]) -> list[int]:
    """Returns the operands that are 64-bit unsigned indices. The evaluator reads them as signed."""
    return [i for i in proto.index_operands(each) if proto.type_name(operands[i]) == "U64"]


def _below_the_sign_bit(editor: Editor, indices: Instruction) -> Instruction:
    """Any index beyond the result is out of range too."""
    most = editor.convert(editor.constant(2.0**60), indices.shape.element_type)
    return editor.add(
        "minimum", indices.shape, [indices, editor.add("broadcast", indices.shape, [most])]
    )


def saturates(each: Instruction) -> bool:
    """XLA's evaluator clamps an integer convolution to its type. Every other integer op wraps."""
    name = proto.type_name(each.shape)
    return each.opcode == "convolution" and name[0] in "SU" and name[1:] != "64"


def _visit(alone: bool, saturate: bool, editor: Editor, each: Instruction) -> Instruction | None:
    if alone and (value := collectives.evaluated(editor, each)):
        return value
    if _is_annotation(each):
        return editor.operands(each)[0]
    operands = editor.operands(each)
    if positions := _unsigned_indices(each, [one.shape for one in operands]):
        for position in positions:
            operands[position] = _below_the_sign_bit(editor, operands[position])
        return editor.copy(each, operands)
    if saturates(each) and not saturate:
        wide = proto.element_type("S64")
        sums = editor.copy(each, [editor.convert(one, wide) for one in editor.operands(each)])
        sums.shape.element_type = wide
        sums.shape.layout.ClearField("element_size_in_bits")
        return editor.convert(sums, each.shape.element_type)
    if each.opcode == "convert" and _tests_complex(each, (z := editor.operands(each)[0]).shape):
        opposite = editor.add("negate", z.shape, [z])  # only zero equals its opposite
        return editor.add("compare", each.shape, [z, opposite], comparison_direction="NE")
    return _complex_expm1(editor, each) if _is_complex_expm1(each) else None


def _complex_expm1(editor: Editor, each: Instruction) -> Instruction:
    """exp(a + bi) - 1 = expm1(a) cos(b) - 2 sin(b/2)^2 + i exp(a) sin(b), which cancels less."""
    part = proto.element_type(_PARTS[proto.type_name(each.shape)])

    def op(opcode: str, *operands: Instruction) -> Instruction:
        made = editor.add(opcode, each.shape, operands)
        made.shape.element_type = part
        return made

    (z,) = editor.operands(each)
    a, b = op("real", z), op("imag", z)
    half = op("broadcast", editor.convert(editor.constant(0.5), part))
    sine = op("sine", op("multiply", b, half))
    square = op("multiply", sine, sine)
    scaled = op("multiply", op("exponential-minus-one", a), op("cosine", b))
    real = op("subtract", scaled, op("add", square, square))
    imaginary = op("multiply", op("exponential", a), op("sine", b))
    return editor.add("complex", each.shape, [real, imaginary])
