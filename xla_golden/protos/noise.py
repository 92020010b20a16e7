"""Rewrites a prepared module so that every rounding in it can come out differently."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import dataflow, jumps, proto, rounding
from xla_golden.protos.dataflow import MOVES
from xla_golden.protos.proto import Editor, Instruction
from xla_golden.protos.rounding import Rule, nudge, size

#: Approximations of exp, tanh and the like are off by about twice what one rounding is.
_FUNCTION_GAIN = 2.0
#: Ops that do not round, but see a subnormal operand as zero in compiled code.
_READ_SUBNORMALS = frozenset(
    "abs ceil clamp compare convert floor maximum minimum negate remainder sign".split()
)
#: Complex functions that are computed from a rounded form of their operands, as a power is from
#: `y * log(x)`. Near a pole, or for a large exponent, that error outweighs the result's own.
_SENSITIVE = frozenset({"cosine", "log", "power", "sine", "tan", "tanh"})
_PRECISION_HIGHEST = 2
#: A device's part of a narrow matmul is rounded before the parts are added. In float32 roundings:
_PARTIAL_SUM_GAINS = {"BF16": 2.0**15, "F16": 2.0**12}
#: By a dot's `algorithm`, the error that it may give float32 operands, in float32 roundings. For
#: TF32 it is twice that of rounding, since hardware may truncate.
_ALGORITHM_GAINS = {
    **dict.fromkeys(("BF16_BF16_BF16", "BF16_BF16_F32"), 2.0**16),
    **dict.fromkeys(("F16_F16_F16", "F16_F16_F32"), 2.0**13),
    "BF16_BF16_F32_X3": 2.0**9,
    "BF16_BF16_F32_X6": 4.0,
    "TF32_TF32_F32": 2.0**14,
    "TF32_TF32_F32_X3": 16.0,
}


def with_noise(module: proto.Module, has_subnormals: bool, sharded: bool) -> proto.Module | None:
    """The module with a nudge wherever it rounds; None if it never does.

    `has_subnormals` says whether its data or constants may hold any. `sharded` says that the
    program is for several devices, each of which rounds its part of a sum.
    """
    noisy = proto.rewritten(module, _Noise(module, has_subnormals, sharded))
    return noisy if _nudges(noisy) else None


def with_coarse_matmuls(module: proto.Module, rule: Rule) -> proto.Module | None:
    """The module with `rule` applied to the operands of its float32 dots and convolutions."""

    def visit(editor: Editor, instruction: Instruction) -> Instruction | None:
        precisions = set(instruction.precision_config.operand_precision)
        is_chosen = precisions == {_PRECISION_HIGHEST} or instruction.precision_config.algorithm
        if instruction.opcode not in rounding.MATMULS or is_chosen:
            return None
        operands = [
            nudge(editor, each, rule) if proto.type_name(each.shape) in ("F32", "C64") else each
            for each in editor.operands(instruction)
        ]
        return editor.copy(instruction, operands)

    coarse = proto.rewritten(module, visit)
    return coarse if _nudges(coarse) else None


def _nudges(module: proto.Module) -> bool:
    return any(each.custom_call_target == "xla_golden.nudge" for each in proto.instructions(module))


class _Noise:
    def __init__(self, module: proto.Module, has_subnormals: bool, sharded: bool) -> None:
        self._has_subnormals, self._sharded = has_subnormals, sharded
        self._control_flow = rounding.control_flow_computations(module)
        self._float_opcodes = rounding.float_opcodes(module)
        # A last cast gets no nudge, since its operand is pushed instead.
        self._plain_casts = _plain_casts(proto.entry(module)) | jumps.last_casts(
            proto.entry(module)
        )
        self._entry = module.entry_computation_id
        self._by_id = {each.id: each for each in proto.instructions(module)}
        self._constants: set[int] = set()
        for each in self._by_id.values():
            if each.opcode != "parameter" and self._constants.issuperset(each.operand_ids):
                self._constants.add(each.id)
        #: For each `x + a`, `x + a - b` and so on, the sum of its constants.
        self._joined: dict[int, Instruction] = {}

    def __call__(self, editor: Editor, instruction: Instruction) -> Instruction:
        opcode = instruction.opcode
        operands = editor.operands(instruction)
        if editor.original.id not in self._control_flow:
            # Its caller answers for it: the evaluator takes no custom call in a reducer.
            return editor.copy(instruction)
        if self._has_subnormals and self._computes(instruction):
            operands = [
                nudge(editor, each, Rule.FLUSH) if proto.is_inexact(each.shape) else each
                for each in operands
            ]
        if instruction.called_computation_ids and opcode not in MOVES:
            return self._combiner(editor, instruction, operands)
        if not proto.is_inexact(instruction.shape) or not operands:
            return editor.copy(instruction, operands)
        if opcode in rounding.MATMULS:
            return _matmul(editor, instruction, operands, self._sharded)
        if opcode in _SENSITIVE and proto.type_name(instruction.shape).startswith("C"):
            operands = [nudge(editor, each, Rule.ALWAYS) for each in operands]
        value = editor.copy(instruction, operands)
        if opcode == "fft":
            terms = math.prod(instruction.shape.dimensions[-len(instruction.fft_length) :])
            gain = max(1.0, 0.7 * math.sqrt(math.log2(2 * max(terms, 1))))
            return nudge(editor, value, Rule.FFT, gain=gain, terms=terms)
        if opcode == "convert":
            plain = editor.original.id == self._entry and instruction.id in self._plain_casts
            if plain or not _narrows(operands[0].shape, instruction.shape):
                return value
            return nudge(editor, value, Rule.CONVERT, operands)
        if opcode == "divide" and self._source(instruction.operand_ids[1]).opcode == "sqrt":
            return nudge(editor, value, Rule.ALWAYS, gain=_FUNCTION_GAIN)  # XLA uses rsqrt for it
        if opcode == "add" and (terms := max(map(self._terms_summed_in, instruction.operand_ids))):
            value = nudge(editor, value, Rule.ADD, operands, _sum_gain(terms))
        else:
            value = _elementwise(editor, value, operands)
        if opcode in ("add", "subtract") and not proto.type_name(value.shape).startswith("C"):
            return self._with_joined_constants(editor, instruction, value, operands)
        return value

    def _with_joined_constants(
        self, editor: Editor, step: Instruction, value: Instruction, operands: list[Instruction]
    ) -> Instruction:
        """XLA computes `x + a + b` as `x + (a + b)`, which may round where neither step does."""
        is_constant = [number in self._constants for number in step.operand_ids]
        if sum(is_constant) != 1:
            return value
        other = is_constant.index(False)
        if step.operand_ids[other] not in self._joined:
            own = operands[1 - other]
            is_taken_away = step.opcode == "subtract" and other == 0
            self._joined[step.id] = editor.add("negate", own.shape, [own]) if is_taken_away else own
            return value
        terms = list(operands)
        terms[other] = self._joined[step.operand_ids[other]]
        joined = self._joined[step.id] = editor.copy(step, terms)
        rounded = nudge(editor, joined, rounding.ARITHMETIC[step.opcode], terms)
        error = editor.add("subtract", step.shape, [joined, rounded])
        moved = editor.add("subtract", step.shape, [value, error])  # which keeps a zero's sign
        is_finite = editor.add("is-finite", step.shape, [joined])
        is_finite.shape.element_type = proto.element_type("PRED")
        return editor.add("select", step.shape, [is_finite, moved, value])

    def _source(self, number: int) -> Instruction:
        each = self._by_id[number]
        while each.opcode in ("convert", "reshape", "transpose"):
            each = self._by_id[each.operand_ids[0]]
        return each

    def _terms_summed_in(self, number: int) -> int:
        """XLA may add a matrix-vector product's terms, one by one, to what is added to it."""
        each = self._source(number)
        is_vector = sum(size > 1 for size in each.shape.dimensions) < 2
        if each.opcode == "dot" and is_vector and proto.type_name(each.shape) in ("F32", "F64"):
            return rounding.matmul_terms(each, [self._by_id[i] for i in each.operand_ids])
        return 0

    def _computes(self, instruction: Instruction) -> bool:
        if instruction.opcode in rounding.COMBINERS:
            called = instruction.called_computation_ids
            assigns = self._float_opcodes[called[-1]] <= {"parameter"}
            return not (instruction.opcode == "scatter" and assigns)
        return instruction.opcode in _READ_SUBNORMALS or instruction.opcode not in rounding.EXACT

    def _combiner(
        self, editor: Editor, instruction: Instruction, operands: list[Instruction]
    ) -> Instruction:
        """Nudges an op that applies scalar computations, unless all that they do is exact."""
        inner = set().union(
            *map(self._float_opcodes.__getitem__, instruction.called_computation_ids)
        )
        if not (opcodes := inner - rounding.EXACT):
            return editor.copy(instruction, operands)
        opcodes = opcodes - {"convert"} or opcodes
        terms, positions = _combined(instruction, operands)
        if terms <= 1 and opcodes == {"add"} and instruction.opcode != "map":
            return editor.copy(instruction, operands)
        # XLA sums long runs as a tree, whose error grows more slowly than a running sum's.
        gain = max(
            _sum_gain(terms if terms <= 64 else 8 * math.sqrt(terms)), _drift(operands[0], terms)
        )
        if terms > 2 and proto.type_name(operands[0].shape) in rounding.NARROW_TYPES:
            gain *= 2  # their nudges are half as large, and XLA rounds each partial sum
        rule = Rule.SUM if opcodes == {"add"} else Rule.ALWAYS
        summed = [operands[i] for i in positions if proto.is_inexact(operands[i].shape)]
        if instruction.opcode == "scatter" and proto.is_inexact(operands[0].shape):
            summed.append(operands[0])
        nudged = [
            nudge(editor, each, rule, summed, gain, terms)
            if i in positions and proto.is_inexact(each.shape)
            else each
            for i, each in enumerate(operands)
        ]
        value = editor.copy(instruction, nudged)
        if not proto.is_inexact(value.shape):  # a tuple of results
            return value
        if instruction.opcode == "scatter":
            return nudge(editor, value, Rule.SCATTER, operands[:1], gain)
        return nudge(editor, value, rule, summed, gain, terms)


