"""Whether subnormals can enter a program other than as the result of rounding."""

from collections.abc import Iterable

import numpy as np

from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import proto


def may_hold_subnormals(module: proto.Module, arrays: Iterable[Array]) -> bool:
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
    if not dtypes.is_inexact(array.dtype) or not array.size:
        return False
    if array.dtype.kind == "c":
        return _has_subnormals(array.real) or _has_subnormals(array.imag)
    # Narrower types are normal numbers in the float32 that compiled code uses for them.
    tiny = dtypes.smallest_normal(np.dtype("float64" if array.dtype.itemsize == 8 else "float32"))
    with np.errstate(all="ignore"):
        size = np.abs(array if array.dtype.itemsize >= 4 else array.astype(np.float32))
        return bool(((size > 0) & (size < tiny)).any())
