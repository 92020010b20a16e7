"""Rebuilds the ops that combine many elements: products, reductions, windows and indexing."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from xla_golden.commands.hunt import movement
from xla_golden.commands.hunt.builder import Builder, array_shape, dims_of, kind_of, type_of
from xla_golden.commands.hunt.draft import Draft
from xla_golden.commands.hunt.elementwise import of_kind
from xla_golden.errors import CaseError
from xla_golden.numerics import dtypes
from xla_golden.protos import array_literals, proto
from xla_golden.protos.proto import Instruction

#: By the kind of type. With these, the order of the elements changes only the rounding.
_COMBINERS = {
    "f": ("add", "add", "maximum", "minimum", "multiply"),
    "c": ("add",),
    "p": ("or", "and", "xor"),
    **dict.fromkeys("su", ("add", "add", "maximum", "minimum", "multiply", "or", "and", "xor")),
}
#: A scatter's combiner that takes the update.
REPLACES = "parameter"
_SMALL = (1, 2, 3, 5, 8, 17)


def combiner_of(module: proto.Module, each: Instruction) -> str:
    """Returns the one opcode of the op's last computation; nothing if that has several."""
    called = next(c for c in module.computations if c.id == each.called_computation_ids[-1])
    computed = [e.opcode for e in called.instructions if e.opcode != "parameter"]
    return "" if len(computed) > 1 else computed[0] if computed else REPLACES


def _combiner(op: Draft, type_name: str, *more: str) -> tuple[str, list[int]]:
    choices = (*_COMBINERS[kind_of(type_name)], *more)
    old = combiner_of(op.module, op.old) if op.old.called_computation_ids else ""
    opcode = op.varied(old, choices) if old in choices else op.rng.choice(choices)

    def body(inner: Builder, a: Instruction, b: Instruction) -> Instruction:
        return b if opcode == REPLACES else inner.like(opcode, a, b)

    return opcode, [op.new.computation([array_shape(type_name, [])] * 2, body)]


def _identity(op: Draft, opcode: str, type_name: str) -> Instruction:
    """XLA may use a reduction's initial value any number of times, so it must change nothing."""
    dtype = proto.numpy_dtype(proto.element_type(type_name))
    low, high = (-math.inf, math.inf) if dtypes.is_inexact(dtype) else dtypes.integer_range(dtype)
    values = {"multiply": 1, "and": -1 if low else high, "maximum": low, "minimum": high}
    return op.new.constant(type_name, values.get(opcode, 0))