def _expanded_logistic(editor: Editor, x: Instruction) -> Instruction:
    """In float16 its exponential overflows where the result would be subnormal, and gives 0."""
    one = editor.convert(editor.constant(1.0), x.shape.element_type)
    ones = editor.add("broadcast", x.shape, [one])
    power = editor.add("exponential", x.shape, [editor.add("negate", x.shape, [x])])
    return editor.add("divide", x.shape, [ones, editor.add("add", x.shape, [ones, power])])


def _elementwise(editor: Editor, value: Instruction, operands: list[Instruction]) -> Instruction:
    opcode = value.opcode
    if proto.type_name(operands[0].shape).startswith("C"):
        # Complex ops are formulas of several real ones, and compilers differ in the formulas.
        if opcode in ("add", "subtract", "multiply"):
            return nudge(editor, value, Rule.ALWAYS)
        if opcode not in rounding.EXACT or opcode in ("abs", "sign"):
            return nudge(editor, value, Rule.ALWAYS, gain=_FUNCTION_GAIN)
    elif opcode in rounding.ARITHMETIC:
        return nudge(editor, value, rounding.ARITHMETIC[opcode], operands)
    elif opcode not in rounding.EXACT:
        # Narrow types are computed in float32, so only their last rounding counts. But XLA
        # expands a logistic into three ops, and each of those rounds.
        is_narrow = proto.type_name(value.shape) in rounding.NARROW_TYPES
        gain = 1.0 if is_narrow and opcode != "logistic" else _FUNCTION_GAIN
        if opcode == "logistic" and proto.type_name(value.shape) == "F16":
            value = _expanded_logistic(editor, operands[0])
        if opcode not in rounding.FUNCTIONS:
            return nudge(editor, value, Rule.ALWAYS, gain=gain)
        return nudge(editor, value, rounding.FUNCTIONS[opcode], operands[-1:], gain)
    return value


