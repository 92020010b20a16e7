"""Reading, editing and writing HloModuleProto, whose Python classes are private to TensorFlow."""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from xla_golden.numerics import dtypes

Module: TypeAlias = Any
Computation: TypeAlias = Any
Instruction: TypeAlias = Any
Shape: TypeAlias = Any

_DTYPE_NAMES = {"PRED": "bool", "BF16": "bfloat16", "C64": "complex64", "C128": "complex128"}
_NO_OPS = {"parameter", "constant", "tuple", "get-tuple-element", "call", "reshape"}
_MANUAL_BODY = "xla.sdy.manual_computation_body"


@functools.cache
def _hlo_protos() -> Any:
    """Imports TensorFlow on first use, so that a command's own process can name jobs without it."""
    return importlib.import_module("tensorflow.compiler.xla.service.hlo_pb2")


@functools.cache
def _data_protos() -> Any:
    return importlib.import_module("tensorflow.compiler.xla.xla_data_pb2")


def element_type(name: str) -> int:
    """The number of a type such as "F32"."""
    return int(_data_protos().PrimitiveType.Value(name))


def index_operands(each: Instruction) -> range:
    """Returns the positions of the operands that are indices."""
    count = len(each.operand_ids)
    return {
        "gather": range(1, 2),
        "scatter": range(count // 2, count // 2 + 1),
        "dynamic-slice": range(1, count),
        "dynamic-update-slice": range(2, count),
    }.get(each.opcode, range(0))


def type_name(shape: Shape) -> str:
    return str(_data_protos().PrimitiveType.Name(shape.element_type))


def algorithm_of(dot: Instruction) -> str:
    """Such as "BF16_BF16_F32": the types of the operands, and that of the sum."""
    name = _data_protos().PrecisionConfig.Algorithm.Name(dot.precision_config.algorithm)
    return str(name).removeprefix("ALG_DOT_")


def is_inexact(shape: Shape) -> bool:
    return type_name(shape).startswith(("F", "BF", "C"))


def numpy_dtype(number: int) -> dtypes.DType:
    name = _data_protos().PrimitiveType.Name(number)
    stem = {"S": "int", "U": "uint", "F": "float"}.get(name[0], "")
    return dtypes.resolve(_DTYPE_NAMES.get(name) or stem + name[1:].lower().replace("e", "_e", 1))


def tuple_shape(shapes: Sequence[Shape]) -> Shape:
    return _data_protos().ShapeProto(element_type=element_type("TUPLE"), tuple_shapes=shapes)


def new_literal() -> Any:
    return _data_protos().LiteralProto()


def load(serialized: bytes) -> Module:
    return _hlo_protos().HloModuleProto.FromString(serialized)


def load_dump(serialized: bytes) -> Any:
    """An HloProto: a module with its buffer assignment, as `--xla_dump_to` writes it."""
    return _hlo_protos().HloProto.FromString(serialized)


def load_any(content: str | bytes) -> tuple[Module, Sequence[Any]] | None:
    """Reads an HloSnapshot, an HloProto or an HloModuleProto, in binary or in protobuf's text.

    Returns the module and a snapshot's arguments, or None if the content is none of these.
    """
    from google.protobuf import message, text_format

    protos = _hlo_protos()
    snapshots = [protos.HloSnapshot() for _ in range(3)]
    parts = snapshots[0], snapshots[1].hlo, snapshots[2].hlo.hlo_module
    for snapshot, part in zip(snapshots, parts, strict=True):
        with contextlib.suppress(message.DecodeError, text_format.ParseError):
            if isinstance(content, str):
                text_format.Parse(content, part)
            else:
                part.ParseFromString(content)
            if (module := snapshot.hlo.hlo_module).computations:
                return module, snapshot.arguments
    return None


def dump(module: Module) -> bytes:
    return bytes(module.SerializeToString(deterministic=True))


def entry(module: Module) -> Computation:
    return next(c for c in module.computations if c.id == module.entry_computation_id)


def result_shapes(module: Module) -> list[Shape]:
    """A single result comes bare, not in a tuple."""
    result = module.host_program_shape.result
    return list(result.tuple_shapes) if type_name(result) == "TUPLE" else [result]


def parameters(computation: Computation) -> list[Instruction]:
    found = (each for each in computation.instructions if each.opcode == "parameter")
    return sorted(found, key=lambda each: each.parameter_number)


def resigned(module: Module) -> Module:
    """Makes the module's signature that of its entry's instructions, with nothing donated."""
    computation = entry(module)
    root = next(each for each in computation.instructions if each.id == computation.root_id)
    shapes = [each.shape for each in parameters(computation)]
    signature = _data_protos().ProgramShapeProto(
        parameters=shapes, result=root.shape, parameter_names=[f"p{i}" for i in range(len(shapes))]
    )
    module.host_program_shape.CopyFrom(signature)
    computation.program_shape.CopyFrom(signature)
    module.ClearField("input_output_alias")
    module.ClearField("buffer_donor")
    return module


def instructions(module: Module) -> Iterator[Instruction]:
    for computation in module.computations:
        yield from computation.instructions


def count_ops(module: Module) -> int:
    """Counts the instructions that compute or move something."""
    return sum(each.opcode not in _NO_OPS for each in instructions(module))


def renumber(module: Module) -> None:
    """Gives everything a small id and a name from its position.

    The original names hold function counters, and TensorFlow 2.19 refuses the 64-bit ids of
    later versions.
    """
    computation_ids = {c.id: number for number, c in enumerate(module.computations, 1)}
    counter = itertools.count(len(computation_ids) + 1)
    for computation in module.computations:
        ids = {}
        for instruction in computation.instructions:
            ids[instruction.id] = new = next(counter)
            instruction.id, instruction.name = new, f"{instruction.opcode}.{new}"
            for references, known in (
                (instruction.operand_ids, ids),
                (instruction.control_predecessor_ids, ids),
                (instruction.called_computation_ids, computation_ids),
            ):
                if references:
                    references[:] = [known[old] for old in references]
        computation.root_id = ids[computation.root_id]
        computation.id = computation_ids[computation.id]
        # Shardy finds the body of a `shard_map` by its name.
        stem = _MANUAL_BODY if _MANUAL_BODY in computation.name else "computation"
        computation.name = f"{stem}.{computation.id}"
        names = computation.program_shape.parameter_names
        names[:] = [f"p{number}" for number in range(len(names))]
    module.entry_computation_id = computation_ids[module.entry_computation_id]
    module.entry_computation_name = entry(module).name
    module.name, module.id = "main", 0
    module.ClearField("schedule")  # it holds the old ids
    names = module.host_program_shape.parameter_names
    names[:] = [f"p{number}" for number in range(len(names))]


class Editor:
    """Rebuilds one computation, an instruction at a time, operands first."""

    def __init__(self, original: Computation, ids: Iterator[int]) -> None:
        self.original = original
        self.originals = {each.id: each for each in original.instructions}
        self._ids = ids
        self._built: list[Instruction] = []
        self._replacements: dict[int, Instruction] = {}

    def operands(self, instruction: Instruction) -> list[Instruction]:
        """What now stands for each operand of an original instruction."""
        return list(map(self.replacement, instruction.operand_ids))

    def replacement(self, original_id: int) -> Instruction:
        return self._replacements[original_id]

    def constant(self, values: ArrayLike) -> Instruction:
        """A float32 constant."""
        array = np.asarray(values, np.float32)
        shape = {
            "element_type": element_type("F32"),
            "dimensions": array.shape,
            "is_dynamic_dimension": [False] * array.ndim,
            "layout": {"minor_to_major": list(reversed(range(array.ndim)))},
        }
        literal = {"shape": shape, "f32s": array.reshape(-1).tolist()}
        return self.add("constant", shape, [], literal=literal)

    def add(
        self, opcode: str, shape: Shape, operands: Sequence[Instruction], **fields: Any
    ) -> Instruction:
        made = _hlo_protos().HloInstructionProto(opcode=opcode, shape=shape, **fields)
        return self._append(made, operands)

    def tuple(self, elements: Sequence[Instruction]) -> Instruction:
        return self.add("tuple", tuple_shape([each.shape for each in elements]), elements)

    def elements(self, value: Instruction) -> list[Instruction]:
        shapes = enumerate(value.shape.tuple_shapes)
        return [self.add("get-tuple-element", each, [value], tuple_index=i) for i, each in shapes]

    def copy(
        self, instruction: Instruction, operands: Sequence[Instruction] | None = None
    ) -> Instruction:
        made = _hlo_protos().HloInstructionProto()
        made.CopyFrom(instruction)
        made.ClearField("control_predecessor_ids")
        return self._append(made, self.operands(instruction) if operands is None else operands)

    def convert(self, value: Instruction, number: int) -> Instruction:
        if value.shape.element_type == number:
            return value
        converted = self.add("convert", value.shape, [value])
        converted.shape.element_type = number
        converted.shape.layout.ClearField("element_size_in_bits")
        return converted

    def _append(self, made: Instruction, operands: Sequence[Instruction]) -> Instruction:
        made.id = next(self._ids)
        made.operand_ids[:] = [operand.id for operand in operands]
        self._built.append(made)
        return made

    def rebuild(self, visit: "Visit", new_root: "NewRoot | None") -> None:
        for instruction in self.original.instructions:
            self._replacements[instruction.id] = visit(self, instruction) or self.copy(instruction)
        root = new_root(self) if new_root else self._replacements[self.original.root_id]
        self.finished(root)

    def finished(self, root: Instruction) -> Computation:
        """Gives the computation the instructions that were built, in place of its own."""
        self.original.root_id = root.id
        del self.original.instructions[:]
        self.original.instructions.extend(self._built)
        return self.original


#: Returns what replaces an instruction, or None to keep it.
Visit = Callable[[Editor, Instruction], Instruction | None]
NewRoot = Callable[[Editor], Instruction]


def rewritten(module: Module, visit: Visit, new_root: NewRoot | None = None) -> Module:
    """A copy of the module with `visit` applied to every instruction, and maybe other results."""
    result = _hlo_protos().HloModuleProto()
    result.CopyFrom(module)
    ids = itertools.count(1)
    for computation in result.computations:
        is_entry = computation.id == result.entry_computation_id
        Editor(computation, ids).rebuild(visit, new_root if is_entry else None)
    renumber(result)
    return resigned(result) if new_root else result
