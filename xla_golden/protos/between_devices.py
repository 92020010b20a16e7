"""Computes a collective on one device, from the value that each device would give it."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from xla_golden.errors import NoReferenceError
from xla_golden.protos import proto
from xla_golden.protos.proto import Computation, Editor, Instruction, Shape

#: A value as each device has it.
PerDevice = list[Instruction]

OPCODES = (
    "all-gather",
    "all-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-permute",
    "partition-id",
    "reduce-scatter",
)


def simulated(
    editor: Editor,
    each: Instruction,
    operands: list[PerDevice],
    devices: int,
    called: Sequence[Computation],
) -> PerDevice:
    """Returns what the collective gives each device."""
    if each.opcode == "partition-id":
        return [editor.convert(editor.constant(d), each.shape.element_type) for d in range(devices)]
    groups = _groups(each, devices)
    if each.opcode == "all-to-all" and not each.dimensions:  # one operand for each receiver
        return [
            editor.tuple([operands[group.index(device)][sender] for sender in group])
            for device, group in enumerate(groups)
        ]
    results = [_on_one_operand(editor, each, operand, groups, called) for operand in operands]
    return packed(editor, each, results, devices)


def _on_one_operand(
    editor: Editor,
    each: Instruction,
    operand: PerDevice,
    groups: list[list[int]],
    called: Sequence[Computation],
) -> PerDevice:
    rows = [[operand[member] for member in group] for group in groups]
    axis = next(iter(each.dimensions), 0)

    def share(value: Instruction, device: int) -> Instruction:
        """The device's part, of as many along the axis as its group has members."""
        size, rank = (
            value.shape.dimensions[axis] // len(groups[device]),
            groups[device].index(device),
        )
        return sliced(editor, value, [*[slice(None)] * axis, slice(rank * size, (rank + 1) * size)])

    match each.opcode:
        case "all-gather":
            return shared(rows, lambda row: concatenated(editor, row, axis))
        case "all-reduce":
            return shared(rows, functools.partial(_reduced, editor, called[0]))
        case "reduce-scatter":
            reduced = shared(rows, functools.partial(_reduced, editor, called[0]))
            return [share(value, device) for device, value in enumerate(reduced)]
        case "all-to-all":
            return [
                concatenated(editor, [share(value, device) for value in row], axis)
                for device, row in enumerate(rows)
            ]
        case "collective-broadcast":
            return [row[0] if row else _zeros(editor, operand[0].shape) for row in rows]
    senders = {pair.target: pair.source for pair in each.source_target_pairs}
    return [
        operand[senders[device]] if device in senders else _zeros(editor, own.shape)
        for device, own in enumerate(operand)
    ]


def _groups(each: Instruction, devices: int) -> list[list[int]]:
    """Returns, by device, the members of its group."""
    listed = [*each.replica_groups, *each.collective_device_list.replica_groups]
    groups = [list(group.replica_ids) for group in listed] or _described_groups(each, devices)
    by_partition = each.use_global_device_ids or not each.opcode.startswith(("all-r", "all-g", "r"))
    if not each.channel_id or (groups and not by_partition and groups != [[0]]):
        raise NoReferenceError(f"its {each.opcode} is between replicas, and not partitions")
    groups = groups if groups and by_partition else [list(range(devices))]
    return [next((group for group in groups if device in group), []) for device in range(devices)]


def _described_groups(each: Instruction, devices: int) -> list[list[int]]:
    """Reads the short forms in which the partitioner writes groups. Older protos lack them."""
    fields = {field.name: value for field, value in each.ListFields()}
    order = np.arange(devices)
    if iota := fields.get("iota_collective_device_list"):
        order = order.reshape(list(iota.iota_reshape_dims))
        order = order.transpose(list(iota.iota_transpose_perm))
        return list(order.reshape(iota.num_replica_groups, -1).tolist())
    if not (on_mesh := fields.get("mesh_axes_replica_group_list")):
        return []
    mesh, axes = on_mesh.mesh, [axis.mesh_axis_index for axis in on_mesh.axes]
    if any(axis.HasField("sub_axis_info") for axis in on_mesh.axes):
        raise NoReferenceError(f"its {each.opcode} is over a part of a mesh's axis")
    if mesh.device_ids:
        order = np.array(mesh.device_ids)
    elif (iota := mesh.iota_transform).reshape_dims:
        order = order.reshape(list(iota.reshape_dims)).transpose(list(iota.transpose_perm))
    grid = order.reshape([axis.size for axis in mesh.axes])
    size = math.prod(grid.shape[axis] for axis in axes)
    return list(np.moveaxis(grid, axes, range(-len(axes), 0)).reshape(-1, size).tolist())


def _reduced(editor: Editor, reducer: Computation, values: Sequence[Instruction]) -> Instruction:
    root = next(each for each in reducer.instructions if each.id == reducer.root_id)

    def combined(a: Instruction, b: Instruction) -> Instruction:
        if len(reducer.instructions) == 3 and len(set(root.operand_ids)) == 2:
            return editor.add(root.opcode, a.shape, [a, b])
        axes = range(len(a.shape.dimensions))
        return editor.add(
            "map", a.shape, [a, b], called_computation_ids=[reducer.id], dimensions=axes
        )

    return functools.reduce(combined, values)


def shared(
    rows: Sequence[Sequence[Instruction]], make: Callable[[Sequence[Instruction]], Instruction]
) -> PerDevice:
    """Calls `make` once for each different row, and returns the result for every row."""
    keys = [tuple(each.id for each in row) for row in rows]
    made = {key: make(row) for key, row in dict(zip(keys, rows, strict=True)).items()}
    return [made[key] for key in keys]


def packed(editor: Editor, each: Instruction, results: list[PerDevice], devices: int) -> PerDevice:
    """Returns the results in a tuple for each device, if the instruction gives one."""
    if proto.type_name(each.shape) != "TUPLE":
        return results[0]
    return shared([[result[d] for result in results] for d in range(devices)], editor.tuple)


def sliced(editor: Editor, value: Instruction, slices: Sequence[slice]) -> Instruction:
    """Axes beyond `slices` stay whole."""
    sizes = list(value.shape.dimensions)
    every = [*slices, *[slice(None)] * (len(sizes) - len(slices))]
    bounds = [each.indices(size) for each, size in zip(every, sizes, strict=True)]
    if (kept := [stop - start for start, stop, _ in bounds]) == sizes:
        return value
    limits = [{"start": start, "limit": stop, "stride": 1} for start, stop, _ in bounds]
    made = editor.add("slice", value.shape, [value], slice_dimensions=limits)
    made.shape.dimensions[:] = kept
    return made


def concatenated(editor: Editor, values: Sequence[Instruction], axis: int) -> Instruction:
    if len(values) == 1:
        return values[0]
    made = editor.add("concatenate", values[0].shape, values, dimensions=[axis])
    made.shape.dimensions[axis] *= len(values)
    return made


def _zeros(editor: Editor, shape: Shape) -> Instruction:
    return editor.add("broadcast", shape, [editor.convert(editor.constant(0), shape.element_type)])