def _matmul(
    editor: Editor, instruction: Instruction, operands: list[Instruction], sharded: bool
) -> Instruction:
    """Nudging one operand stands for terms that cancel; nudging the result, for ones that add."""
    narrow = proto.type_name(instruction.shape) in rounding.NARROW_TYPES
    # Narrow types accumulate in float32.
    wide = proto.element_type("F32") if narrow else instruction.shape.element_type
    factors = [editor.convert(each, wide) for each in operands]
    terms = rounding.matmul_terms(instruction, factors)
    parts = 2 if proto.type_name(instruction.shape).startswith("C") else 1  # real products in each
    gain = max(_sum_gain(parts * terms), _drift(instruction, terms))
    smaller = min((0, 1), key=lambda i: size(factors[i]))
    nudged = list(factors)
    nudged[smaller] = nudge(editor, factors[smaller], Rule.SUM, factors, gain, terms)
    algorithm = proto.algorithm_of(instruction)
    sums_narrowly = algorithm.endswith("16")
    if coarser := _PARTIAL_SUM_GAINS.get(proto.type_name(instruction.shape)):
        if sharded or sums_narrowly:
            coarser *= 2 * gain if sums_narrowly else 1
            nudged[smaller] = nudge(editor, nudged[smaller], Rule.ALWAYS, gain=coarser)
    elif algorithm in _ALGORITHM_GAINS and proto.type_name(operands[0].shape) == "F32":
        nudged = [nudge(editor, e, Rule.ALWAYS, gain=_ALGORITHM_GAINS[algorithm]) for e in nudged]
    product = editor.copy(instruction, nudged)
    product.shape.element_type = wide
    value = nudge(editor, product, Rule.SUM, factors, gain, terms)
    if not narrow:
        return value
    rounded = editor.convert(value, instruction.shape.element_type)
    return nudge(editor, rounded, Rule.CONVERT, [value])


