"""Modules that have been through XLA's passes: telling them, and undoing what the passes did."""

from typing import Any

from xla_golden.protos import proto
from xla_golden.protos.proto import Editor, Instruction, Shape

_CALLS = ("call", "while", "conditional")


def breaks_the_passes(module: proto.Module) -> bool:
    """Only XLA's passes make a bitcast or a fusion with several results, and they take neither."""
    return any(
        each.opcode == "bitcast" or (each.opcode == "fusion" and each.shape.tuple_shapes)
        for each in proto.instructions(module)
    )


def is_for_gpu(module: proto.Module) -> bool:
    """Only the GPU's compiler leaves a fingerprint when it schedules a module."""
    return "fingerprint_before_lhs" in module.frontend_attributes.map


def undone(module: proto.Module) -> proto.Module:
    """Returns the same program with no schedule, fusion or bitcast, and row-major parameters.

    That is the module itself, if it has none of them.
    """
    loops = (each for each in proto.instructions(module) if each.opcode == "while")
    bodies = {each.called_computation_ids[0] for each in loops}
    laid_out = any(_depends_on_layouts(each, bodies) for each in module.computations)
    fused = any(each.opcode == "fusion" for each in proto.instructions(module))
    if not (laid_out or fused or module.HasField("schedule")):
        return module

    def visit(editor: Editor, each: Instruction) -> Instruction | None:
        if each.opcode == "fusion":
            kept = {
                "called_computation_ids": each.called_computation_ids,
                "metadata": each.metadata,
            }
            return editor.add("call", each.shape, editor.operands(each), **kept)
        if each.opcode in ("copy-start", "copy-done"):
            return editor.operands(each)[0]
        if each.opcode == "constant" and laid_out and not _is_plain(each.shape):
            return editor.add("copy", each.shape, [editor.copy(each)])  # its values are laid out
        return _without_bitcast(editor, each) if each.opcode == "bitcast" else None

    module = proto.rewritten(module, visit)
    if laid_out:
        _make_row_major(module)
    return module


def _depends_on_layouts(computation: proto.Computation, loop_bodies: set[int]) -> bool:
    """The evaluator insists that a value has the layout of the parameter that takes it.

    JAX leaves a transposed layout on its transposes, also on those that go into a call or a loop.
    """
    instructions = computation.instructions
    passed = {i for each in instructions if each.opcode in _CALLS for i in each.operand_ids}
    passed |= {each.id for each in instructions if each.opcode in ("parameter", *_CALLS)}
    if computation.id in loop_bodies:
        passed.add(computation.root_id)
    return any(
        each.opcode == "bitcast" or (each.id in passed and not _is_plain(each.shape))
        for each in instructions
    )


def _without_bitcast(editor: Editor, each: Instruction) -> Instruction:
    """Spells a bitcast out: the operand's elements in memory order, read in the result's layout."""
    (value,) = editor.operands(each)
    source = editor.originals[each.operand_ids[0]].shape
    before, after = _major_to_minor(source), _major_to_minor(each.shape)

    def op(opcode: str, operand: Instruction, sizes: list[int], **fields: Any) -> Instruction:
        kind = each.shape if opcode == "bitcast-convert" else operand.shape
        shape = {"element_type": kind.element_type, "dimensions": sizes}
        shape["is_dynamic_dimension"] = [False] * len(sizes)
        return editor.add(opcode, shape, [operand], metadata=each.metadata, **fields)

    value = op("transpose", value, [source.dimensions[axis] for axis in before], dimensions=before)
    stored = [each.shape.dimensions[axis] for axis in after]
    if source.element_type != each.shape.element_type:
        old, new = (proto.numpy_dtype(s.element_type).itemsize for s in (source, each.shape))
        if new > old:
            value = op("reshape", value, [*stored, new // old])
        sizes = stored if new > old else [*value.shape.dimensions, *[old // new][: old > new]]
        value = op("bitcast-convert", value, sizes)
    back = [after.index(axis) for axis in range(len(after))]
    return op("transpose", op("reshape", value, stored), each.shape.dimensions, dimensions=back)


def _make_row_major(module: proto.Module) -> None:
    signatures = [module.host_program_shape, *(c.program_shape for c in module.computations)]
    pending = [shape for each in signatures for shape in (*each.parameters, each.result)]
    pending += [each.shape for each in proto.instructions(module) if each.opcode != "constant"]
    while pending:
        shape = pending.pop()
        pending += shape.tuple_shapes
        if proto.type_name(shape) not in ("TUPLE", "TOKEN"):
            shape.layout.Clear()
            shape.layout.minor_to_major[:] = reversed(range(len(shape.dimensions)))


def _major_to_minor(shape: Shape) -> list[int]:
    return list(reversed(shape.layout.minor_to_major)) or list(range(len(shape.dimensions)))


def _is_plain(shape: Shape) -> bool:
    layout, order = shape.layout, _major_to_minor(shape)
    special = layout.tiles or layout.memory_space or layout.element_size_in_bits
    return order == sorted(order) and not special and all(map(_is_plain, shape.tuple_shapes))
