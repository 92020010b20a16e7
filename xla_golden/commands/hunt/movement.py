"""Rebuilds the ops that only move elements."""

import math

from xla_golden.commands.hunt.builder import array_shape, dims_of, kind_of, type_of
from xla_golden.commands.hunt.draft import Draft
from xla_golden.protos.proto import Instruction

INDEX_TYPES = ("S8", "U8", "S16", "U16", "S32", "U32", "S64", "U64")
_PADS = (-2, -1, 0, 1, 1, 2, 3)


def broadcast(op: Draft) -> Instruction:
    x, dims, kept = op.operand(), dims_of(op.old), list(op.old.dimensions)
    own = dims_of(x)
    if len(kept) != len(own) or op.changes():
        added = op.rng.randint(0, len(own))
        dims = [op.rng.choice((1, 2, 3, 8))] * (len(own) + 1)
        kept = [axis for axis in range(len(dims)) if axis != added]
    for axis, size in zip(kept, own, strict=True):
        dims[axis] = size
    return op.add(x, dims, dimensions=kept)


def reshape(op: Draft) -> Instruction:
    x, dims = op.operand(), dims_of(op.old)
    own, total = dims_of(x), math.prod(dims_of(x))
    for axis in range(len(dims)):
        if math.prod(dims) != total and total * dims[axis] % math.prod(dims) == 0:
            dims[axis] = total * dims[axis] // math.prod(dims)
    if math.prod(dims) != total or dims == own or op.changes():
        at = op.rng.randint(0, len(own))
        size = math.prod(own[at : at + 1])
        part = op.rng.choice([n for n in range(1, 33) if size % n == 0])
        dims = op.rng.choice(
            [
                [*own[:at], 1, *own[at:]],
                [*own[:at], part, size // part, *own[at + 1 :]],
                [*own[:at], math.prod(own[at : at + 2]), *own[at + 2 :]],
                [size for size in own if size > 1],
                [total],
            ]
        )
    return op.add(x, dims)


def transpose(op: Draft) -> Instruction:
    own, order = dims_of(x := op.operand()), list(op.old.dimensions)
    if len(order) != len(own) or op.changes():
        order = op.shuffled(len(own))
    return op.add(x, [own[axis] for axis in order], dimensions=order)


def some_axes(op: Draft, rank: int) -> list[int]:
    """Returns the axes that the op works on: at least one, if there are any."""
    axes = [axis for axis in range(rank) if (axis in op.old.dimensions) != op.changes()]
    return axes or op.shuffled(rank)[:1]


def reverse(op: Draft) -> Instruction:
    own = dims_of(x := op.operand())
    return op.add(x, own, dimensions=some_axes(op, len(own)))


def part_size(op: Draft, wish: int, whole: int) -> int:
    return max(min(op.varied(wish, (1, 2, whole // 2, whole - 1, whole)), whole), 1)


def _wished(wish: list[int], own: list[int]) -> list[int]:
    return wish if len(wish) == len(own) else own


def slice_(op: Draft) -> Instruction:
    own, parts, dims = dims_of(x := op.operand()), [], []
    olds = op.per_axis(op.old.slice_dimensions, len(own))
    for whole, wish, old in zip(own, _wished(dims_of(op.old), own), olds, strict=True):
        start = min(op.varied(old.start, (0, 1, 2, whole // 2, whole - 1)), whole - 1)
        stride = op.varied(old.stride or 1, (1, 1, 2, 3))
        limit = min(start + (part_size(op, wish, whole) - 1) * stride + 1, whole)
        parts.append({"start": start, "limit": limit, "stride": stride})
        dims.append(len(range(start, limit, stride)))
    return op.add(x, dims, slice_dimensions=parts)


def pad(op: Draft) -> Instruction:
    own, dims = dims_of(x := op.with_an_axis()), []
    pads = op.per_axis(op.old.padding_config.dimensions, len(own))
    for size, each in zip(own, pads, strict=True):
        low = each.edge_padding_low = op.varied(each.edge_padding_low, _PADS)
        high = each.edge_padding_high = op.varied(each.edge_padding_high, _PADS)
        each.interior_padding = op.varied(each.interior_padding, (0, 0, 1, 2))
        dims.append(low + size + (size - 1) * each.interior_padding + high)
    return op.add(x, dims, op.fitted(1, type_of(x), []), padding_config={"dimensions": pads})


def concatenate(op: Draft) -> Instruction:
    own = dims_of(x := op.with_an_axis())
    axis, parts = op.rng.choice(some_axes(op, len(own))), [x]
    for index in range(1, max(len(op.operands), 2)):
        length = op.varied(_wished(op.wish(index), own)[axis], (1, 2, own[axis]))
        parts.append(op.fitted(index, type_of(x), [*own[:axis], length, *own[axis + 1 :]]))
    own[axis] = sum(dims_of(each)[axis] for each in parts)
    return op.add(parts[0], own, *parts[1:], dimensions=[axis])


def index_type(op: Draft, index: int) -> str:
    old = type_of(op.operands[index]) if index < len(op.operands) else "S32"
    return op.varied(old if kind_of(old) in "su" else "S32", INDEX_TYPES)


def indices(op: Draft, index: int, type_name: str, dims: list[int]) -> Instruction:
    """A change drops what computed them, which may have kept them in range."""
    if op.changes():
        return op.new.parameter(array_shape(type_name, dims))
    return op.fitted(index, type_name, dims)


def _starts(op: Draft, first: int, rank: int) -> list[Instruction]:
    type_name = index_type(op, first)
    return [indices(op, first + axis, type_name, []) for axis in range(rank)]


def dynamic_slice(op: Draft) -> Instruction:
    own = dims_of(x := op.with_an_axis())
    dims = [part_size(op, *pair) for pair in zip(_wished(dims_of(op.old), own), own, strict=True)]
    return op.add(x, dims, *_starts(op, 1, len(own)), dynamic_slice_sizes=dims)


def dynamic_update_slice(op: Draft) -> Instruction:
    own = dims_of(x := op.with_an_axis())
    dims = [part_size(op, *pair) for pair in zip(_wished(op.wish(1), own), own, strict=True)]
    return op.add(x, own, op.fitted(1, type_of(x), dims), *_starts(op, 2, len(own)))


RULES = {
    "broadcast": broadcast,
    "reshape": reshape,
    "transpose": transpose,
    "reverse": reverse,
    "slice": slice_,
    "pad": pad,
    "concatenate": concatenate,
    "dynamic-slice": dynamic_slice,
    "dynamic-update-slice": dynamic_update_slice,
}
