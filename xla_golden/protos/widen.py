"""Rewrites a prepared module to compute in float64: the high-precision answer."""

import functools

from xla_golden.protos import proto, rounding
from xla_golden.protos.proto import Editor, Instruction

_WIDER = {"F16": "F64", "BF16": "F64", "F32": "F64", "C64": "C128"}
#: Ops whose meaning lies in their exact types.
_PINNED = frozenset({"bitcast-convert", "constant", "fft", "iota", "stochastic-convert"})
_CAN_LEAVE_RANGE = frozenset(
    {*rounding.ARITHMETIC, *rounding.FUNCTIONS, *rounding.MATMULS, "reduce", "convert"}
)


def widened(module: proto.Module) -> proto.Module:
    """Takes the same arguments, and gives float64 or complex128 for the narrower results.

    Values still overflow where a float32 would, since a compiler may not hide that. A float16
    does not: compilers are allowed to keep it in float32.
    """
    steps = rounding.control_flow_computations(module)
    types = {
        (computation.id, each.id): each.shape.element_type
        for computation in module.computations
        for each in computation.instructions
    }

    def visit(editor: Editor, instruction: Instruction) -> Instruction:
        here = editor.original.id
        before = instruction.shape.element_type
        operands = editor.operands(instruction)
        if (
            instruction.opcode in _PINNED
            or (instruction.opcode == "parameter" and here == module.entry_computation_id)
            or (instruction.opcode == "convert" and not proto.is_inexact(operands[0].shape))
        ):
            originals = [types[here, operand] for operand in instruction.operand_ids]
            narrowed = list(map(editor.convert, operands, originals))
            return editor.convert(editor.copy(instruction, narrowed), _wider(before))
        value = editor.copy(instruction, operands)
        _widen(value.shape)
        if _wider(before) != before and here in steps and instruction.opcode in _CAN_LEAVE_RANGE:
            return rounding.nudge(editor, value, rounding.Rule.RANGE)
        return value

    wide = proto.rewritten(module, visit)
    _widen(wide.host_program_shape.result)
    wide.ClearField("input_output_alias")
    for computation in wide.computations:
        computation.ClearField("program_shape")
    return wide


@functools.cache
def _wider(element_type: int) -> int:
    types = {
        proto.element_type(narrow): proto.element_type(wide) for narrow, wide in _WIDER.items()
    }
    return types.get(element_type, element_type)


def _widen(shape: proto.Shape) -> None:
    shape.element_type = _wider(shape.element_type)
    for element in shape.tuple_shapes:
        _widen(element)
