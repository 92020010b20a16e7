"""Where a module rounds, and the interpreter's custom call that simulates other rounding."""

import enum
import math
from collections.abc import Sequence

from xla_golden.protos import proto
from xla_golden.protos.dataflow import MOVES


class Rule(enum.IntEnum):
    """How a nudge treats a value. Mirrors `Rule` in reference/nudge.h."""

    ALWAYS = 0
    # Spared where the operands show that the result is exact.
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    SQRT = 5
    CONVERT = 6
    FUNCTION = 7
    #: A function that stays within -1 and 1.
    BOUNDED = 8
    #: Spared where the terms have so few bits that every order of summing is exact.
    SUM = 9
    #: Spared where no update landed.
    SCATTER = 10
    #: Relative to the whole transform, whose rounding reaches every element.
    FFT = 11
    #: No nudge; subnormals become zero in the runs that flush.
    FLUSH = 12
    #: No nudge; a float64 overflows and underflows as a float32 would.
    RANGE = 13
    #: Truncated to TF32, rounded to bfloat16, or moved by bfloat16's ulps.
    TF32 = 14
    BFLOAT16 = 15
    COARSE = 16


ARITHMETIC = {
    "add": Rule.ADD,
    "subtract": Rule.SUBTRACT,
    "multiply": Rule.MULTIPLY,
    "divide": Rule.DIVIDE,
    "sqrt": Rule.SQRT,
}
FUNCTIONS = dict.fromkeys(("cosine", "erf", "logistic", "sine", "tanh"), Rule.BOUNDED) | (
    dict.fromkeys(
        "acos acosh asin asinh atan2 atanh cbrt cosh exponential exponential-minus-one log "
        "log-plus-one power rsqrt sinh tan".split(),
        Rule.FUNCTION,
    )
)
#: Opcodes that give the same bits under every compiler, for real floats. Any other is nudged, so
#: an opcode that a later XLA brings gets a budget, and no false alarm.
EXACT = MOVES | frozenset(
    "abs bitcast bitcast-convert ceil clamp complex custom-call floor imag iota is-finite maximum "
    "minimum negate real reduce-precision remainder round-nearest-afz round-nearest-even "
    "sign".split()
)
MATMULS = frozenset({"dot", "convolution"})
#: Opcodes that apply a scalar computation many times.
COMBINERS = frozenset({"map", "reduce", "reduce-window", "scatter", "select-and-scatter"})
NARROW_TYPES = frozenset({"F16", "BF16", "F8E4M3FN", "F8E5M2"})


def nudge(
    editor: proto.Editor,
    value: proto.Instruction,
    rule: Rule,
    witnesses: Sequence[proto.Instruction] = (),
    gain: float = 1.0,
    terms: int = 1,
) -> proto.Instruction:
    """`value`, with each element moved by `gain` times a few ulps, as `rule` allows."""
    config = f"{rule.value} {round(100 * gain)} {max(terms, 1)}"
    return custom_call(editor, "xla_golden.nudge", config, [value, *witnesses])


def custom_call(
    editor: proto.Editor, target: str, config: str, operands: Sequence[proto.Instruction]
) -> proto.Instruction:
    """One of the interpreter's own calls, which give a changed copy of their first operand."""
    value, fields = operands[0], {"custom_call_target": target, "backend_config": config.encode()}
    made = editor.add("custom-call", value.shape, operands, custom_call_api_version=1, **fields)
    row_major = list(reversed(range(len(made.shape.dimensions))))
    made.shape.layout.minor_to_major[:] = row_major
    if list(value.shape.layout.minor_to_major) == row_major:
        return made
    # The evaluator's bitcast-convert takes its operand's bytes to be in the result's layout.
    return editor.add("copy", value.shape, [made])


def control_flow_computations(module: proto.Module) -> set[int]:
    """The entry and what it calls as whole steps; not reducers or comparators."""
    by_id = {computation.id: computation for computation in module.computations}
    found, pending = set(), [module.entry_computation_id]
    while pending:
        if (number := pending.pop()) not in found:
            found.add(number)
            for instruction in by_id[number].instructions:
                if instruction.opcode in MOVES:
                    pending.extend(instruction.called_computation_ids)
    return found


def float_opcodes(module: proto.Module) -> dict[int, set[str]]:
    """By computation: the opcodes with a float result, in it or in what it calls."""
    found: dict[int, set[str]] = {}
    for computation in module.computations:  # callees come first
        opcodes = found[computation.id] = set()
        for instruction in computation.instructions:
            if proto.is_inexact(instruction.shape):
                opcodes.add(instruction.opcode)
            opcodes.update(*(found[called] for called in instruction.called_computation_ids))
    return found


def size(value: proto.Instruction) -> int:
    return math.prod(value.shape.dimensions)


def matmul_terms(instruction: proto.Instruction, operands: Sequence[proto.Instruction]) -> int:
    """How many products are summed for one element of a dot or convolution."""
    if instruction.opcode == "dot":
        contracted = instruction.dot_dimension_numbers.lhs_contracting_dimensions
        return math.prod(operands[0].shape.dimensions[axis] for axis in contracted)
    features = instruction.convolution_dimension_numbers.kernel_output_feature_dimension
    return size(operands[1]) // max(1, int(operands[1].shape.dimensions[features]))
