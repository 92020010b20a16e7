"""Rewrites what the interpreter lacks, or what would hide rounding from the budgets."""

from xla_golden.protos import proto
from xla_golden.protos.proto import Editor, Instruction

_PARTS = {"C64": "F32", "C128": "F64"}


def expanded(serialized: bytes) -> bytes:
    """Makes a call of each fusion, and a formula of each complex `expm1`."""
    if b"fusion" not in serialized and b"exponential-minus-one" not in serialized:
        return serialized
    module = proto.load(serialized)
    needed = (
        each.opcode == "fusion" or _is_complex_expm1(each) for each in proto.instructions(module)
    )
    return proto.dump(proto.rewritten(module, _visit)) if any(needed) else serialized


def _is_complex_expm1(each: Instruction) -> bool:
    return bool(each.opcode == "exponential-minus-one" and proto.type_name(each.shape) in _PARTS)


def _visit(editor: Editor, each: Instruction) -> Instruction | None:
    if each.opcode == "fusion":
        called = {"called_computation_ids": each.called_computation_ids, "metadata": each.metadata}
        return editor.add("call", each.shape, editor.operands(each), **called)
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