def _sum_gain(terms: float) -> float:
    return max(1.0, 0.35 * math.sqrt(terms))


def _drift(value: Instruction, terms: int) -> float:
    """The gain for a long float64 sum, whose terms may all round the same way.

    In narrower types, the float64 run shows how far the interpreter's own sum has drifted.
    """
    return terms / 12 if proto.type_name(value.shape) in ("F64", "C128") and terms > 256 else 0.0


def _combined(instruction: Instruction, operands: Sequence[Instruction]) -> tuple[int, range]:
    """About how many terms meet in one element of the result, and the operands that hold them."""
    window = instruction.window.dimensions
    match instruction.opcode:
        case "reduce":
            shape = operands[0].shape.dimensions
            return math.prod(shape[d] for d in instruction.dimensions), range(len(operands) // 2)
        case "reduce-window":
            return math.prod(d.size for d in window), range(len(operands) // 2)
        case "select-and-scatter":
            return math.prod(math.ceil(d.size / d.stride) for d in window), range(1, 2)
        case "scatter":
            # Indices crowd: allow for four times the average number of updates an element.
            crowd = math.ceil(4 * size(operands[-1]) / max(1, size(operands[0])))
            return 1 + crowd, range(len(operands) // 2 + 1, len(operands))
    return 1, range(len(operands))


def _narrows(source: proto.Shape, target: proto.Shape) -> bool:
    exact_in = {"F64": ("F64", "C128"), "C128": ("C128",)}
    wide = exact_in.get(proto.type_name(source), ("F32", "C64", "F64", "C128"))
    same = source.element_type == target.element_type
    return proto.is_inexact(source) and not same and proto.type_name(target) not in wide


def _plain_casts(entry: proto.Computation) -> set[int]:
    """The converts from unrounded data straight to a result, which have one right answer."""
    unrounded: set[int] = set()
    for each in entry.instructions:
        moves = each.opcode in MOVES and not each.called_computation_ids
        if moves and unrounded.issuperset(each.operand_ids):
            unrounded.add(each.id)
    computed_with = dataflow.computed_with(entry)
    return {
        each.id
        for each in entry.instructions
        if each.opcode == "convert"
        and each.operand_ids[0] in unrounded
        and each.id not in computed_with
    }


def may_hold_subnormals(module: proto.Module, arrays: Iterable[Array]) -> bool:
    """Whether subnormals can enter a program other than as the result of rounding."""
    if any(map(_has_subnormals, arrays)):
        return True
    for instruction in proto.instructions(module):
        if instruction.opcode == "bitcast-convert" and proto.is_inexact(instruction.shape):
            return True
        if instruction.opcode == "constant" and any(map(_has_subnormals, _floats(instruction))):
            return True
    return False


def _floats(constant: proto.Instruction) -> list[Array]:
    literal = constant.literal
    return [
        np.array([*literal.f32s, *literal.c64s], np.float32),
        np.array([*literal.f64s, *literal.c128s], np.float64),
        np.frombuffer(literal.bf16s, dtypes.resolve("bfloat16")),
    ]


def _has_subnormals(array: Array) -> bool:
    return dtypes.is_inexact(array.dtype) and bool(dtypes.subnormals(array).any())
