"""HLO's opcodes and element types, and the instructions of a module that have them."""

import re

from xla_golden.hlo.module import Instruction, Module

OPCODES = frozenset(
    """
    abs acos acosh add add-dependency after-all all-gather all-gather-done all-gather-start
    all-reduce all-reduce-done all-reduce-start all-to-all and asin asinh async-done async-start
    async-update atan2 atanh batch-norm-grad batch-norm-inference batch-norm-training bitcast
    bitcast-convert broadcast call cbrt ceil cholesky clamp collective-broadcast
    collective-permute collective-permute-done collective-permute-start collective-reduce compare
    complex concatenate conditional constant convert convolution copy copy-done copy-start cosh
    cosine count-leading-zeros custom-call divide domain dot dynamic-reshape dynamic-slice
    dynamic-update-slice erf exponential exponential-minus-one fft floor fusion gather
    get-dimension-size get-tuple-element imag infeed iota is-finite log log-plus-one logistic map
    maximum minimum mulhi multiply negate not opt-barrier or outfeed pad parameter partition-id
    popcnt power ragged-all-to-all ragged-dot real recv recv-done reduce reduce-precision
    reduce-scatter reduce-window remainder replica-id reshape reverse rng rng-bit-generator
    rng-get-and-update-state round-nearest-afz round-nearest-even rsqrt scaled-dot scan scatter
    select select-and-scatter send send-done set-dimension-size shift-left shift-right-arithmetic
    shift-right-logical sign sine sinh slice sort sqrt stochastic-convert subtract tan tanh topk
    transpose triangular-solve tuple while xor
    """.split()
)
ANY_OPCODE = "*"

_SMALL_FLOATS = (
    "4_e2m1fn 8_e3m4 8_e4m3 8_e4m3b11fnuz 8_e4m3fn 8_e4m3fnuz 8_e5m2 8_e5m2fnuz 8_e8m0fnu"
)
ELEMENT_TYPES = {
    "bool": "pred",
    "bfloat16": "bf16",
    "complex64": "c64",
    "complex128": "c128",
    **{f"int{bits}": f"s{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{f"float{n}": f"f{n.replace('_', '')}" for n in f"16 32 64 {_SMALL_FLOATS}".split()},
}
"""HLO's name for each of NumPy's."""

_ELEMENT_TYPE = re.compile(r"(\w+)\[")


def matching(module: Module, opcode: str, element_type: str | None = None) -> list[Instruction]:
    """The instructions with this opcode whose result, or a part of it, has this type, as `f32`.

    An asynchronous op counts as the plain one, at its start. Only the entry's parameters count,
    since the others stand for values that are counted already.
    """
    return [
        each
        for name, computation in module.computations.items()
        for each in computation.instructions.values()
        if opcode in (ANY_OPCODE, each.opcode, each.opcode.removesuffix("-start"))
        and (each.opcode != "parameter" or name == module.entry)
        and (element_type is None or element_type in _ELEMENT_TYPE.findall(each.shape))
    ]