def _reduced(op: Draft, x: Instruction, dims: list[int], **fields: Any) -> Instruction:
    """One of several arrays, such as an argmax, keeps its computation and its initial values."""
    if not op.old.shape.tuple_shapes:
        opcode, called = _combiner(op, type_of(x))
        start = _identity(op, opcode, type_of(x))
        return op.add(x, dims, start, called_computation_ids=called, **fields)
    starts = op.operands[len(op.operands) // 2 :]
    if any(each.opcode != "constant" for each in starts):
        raise CaseError("an initial value is not known")
    types = [proto.type_name(each.literal.shape) for each in starts]
    operands = [op.fitted(index, name, dims_of(x)) for index, name in enumerate(types)]
    operands += map(op.new.constant, types, (array_literals.read(e.literal) for e in starts))
    shape = proto.tuple_shape([array_shape(name, dims) for name in types])
    called = [op.new.copy_of(op.module, op.old.called_computation_ids[0])]
    return op.new.editor.add(
        op.old.opcode, shape, operands, called_computation_ids=called, **fields
    )


def reduce(op: Draft) -> Instruction:
    axes = movement.some_axes(op, len(own := dims_of(x := op.operand())))
    return _reduced(op, x, _without(own, axes), dimensions=axes)


def _window(op: Draft, sizes: list[int], is_plain: bool = False) -> tuple[list[Any], list[int]]:
    """Returns the window for axes of these sizes, and the sizes of the result."""
    window, dims = op.per_axis(op.old.window.dimensions, len(sizes)), []
    for size, each in zip(sizes, window, strict=True):
        if op.changes():  # as if it were an axis of a batch
            each.Clear()
        each.size = op.varied(each.size or 1, (1, 2, 2, 3, 4, size))
        each.stride = op.varied(each.stride or 1, (1, 2, 3, each.size))
        for name in ("window_dilation", "base_dilation"):
            setattr(
                each, name, 1 if is_plain else op.varied(getattr(each, name) or 1, (1, 1, 2, 3))
            )
        for name in ("padding_low", "padding_high"):
            pad = op.varied(getattr(each, name), (-1, 0, 0, 1, 2, each.size - 1))
            setattr(each, name, min(max(pad, 0), each.size - 1) if is_plain else pad)
        padded = (size - 1) * each.base_dilation + 1 + each.padding_low + each.padding_high
        each.size = max(min(each.size, (padded - 1) // each.window_dilation + 1), 1)
        dims.append((padded - (each.size - 1) * each.window_dilation - 1) // each.stride + 1)
    return window, dims


def reduce_window(op: Draft) -> Instruction:
    window, dims = _window(op, dims_of(x := op.with_an_axis()))
    return _reduced(op, x, dims, window={"dimensions": window})


def _comparator(op: Draft, types: Sequence[str], direction: str) -> int:
    def body(inner: Builder, *given: Instruction) -> Instruction:
        return inner.add("compare", "PRED", [], *given[:2], comparison_direction=direction)

    return op.new.computation([array_shape(name, []) for name in types for _ in "ab"], body)


def select_and_scatter(op: Draft) -> Instruction:
    name = type_of(x := of_kind(op, op.with_an_axis(), "fsu"))
    window, dims = _window(op, dims_of(x), is_plain=True)
    add = op.new.computation([array_shape(name, [])] * 2, lambda b, *ab: b.like("add", *ab))
    called = [_comparator(op, [name], op.varied("GE", ("GE", "LE"))), add]
    operands = op.fitted(1, name, dims), op.new.constant(name, 0)
    fields = {"window": {"dimensions": window}, "called_computation_ids": called}
    return op.add(x, dims_of(x), *operands, **fields)


def sort(op: Draft) -> Instruction:
    """Always stable, so that ties have one order."""
    own = dims_of(x := of_kind(op, op.with_an_axis(), "fsup"))
    others = [op.fitted(i, type_of(e), own) for i, e in list(enumerate(op.operands))[1:]]
    operands = [x, *others]
    shape = proto.tuple_shape([e.shape for e in operands]) if others else operands[0].shape
    called = [_comparator(op, list(map(type_of, operands)), op.varied("LT", ("LT", "GT")))]
    fields = {"dimensions": movement.some_axes(op, len(own))[-1:], "is_stable": True}
    made = op.new.editor.add("sort", shape, operands, called_computation_ids=called, **fields)
    return op.new.editor.elements(made)[-1] if others and not op.old.shape.tuple_shapes else made


def element(op: Draft) -> Instruction:
    if not (whole := op.operand()).shape.tuple_shapes:
        return whole
    return op.new.editor.elements(whole)[op.old.tuple_index]


def _without(sizes: Sequence[int], axes: Sequence[int]) -> list[int]:
    return [size for axis, size in enumerate(sizes) if axis not in axes]


def _product_type(op: Draft, x: Instruction) -> str:
    """It may be wider than that of the operands."""
    wider = {"BF16": "F32", "F16": "F32", "S8": "S32", "S16": "S32", "U8": "U32"}.get(type_of(x))
    return wider if wider and (wider == type_of(op.old)) != op.changes() else type_of(x)


def dot(op: Draft) -> Instruction:
    left, right = dims_of(x := of_kind(op, op.operand(), "fcsu")), op.wish(1)
    numbers = op.old.dot_dimension_numbers
    batch = len(numbers.lhs_batch_dimensions)
    on_left = [*numbers.lhs_batch_dimensions, *numbers.lhs_contracting_dimensions]
    on_right = [*numbers.rhs_batch_dimensions, *numbers.rhs_contracting_dimensions]
    fits = on_left and max(on_left) < len(left) and max(on_right) < len(right)
    if not fits or op.changes():
        on_left = op.shuffled(len(left))[: op.rng.choice((1, 1, 1, 2, 2, 3))]
        batch = op.rng.randrange(len(on_left) or 1)
        right = op.rng.choices(_SMALL, k=len(on_left) + op.rng.choice((0, 1, 1, 1, 2)))
        on_right = op.shuffled(len(right))[: len(on_left)]
    for own, other in zip(on_left, on_right, strict=True):
        right[other] = left[own]
    dims = [*(left[a] for a in on_left[:batch]), *_without(left, on_left)]
    numbers = {
        "lhs_batch_dimensions": on_left[:batch],
        "rhs_batch_dimensions": on_right[:batch],
        "lhs_contracting_dimensions": on_left[batch:],
        "rhs_contracting_dimensions": on_right[batch:],
    }
    operands, dims = (x, op.fitted(1, type_of(x), right)), dims + _without(right, on_right)
    return op.new.add("dot", _product_type(op, x), dims, *operands, dot_dimension_numbers=numbers)


#: For a convolution's input, kernel and output, the attributes that name two of its axes.
_ROLES = {
    "input": ("input_batch_dimension", "input_feature_dimension"),
    "kernel": ("kernel_output_feature_dimension", "kernel_input_feature_dimension"),
    "output": ("output_batch_dimension", "output_feature_dimension"),
}


def convolution(op: Draft) -> Instruction:
    x = of_kind(op, op.operand(), "fcsu")
    rank = len(own := [1] * (3 - len(dims_of(x))) + dims_of(x))
    old, orders, numbers = op.old.convolution_dimension_numbers, [], dict[str, Any]()
    for role, names in _ROLES.items():
        order = [*(getattr(old, n) for n in names), *getattr(old, f"{role}_spatial_dimensions")]
        order = op.shuffled(rank) if len(order) != rank or op.changes() else order
        numbers |= dict(zip(names, order, strict=False)) | {f"{role}_spatial_dimensions": order[2:]}
        orders.append(order)
    batch, features, *sizes = (own[axis] for axis in orders[0])
    window, spatial = _window(op, sizes)
    for each in window:
        each.window_reversal ^= op.changes() and op.changes()
    groups = math.gcd(features, op.varied(op.old.feature_group_count or 1, (1, 2, features)))
    batches = math.gcd(batch, op.varied(op.old.batch_group_count or 1, (1, 1, 2, batch)))
    batches = 1 if groups > 1 else batches
    wish = dims_of(op.old)[old.output_feature_dimension] if dims_of(op.old) else 1
    filters = max(op.varied(wish, _SMALL) // (groups * batches), 1) * groups * batches

    def arranged(order: list[int], *sizes: int) -> list[int]:
        return [sizes[order.index(axis)] for axis in range(rank)]

    kernel = arranged(orders[1], filters, features // groups, *(each.size for each in window))
    return op.new.add(
        "convolution",
        _product_type(op, x),
        arranged(orders[2], batch // batches, filters, *spatial),
        op.new.reshape(x, own),
        op.fitted(1, type_of(x), kernel),
        window={"dimensions": window},
        convolution_dimension_numbers=numbers,
        feature_group_count=groups,
        batch_group_count=batches,
    )


class _Indexing(NamedTuple):
    """The axes of a gather or a scatter."""

    #: Of the result or the updates, those that run through a window.
    window: Sequence[int]
    #: Of the operand: those that a window lacks, those that an index names, and the batch's.
    collapsed: Sequence[int]
    indexed: Sequence[int]
    batch: Sequence[int]
    #: Of the indices: the batch's.
    index_batch: Sequence[int]


_GATHER = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims"
_SCATTER = (
    "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
)


def _indexing(
    op: Draft, own: list[int], old: Any, names: Sequence[str], wish: list[int]
) -> tuple[dict[str, Any], Instruction, list[int], list[int]]:
    """Returns the attributes, the indices, a window's sizes, and those of the result or updates.

    `old` holds the attributes under `names`, and `wish` is the old shape of the result or updates.
    """
    axes, vector = _Indexing(*(getattr(old, name) for name in names)), old.index_vector_dim
    rows = _without(op.wish(1), [vector])
    fits = len(axes.window) + len(axes.collapsed) + len(axes.batch) == len(own)
    if not (fits and axes.indexed and len(rows) + len(axes.window) == len(wish)) or op.changes():
        order, count = op.shuffled(len(own)), op.rng.choice((1, 1, 1, 2, 3))
        indexed, batch = order[:count], order[count : count + (op.rng.random() < 0.25)]
        collapsed = sorted(axis for axis in indexed if op.rng.random() < 0.7)
        rows = op.rng.choices(_SMALL, k=len(batch) + op.rng.choice((0, 1, 1, 1, 2)))
        rank = len(rows) + len(own) - len(collapsed) - len(batch)
        window = sorted(op.varied(list(range(rank)), [op.shuffled(rank)])[len(rows) :])
        vector, wish = op.varied(len(rows), range(len(rows) + 1)), [max(own)] * rank
        axes = _Indexing(window, collapsed, indexed, batch, [int(vector == 0)] * len(batch))
    for axis, index_axis in zip(axes.batch, axes.index_batch, strict=True):
        rows[index_axis - (index_axis > vector)] = own[axis]
    sizes, whole, kept = [1] * len(own), list(rows), [*axes.collapsed, *axes.batch]
    for axis, place in zip(_without(range(len(own)), kept), axes.window, strict=True):
        sizes[axis] = movement.part_size(op, wish[place], own[axis])
        whole.insert(place, sizes[axis])
    rows.insert(vector, len(axes.indexed))
    numbers = dict(zip(names, map(list, axes), strict=True))
    indices = movement.indices(op, 1, movement.index_type(op, 1), rows)
    return numbers | {"index_vector_dim": vector}, indices, sizes, whole


def gather(op: Draft) -> Instruction:
    own, old = dims_of(x := op.with_an_axis()), op.old.gather_dimension_numbers
    names = [*_GATHER.split(), "start_indices_batching_dims"]
    numbers, indices, sizes, dims = _indexing(op, own, old, names, dims_of(op.old))
    fields = {"gather_dimension_numbers": numbers, "gather_slice_sizes": sizes}
    return op.add(x, dims, indices, **fields)


def scatter(op: Draft) -> Instruction:
    own, old = dims_of(x := op.with_an_axis()), op.old.scatter_dimension_numbers
    names = [*_SCATTER.split(), "scatter_indices_batching_dims"]
    numbers, indices, _, dims = _indexing(op, own, old, names, op.wish(2))
    return op.add(
        x,
        own,
        indices,
        op.fitted(2, type_of(x), dims),
        scatter_dimension_numbers=numbers,
        called_computation_ids=_combiner(op, type_of(x), REPLACES)[1],
        unique_indices=op.varied(op.old.unique_indices, (False, False, True)),
    )


RULES = {
    "dot": dot,
    "convolution": convolution,
    "reduce": reduce,
    "reduce-window": reduce_window,
    "select-and-scatter": select_and_scatter,
    "sort": sort,
    "gather": gather,
    "scatter": scatter,
}
