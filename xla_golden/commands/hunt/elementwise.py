"""Rebuilds the ops that work on each element alone."""

from xla_golden.commands.hunt.builder import dims_of, kind_of, part_of, type_of
from xla_golden.commands.hunt.draft import Draft
from xla_golden.protos import proto
from xla_golden.protos.proto import Instruction

#: Each as often as it is worth a try.
TYPES = "F32 F32 F32 F64 F16 BF16 BF16 S32 S32 S32 S64 S16 S8 U8 U16 U32 U64 PRED C64 C128".split()
#: By the number of operands, and by the kinds of type that they take.
_OPCODES = {
    (1, "fc"): "cosine exponential exponential-minus-one log log-plus-one logistic rsqrt sine sqrt "
    "tan tanh real imag",
    (1, "f"): "cbrt ceil erf floor is-finite reduce-precision round-nearest-afz round-nearest-even",
    (1, "fcs"): "abs sign",
    (1, "fcsu"): "negate",
    (1, "su"): "count-leading-zeros popcnt",
    (1, "sup"): "not",
    (2, "fcsu"): "add divide multiply power subtract",
    (2, "fsu"): "remainder",
    (2, "fsup"): "compare maximum minimum",
    (2, "f"): "atan2 complex",
    (2, "su"): "shift-left shift-right-arithmetic shift-right-logical",
    (2, "sup"): "and or xor",
    (3, "fsu"): "clamp",
}
SIGNATURES = {name: key for key, names in _OPCODES.items() for name in names.split()}


def of_kind(op: Draft, value: Instruction, kinds: str) -> Instruction:
    """Converts the value, unless its type is of one of these kinds."""
    if kind_of(type_of(value)) in kinds:
        return value
    return op.new.convert(value, "F32" if "f" in kinds else "S32")


def _leading(op: Draft, first: int = 0) -> Instruction:
    """Returns the operand that the others must match: one that is computed, if there is any."""
    given = op.operands[first:] or op.operands
    return op.rebuilt(max(given, key=lambda e: (e.opcode != "broadcast", bool(e.operand_ids))))


def arithmetic(op: Draft) -> Instruction:
    opcode, (count, kinds) = op.old.opcode, SIGNATURES[op.old.opcode]
    leading = _leading(op, int(opcode == "clamp"))
    given, dims = type_of(of_kind(op, leading, kinds)), dims_of(leading)
    result, fields = given, dict[str, object]()
    match opcode:
        case "compare":
            direction = op.varied(op.old.comparison_direction, "EQ NE LT LE GT GE".split())
            result, fields = "PRED", {"comparison_direction": direction or "LT"}
        case "is-finite":
            result = "PRED"
        case "abs" | "real" | "imag":
            result = part_of(given)
        case "complex":
            given, result = ("F64", "C128") if given == "F64" else ("F32", "C64")
        case "reduce-precision":
            fields = {
                "exponent_bits": op.varied(op.old.exponent_bits or 8, (4, 5, 8, 11)),
                "mantissa_bits": op.varied(op.old.mantissa_bits or 7, (1, 3, 7, 10, 23)),
            }
    operands = (op.fitted(index, given, dims) for index in range(count))
    return op.new.add(opcode, result, dims, *operands, **fields)


def select(op: Draft) -> Instruction:
    given, dims = type_of(leading := _leading(op, 1)), dims_of(leading)
    choices = op.fitted(1, given, dims), op.fitted(2, given, dims)
    return op.new.add("select", given, dims, op.fitted(0, "PRED", dims), *choices)


def convert(op: Draft) -> Instruction:
    return op.new.convert(op.operand(), op.varied(type_of(op.old), TYPES))


def bitcast_convert(op: Draft) -> Instruction:
    """Only between types of one width."""
    x = of_kind(op, op.operand(), "fsu")
    width = proto.numpy_dtype(x.shape.element_type).itemsize * 8
    alike = [name for name in TYPES if name.lstrip("BFSU") == str(width)] or [type_of(x)]
    wanted = type_of(op.old) if type_of(op.old) in alike else alike[0]
    return op.new.add("bitcast-convert", op.varied(wanted, alike), dims_of(x), x)


RULES = {
    **dict.fromkeys(SIGNATURES, arithmetic),
    "select": select,
    "convert": convert,
    "bitcast-convert": bitcast_convert,
}
