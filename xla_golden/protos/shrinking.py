"""Makes one group of a module's axes shorter, and adapts the sizes that follow from it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from xla_golden.numerics.dtypes import Array
from xla_golden.protos import array_literals, proto
from xla_golden.protos.axes import Groups
from xla_golden.protos.proto import Instruction

#: The ops whose sizes follow from no operand's.
_SOURCES = ("parameter", "constant", "iota", "broadcast")
#: A size can travel backwards through a group, to an instruction that was already passed.
_ROUNDS = 3


def shrinkable(module: proto.Module) -> dict[int, int]:
    """Returns the size of each group of axes that is worth a try, by the group's number."""
    groups = Groups(module)
    sources = (each for each in proto.instructions(module) if each.opcode in _SOURCES)
    found = {groups.group(axis) for each in sources for axis in groups.of(each.id)}
    return {group: groups.size(group) for group in sorted(found) if groups.size(group) > 1}


def shrink(module: proto.Module, group: int, size: int, keep_end: bool = False) -> bool:
    """Edits the module, and says whether that worked. It may still fail XLA's verifier.

    Constants keep their first elements, or with `keep_end` their last.
    """
    sizes = _Sizes(Groups(module))
    sizes[group] = size
    for each in _ROUNDS * list(proto.instructions(module)):
        for axis, follows in _following(each, sizes):
            sizes[axis] = follows
    old = sizes.groups.size
    if sizes[group] != size or any(not 1 <= n <= old(a) for a, n in sizes.changed.items()):
        return False
    for each in proto.instructions(module):
        _adapt_attributes(each, sizes)
    for (shape, position), new in [(p, sizes[a]) for a, p in enumerate(sizes.groups.places)]:
        shape.dimensions[position] = new
    shapes = {each.id: each.shape for each in proto.instructions(module)}
    for each in proto.instructions(module):
        for shape, number in zip(each.operand_shapes_with_layout, each.operand_ids, strict=False):
            shape.dimensions[:] = shapes[number].dimensions
        if each.opcode == "constant" and each.literal.shape.dimensions != each.shape.dimensions:
            values = cropped(array_literals.read(each.literal), each.shape.dimensions, keep_end)
            array_literals.write(each.literal, each.shape, values)
    for computation in module.computations:
        root = next(each for each in computation.instructions if each.id == computation.root_id)
        computation.program_shape.result.CopyFrom(root.shape)
        del computation.program_shape.parameters[:]
        computation.program_shape.parameters.extend(p.shape for p in proto.parameters(computation))
    proto.resigned(module)
    return True


def cropped(array: Array, shape: Sequence[int], keep_end: bool) -> Array:
    ranges = zip(array.shape, shape, strict=True)
    return array[(..., *(slice(old - new, old) if keep_end else slice(new) for old, new in ranges))]


class _Sizes:
    """The new size of each axis. Setting one sets its whole group."""

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.changed: dict[int, int] = {}

    def __getitem__(self, axis: int) -> int:
        return self.changed.get(self.groups.group(axis), self.groups.size(axis))

    def __setitem__(self, axis: int, size: int) -> None:
        if size != self[axis]:
            self.changed[self.groups.group(axis)] = size

    def old_and_new(self, axis: int) -> tuple[int, int]:
        return self.groups.size(axis), self[axis]


def _following(each: Instruction, sizes: _Sizes) -> Iterator[tuple[int, int]]:
    """Yields the axes whose sizes the op works out from others, each with its new size."""
    result, operands = sizes.groups.of(each.id), [sizes.groups.of(i) for i in each.operand_ids]
    match each.opcode:
        case "concatenate":
            (position,) = each.dimensions
            yield result[position], sum(sizes[operand[position]] for operand in operands)
        case "pad":
            for out, axis, pad in zip(
                result, operands[0], each.padding_config.dimensions, strict=True
            ):
                between = max(sizes[axis] - 1, 0) * pad.interior_padding
                yield out, pad.edge_padding_low + sizes[axis] + between + pad.edge_padding_high
        case "slice":
            for out, axis, part in zip(result, operands[0], each.slice_dimensions, strict=True):
                start, limit = _slice(part, *sizes.old_and_new(axis))
                yield out, len(range(start, limit, part.stride))
        case "dynamic-slice":
            for out, axis in zip(result, operands[0], strict=True):
                yield out, min(sizes[out], sizes[axis])
        case "reduce-window" | "convolution" | "select-and-scatter":
            for out, axis, window in _windows(each, sizes):
                span = (window.size - 1) * window.window_dilation + 1
                padded = (sizes[axis] - 1) * window.base_dilation + 1
                padded += window.padding_low + window.padding_high
                yield out, max((padded - span) // window.stride + 1, 0)
        case "reshape":
            for before, after in sizes.groups.reshaped(each):
                same = all(sizes[axis] == sizes.groups.size(axis) for axis in before)
                leading, following = (after, before) if same else (before, after)
                total, now = (math.prod(sizes[a] for a in run) for run in (leading, following))
                for axis in following:
                    if now and total * sizes[axis] % now == 0:
                        yield axis, total * sizes[axis] // now
                        break


def _slice(part: Any, old: int, new: int) -> tuple[int, int]:
    """Returns the new start and limit. Each keeps its distance from the nearer end of the axis."""
    if old == new:
        return part.start, part.limit
    start, limit = (at if 2 * at <= old else new - (old - at) for at in (part.start, part.limit))
    limit = min(max(limit, 1), new)
    return min(max(start, 0), limit - 1), limit


def _windows(each: Instruction, sizes: _Sizes) -> Iterator[tuple[int, int, Any]]:
    """Yields, for each windowed axis: that of the windows, that of the input, the new window."""
    operands = [sizes.groups.of(number) for number in each.operand_ids]
    result = operands[1] if each.opcode == "select-and-scatter" else sizes.groups.of(each.id)
    numbers = each.convolution_dimension_numbers
    for position, original in enumerate(each.window.dimensions):
        window = type(original)()
        window.CopyFrom(original)
        if each.opcode == "convolution":
            window.size = sizes[operands[1][numbers.kernel_spatial_dimensions[position]]]
            out = result[numbers.output_spatial_dimensions[position]]
            yield out, operands[0][numbers.input_spatial_dimensions[position]], window
            continue
        old, new = sizes.old_and_new(operands[0][position])
        if window.size == old:  # over the whole axis, as in a cumulative sum
            window.size = new
            window.padding_low = min(window.padding_low, new - 1)
            window.padding_high = min(window.padding_high, new - 1)
        yield result[position], operands[0][position], window


def _adapt_attributes(each: Instruction, sizes: _Sizes) -> None:
    first = sizes.groups.of(each.operand_ids[0]) if each.operand_ids else []
    if each.window.dimensions:
        for old, (_, _, new) in zip(
            each.window.dimensions, list(_windows(each, sizes)), strict=True
        ):
            old.CopyFrom(new)
    match each.opcode:
        case "slice":
            for axis, part in zip(first, each.slice_dimensions, strict=True):
                part.start, part.limit = _slice(part, *sizes.old_and_new(axis))
        case "dynamic-slice":
            each.dynamic_slice_sizes[:] = [sizes[axis] for axis in sizes.groups.of(each.id)]
        case "gather":
            pairs = zip(each.gather_slice_sizes, first, strict=True)
            each.gather_slice_sizes[:] = [min(size, sizes[axis]) for size, axis in pairs]
        case "convolution":
            old, new = sizes.old_and_new(
                first[each.convolution_dimension_numbers.input_feature_dimension]
            )
            if each.feature_group_count == old:  # depthwise
                each.feature_group_count = new
