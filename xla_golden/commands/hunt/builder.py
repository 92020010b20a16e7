"""Builds a new HLO module, one instruction at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xla_golden.errors import CaseError
from xla_golden.protos import array_literals, proto
from xla_golden.protos.proto import Instruction

Dims = Sequence[int]
#: No array of a variant has more elements.
MOST_ELEMENTS = 1 << 21


def dims_of(value: Instruction) -> list[int]:
    return list(value.shape.dimensions)


def type_of(value: Instruction) -> str:
    """Such as "F32"."""
    return proto.type_name(value.shape)


def kind_of(type_name: str) -> str:
    """Returns "f" for floats, "c" for complex, "s" and "u" for integers, or "p" for booleans."""
    return type_name.removeprefix("B")[0].lower()


def array_shape(type_name: str, dims: Dims) -> proto.Shape:
    if not 0 < math.prod(dims) <= MOST_ELEMENTS or min(dims, default=1) < 1:
        raise CaseError("an array would be empty, or too large")
    shape = proto.tuple_shape([])
    shape.element_type = proto.element_type(type_name)
    shape.dimensions[:], shape.is_dynamic_dimension[:] = dims, [False] * len(dims)
    shape.layout.minor_to_major.extend(reversed(range(len(dims))))
    shape.layout.SetInParent()
    return shape


class Builder:
    """Builds one computation. Those that it calls go into the same module."""

    def __init__(self, module: proto.Module = None, ids: Iterator[int] | None = None) -> None:
        self._module, self._ids = module or proto.load(b""), ids or itertools.count(1)
        computation = proto.load(b"").computations.add(id=next(self._ids))
        self.editor, self._parameters = proto.Editor(computation, self._ids), itertools.count()

    def add(
        self, opcode: str, type_name: str, dims: Dims, *operands: Instruction, **fields: Any
    ) -> Instruction:
        return self.editor.add(opcode, array_shape(type_name, dims), operands, **fields)

    def like(self, opcode: str, *operands: Instruction, **fields: Any) -> Instruction:
        """Adds an op whose result has the shape of its first operand."""
        return self.editor.add(opcode, operands[0].shape, operands, **fields)

    def parameter(self, shape: proto.Shape) -> Instruction:
        return self.editor.add("parameter", shape, [], parameter_number=next(self._parameters))

    def constant(self, type_name: str, values: ArrayLike) -> Instruction:
        array = np.asarray(values)
        made = self.add("constant", type_name, array.shape)
        dtype = proto.numpy_dtype(made.shape.element_type)
        with np.errstate(all="ignore"):
            converted = (array if dtype.kind == "c" else array.real).astype(dtype)
        array_literals.write(made.literal, made.shape, converted)
        return made

    def filled(self, type_name: str, dims: Dims, value: float) -> Instruction:
        return self.add("broadcast", type_name, dims, self.constant(type_name, value))

    def convert(self, value: Instruction, type_name: str) -> Instruction:
        if kind_of(type_of(value)) == "c" != kind_of(type_name):
            value = self.add("real", part_of(type_of(value)), dims_of(value), value)
        return self.editor.convert(value, proto.element_type(type_name))

    def reshape(self, value: Instruction, dims: Dims) -> Instruction:
        same = dims_of(value) == list(dims)
        return value if same else self.add("reshape", type_of(value), dims, value)

    def fitted(self, value: Instruction, type_name: str, dims: Dims) -> Instruction:
        """Gives any array this type and shape, by cutting and padding it where need be."""
        value, own = self.convert(value, type_name), dims_of(value)
        if math.prod(own) == math.prod(dims):
            return self.reshape(value, dims)
        if math.prod(own) == 1:
            return self.add("broadcast", type_name, dims, self.reshape(value, []))
        if len(own) != len(dims):
            flat = self.reshape(value, [math.prod(own)])
            return self.reshape(self.fitted(flat, type_name, [math.prod(dims)]), dims)
        if (common := list(map(min, own, dims))) != own:
            parts = [{"limit": size, "stride": 1} for size in common]
            value = self.add("slice", type_name, common, value, slice_dimensions=parts)
        if common != list(dims):
            pads = [{"edge_padding_high": a - b} for a, b in zip(dims, common, strict=True)]
            one = self.constant(type_name, 1)
            value = self.add(
                "pad", type_name, dims, value, one, padding_config={"dimensions": pads}
            )
        return value

    def computation(self, shapes: Sequence[proto.Shape], body: Callable[..., Instruction]) -> int:
        """Returns the id of a new computation. `body` gets a builder and the parameters."""
        inner = Builder(self._module, self._ids)
        return inner._finished(body(inner, *map(inner.parameter, shapes)))

    def copy_of(self, module: proto.Module, computation_id: int) -> int:
        """Takes over a computation of another module, with all that it calls."""
        original = next(each for each in module.computations if each.id == computation_id)
        inner, made = Builder(self._module, self._ids), dict[int, Instruction]()
        for each in original.instructions:
            made[each.id] = inner.editor.copy(each, [made[i] for i in each.operand_ids])
            called = [self.copy_of(module, i) for i in each.called_computation_ids]
            made[each.id].called_computation_ids[:] = called
        return inner._finished(made[original.root_id])

    def module(self, results: Sequence[Instruction], bare: bool = False) -> proto.Module:
        """With `bare`, its one result is in no tuple."""
        root = results[0] if bare else self.editor.tuple(results)
        self._module.entry_computation_id = self._finished(root)
        proto.renumber(self._module)
        return proto.resigned(self._module)

    def _finished(self, root: Instruction) -> int:
        self._module.computations.append(computation := self.editor.finished(root))
        return int(computation.id)


def part_of(type_name: str) -> str:
    """The type of a complex number's parts. Any other type stays."""
    return {"C64": "F32", "C128": "F64"}.get(type_name, type_name)
