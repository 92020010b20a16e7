"""Gives a module the interface of every other program: arrays in, and arrays out.

It edits in place and only adds plumbing, so an optimized module keeps its control dependencies.
"""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xla_golden.errors import CaseError
from xla_golden.protos import canonical, collectives, proto
from xla_golden.protos.optimized import breaks_the_passes, undone
from xla_golden.protos.proto import Instruction, Shape

#: A place in nested tuples.
Path = tuple[int, ...]


@dataclass(frozen=True)
class Interface:
    #: Where each parameter was: its old number, and then its place in that tuple.
    parameters: tuple[Path, ...]
    #: Where each result was in the old one.
    results: tuple[Path, ...]
    #: The position of the parameter whose buffer a result may take, by the result's position.
    aliases: dict[int, int]


def arrays_in(shape: Shape, path: Path = ()) -> Iterator[tuple[Path, Shape]]:
    """Yields each array with its place. A token holds no data, and is left out."""
    if proto.type_name(shape) not in ("TUPLE", "TOKEN"):
        yield path, shape
    for index, element in enumerate(shape.tuple_shapes):
        yield from arrays_in(element, (*path, index))


def standardize(module: proto.Module, optimized: bool | None, devices: int = 1) -> Interface:
    """Flattens parameters and results, and drops what depends on the process that wrote it.

    A parameter of dynamic size gets the size of its bound. The module has a schedule afterwards
    exactly if it is to be compiled without XLA's passes. `devices` is how many its file names.
    """
    as_it_is = module.HasField("schedule") if optimized is None else optimized
    try:
        _sort_by_schedule(module)
        canonical.canonicalize(module, str)
    except (KeyError, StopIteration):
        raise CaseError("the module refers to instructions that it lacks. Dump anew.") from None
    if optimized is False or (not as_it_is and breaks_the_passes(module)):
        module.CopyFrom(undone(module))
    signature = module.host_program_shape
    parameters = [e for n, shape in enumerate(signature.parameters) for e in arrays_in(shape, (n,))]
    results = list(arrays_in(signature.result))
    if not results:
        raise CaseError("the module gives no array, so there is nothing to compare")
    if any(size < 0 for _, shape in parameters for size in shape.dimensions):
        raise CaseError("a parameter has an axis with no bound. Write a size in place of its `?`.")
    dynamic = any(any(shape.is_dynamic_dimension) for _, shape in parameters)
    inputs, outputs = ([path for path, _ in each] for each in (parameters, results))
    aliases = {
        outputs.index(result): inputs.index((alias.parameter_number, *alias.parameter_shape_index))
        for alias in module.input_output_alias.entries
        if (result := tuple(alias.output_shape_index)) in outputs
    }
    flat_parameters = inputs == [(n,) for n in range(len(signature.parameters))]
    flat_results = outputs in ([()], [(n,) for n in range(len(signature.result.tuple_shapes))])
    if dynamic or not (flat_parameters and flat_results):
        _flatten(module, parameters, results, aliases)
    for alias in module.input_output_alias.entries:
        alias.kind = MAY_ALIAS  # a run keeps its inputs, so it cannot donate them
    collectives.run_on_one_device(module, devices)
    if as_it_is:
        _schedule_in_order(module)
    return Interface(tuple(inputs), tuple(outputs), aliases)


MAY_ALIAS = 1


def _flatten(
    module: proto.Module,
    parameters: list[tuple[Path, Shape]],
    results: list[tuple[Path, Shape]],
    aliases: dict[int, int],
) -> None:
    entry = proto.entry(module)
    ids = itertools.count(max(each.id for each in proto.instructions(module)) + 1)
    numbers = {path: number for number, (path, _) in enumerate(parameters)}
    built: list[Instruction] = []
    scalar = {"element_type": proto.element_type("S32"), "layout": {}}

    def add(opcode: str, shape: Shape, operands: list[Instruction], **fields: Any) -> Instruction:
        used = [each.id for each in operands]
        made = type(entry.instructions[0])(opcode=opcode, shape=shape, operand_ids=used, **fields)
        made.id = next(ids)
        built.append(made)
        return made

    def packed(shape: Shape, path: Path) -> Instruction:
        if path in numbers:
            value = add("parameter", _static(shape), [], parameter_number=numbers[path])
            for axis in (
                a for a, is_dynamic in enumerate(shape.is_dynamic_dimension) if is_dynamic
            ):
                literal = {"shape": scalar, "s32s": [shape.dimensions[axis]]}
                size = add("constant", scalar, [], literal=literal)
                value = add("set-dimension-size", value.shape, [value, size], dimensions=[axis])
                value.shape.is_dynamic_dimension[axis] = True
            return value
        elements = [packed(each, (*path, n)) for n, each in enumerate(shape.tuple_shapes)]
        return add("after-all" if proto.type_name(shape) == "TOKEN" else "tuple", shape, elements)

    def unpacked(value: Instruction, path: Path) -> Instruction:
        for index in path:
            value = add(
                "get-tuple-element", value.shape.tuple_shapes[index], [value], tuple_index=index
            )
        return value

    for each in entry.instructions:
        if each.opcode != "parameter":
            built.append(each)
        elif (each.parameter_number,) in numbers and not any(each.shape.is_dynamic_dimension):
            each.parameter_number = numbers[each.parameter_number,]
            built.append(each)
        else:
            packed(each.shape, (each.parameter_number,)).id = each.id
    root = next(each for each in built if each.id == entry.root_id)
    elements = [unpacked(root, path) for path, _ in results]
    whole = {
        "element_type": proto.element_type("TUPLE"),
        "tuple_shapes": [e.shape for e in elements],
    }
    entry.root_id = add("tuple", whole, elements).id
    # The signature holds the entry layouts, which may not be those of the instructions.
    signature = type(module.host_program_shape)(
        parameters=[_static(shape) for _, shape in parameters],
        parameter_names=[f"p{number}" for number in range(len(parameters))],
        result={**whole, "tuple_shapes": [shape for _, shape in results]},
    )
    copies = type(entry)(instructions=built)
    del entry.instructions[:]
    entry.instructions.extend(copies.instructions)
    proto.resigned(module).host_program_shape.CopyFrom(signature)
    for result, parameter in aliases.items():
        module.input_output_alias.entries.add(
            output_shape_index=[result], parameter_number=parameter
        )
    proto.renumber(module)


def _static(shape: Shape) -> Shape:
    static = copy.copy(shape)
    static.is_dynamic_dimension[:] = [False] * len(shape.dimensions)
    return static


def _sort_by_schedule(module: proto.Module) -> None:
    for computation in module.computations:
        if computation.id in module.schedule.sequences:
            order = module.schedule.sequences[computation.id].instruction_ids
            # In some versions, the upper half of an id says which computation it is in.
            places = {number & 0xFFFFFFFF: place for place, number in enumerate(order)}
            computation.instructions.sort(key=lambda e, places=places: places[e.id & 0xFFFFFFFF])


def _schedule_in_order(module: proto.Module) -> None:
    fusions = (each for each in proto.instructions(module) if each.opcode == "fusion")
    fused = {number for each in fusions for number in each.called_computation_ids}
    for computation in module.computations:
        if computation.id not in fused:
            sequence = module.schedule.sequences[computation.id]
            sequence.instruction_ids[:] = [each.id for each in computation.instructions]
