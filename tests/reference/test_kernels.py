"""Holds each of the interpreter's kernels against XLA's stock evaluator, on seeded random modules.

Results must have the same bits, except that any NaN equals any other. Every module also says how
many of its instructions a kernel must compute, so that no test can pass by falling back to stock.

The stock evaluator flushes subnormals in whatever it hands to its thread pool, and keeps them
elsewhere. The kernels always keep them, so their subnormal results may face a zero, and subnormal
operands have tests of their own.
"""

import itertools
import math
import zlib

import numpy as np
import pytest
from random_modules import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    REALS,
    SIGNED,
    SPECIAL,
    STOCK_IGNORES_GATHER_BATCHES,
    SUBNORMAL,
    Module,
    compare,
    dtype_of,
)

from xla_golden.errors import WorkLimitError
from xla_golden.native import toolbox
from xla_golden.protos.rounding import Rule
from xla_golden.reference import binding


@pytest.fixture
def m(request):
    return Module(zlib.crc32(request.node.name.encode()))


# Elementwise ops


def elementwise_ops(kind):
    """By the number of operands."""
    if kind == "pred":
        return {1: "not", 2: "and or xor maximum minimum"}
    binary = "add subtract multiply divide remainder maximum minimum"
    if kind in INTEGERS:
        shifts = "shift-left shift-right-logical shift-right-arithmetic"
        unary = "not negate abs sign" if kind in SIGNED else "not negate"
        return {1: unary, 2: f"{binary} and or xor {shifts}", 3: "clamp"}
    unary = (
        "negate abs sign floor ceil round-nearest-afz round-nearest-even sqrt rsqrt cbrt logistic "
        "exponential exponential-minus-one log log-plus-one tanh erf sine cosine tan"
    )
    return {1: unary, 2: f"{binary} power atan2", 3: "clamp"}


@pytest.mark.parametrize("kind", REALS)
def test_elementwise(m, kind):
    for sizes in ([], m.sizes(3), [37, 41]):
        for count, opcodes in elementwise_ops(kind).items():
            for opcode in opcodes.split():
                m.op(kind, sizes, opcode, [m.input(kind, sizes, 0.5) for _ in range(count)])
        twice = m.input(kind, sizes)
        m.op(kind, sizes, "maximum", [twice, twice])
        m.op(kind, sizes, "select", [m.input(each, sizes) for each in ("pred", kind, kind)])
    m.check()


@pytest.mark.parametrize("kind", REALS)
def test_compare_and_convert(m, kind):
    sizes = [23, 29]
    for direction in ("EQ", "NE", "LT", "LE", "GT", "GE"):
        for order in [{}, {"type": "TOTALORDER"}] if kind in FLOATS else [{}]:
            operands = [m.input(kind, sizes, 0.6), m.input(kind, sizes, 0.6)]
            m.op("pred", sizes, "compare", operands, direction=direction, **order)
    for target in REALS:
        m.op(target, sizes, "convert", [m.input(kind, sizes, 0.5)])
        if kind in FLOATS:
            edges = np.outer([1, -1, 0.999999, 1.000001], 2.0 ** np.arange(66)) - [
                [0],
                [0],
                [0],
                [1],
            ]
            with np.errstate(over="ignore"):
                m.op(target, edges.shape, "convert", [m.given(kind, edges)])
    m.check()


@pytest.mark.parametrize("kind", FLOATS)
def test_reduce_precision_and_is_finite(m, kind):
    ties = np.outer(np.arange(-64, 64) / 32, 2.0 ** np.arange(-17, 15))
    for exponent, mantissa in [
        (5, 10),
        (8, 7),
        (8, 23),
        (4, 3),
        (2, 0),
        (1, 2),
        (11, 30),
        (12, 60),
    ]:
        for array in (m.values(kind, [300]), ties):
            formats = {"exponent_bits": exponent, "mantissa_bits": mantissa}
            m.op(kind, array.shape, "reduce-precision", [m.given(kind, array)], **formats)
    m.op("pred", [9, 9], "is-finite", [m.input(kind, [9, 9], 0.5)])
    m.check()


@pytest.mark.parametrize("kind", ["bf16", "f32", "f64"])
def test_subnormal_scalars(m, kind):
    """The stock evaluator computes a scalar without its thread pool."""
    m.special = [*SUBNORMAL, *SUBNORMAL, 0.5, 0]
    for count, opcodes in 5 * list(elementwise_ops(kind).items()):
        for opcode in opcodes.split():
            m.op(kind, [], opcode, [m.input(kind, [], 1) for _ in range(count)])
    m.check()


def test_subnormals_are_kept_in_arrays_of_any_size(m):
    tiny, ones = np.full([3, 50, 4], 2.0**-140, "float32"), np.ones([3, 50, 4], "float32")
    x, one, zero = (m.given("f32", each) for each in (tiny, ones, 0))
    m.op("f32", tiny.shape, "multiply", [x, one])
    m.op("f32", [3, 4], "reduce", [x, zero], dimensions=[1], to_apply=m.reducer("f32", "add"))
    m.op("f32", [3, 50, 3, 50], "dot", [x, one], lhs_contracting_dims=[2], rhs_contracting_dims=[2])
    m.op("f32", [3, 1, 3], "convolution", [x, one], window="{size=50}", dim_labels="b0f_o0i->b0f")
    results = binding.evaluate(m.parsed(), m.arguments, stock=False).results
    found = [np.unique(each.astype("float64") * 2.0**140).tolist() for each in results]
    assert found == [[1], [50], [4], [200]]


# Ops that move elements

EVERY_WIDTH = ["pred", "f8e5m2", "bf16", "f32", "s64", "c128"]


@pytest.mark.parametrize("kind", EVERY_WIDTH)
def test_rearranging(m, kind):
    for sizes in [[40, 3, 50], *(m.sizes() for _ in range(25))]:
        rank = len(sizes)
        order, axes = m.order(rank), m.some_axes(rank)
        permuted = [sizes[i] for i in order]
        m.op(kind, permuted, "transpose", [m.input(kind, sizes)], dimensions=order)
        m.op(kind, sizes, "broadcast", [m.input(kind, [sizes[i] for i in axes])], dimensions=axes)
        m.op(kind, sizes, "reverse", [m.input(kind, sizes)], dimensions=axes)
        for reshaped in (sizes, permuted, [1, math.prod(sizes)]):
            m.op(kind, reshaped, "reshape", [m.input(kind, sizes)])
    m.check()


@pytest.mark.parametrize("kind", EVERY_WIDTH)
def test_slices_and_concatenation(m, kind):
    for _ in range(25):
        sizes = m.sizes(m.number(1, 4), 7)
        starts = [m.number(0, size - 1) for size in sizes]
        cuts = [
            range(s, m.number(s + 1, n), m.number(1, 3)) for s, n in zip(starts, sizes, strict=True)
        ]
        box = [len(cut) for cut in cuts]
        ranges = [f"[{cut.start}:{cut.stop}:{cut.step}]" for cut in cuts]
        m.op(kind, box, "slice", [m.input(kind, sizes)], slice=ranges)

        index = m.pick(["s8", "s32", "s64", "u32"])
        at = [m.input(index, []) for _ in sizes]
        m.op(kind, box, "dynamic-slice", [m.input(kind, sizes), *at], dynamic_slice_sizes=box)
        m.op(kind, sizes, "dynamic-update-slice", [m.input(kind, sizes), m.input(kind, box), *at])

        axis, lengths = m.number(0, len(sizes) - 1), m.sizes(m.number(1, 3))
        parts = [m.input(kind, [*sizes[:axis], n, *sizes[axis + 1 :]]) for n in lengths]
        sizes[axis] = sum(lengths)
        m.op(kind, sizes, "concatenate", parts, dimensions=[axis])
    m.check()


@pytest.mark.parametrize("kind", EVERY_WIDTH)
def test_pad(m, kind):
    while len(m.results) < 60:
        sizes = m.sizes(m.number(1, 3))
        pads = [(m.number(-5, 4), m.number(-5, 4), m.number(0, 2)) for _ in sizes]
        padded = [n + a + b + (n - 1) * gap for n, (a, b, gap) in zip(sizes, pads, strict=True)]
        if min(padded) > 0:
            padding = "x".join("_".join(map(str, each)) for each in pads)
            m.op(kind, padded, "pad", [m.input(kind, sizes), m.input(kind, [])], padding=padding)
    m.check()


def test_iota(m):
    for kind, axis in itertools.product(FLOATS + INTEGERS, range(3)):
        m.op(kind, [2, 2100, 3], "iota", [], iota_dimension=axis)
    m.check()


class Indexing:
    """Random slices of an operand, in the terms that gather and scatter share."""

    def __init__(self, m, batched=True):
        self.sizes = m.sizes(m.number(1, 4))
        rank = len(self.sizes)
        axes = m.order(rank)
        self.batch = axes[: m.number(0, min(batched, rank - 1))]
        rest = axes[len(self.batch) :]
        self.indexed = rest[: m.number(1, len(rest))]
        self.dropped = sorted(axis for axis in rest if m.number(0, 1))
        gone = self.batch + self.dropped
        self.box = [1 if i in gone else m.number(1, n) for i, n in enumerate(self.sizes)]

        positions = m.sizes(m.number(0, 2))
        batch_at = m.number(0, len(positions))
        positions[batch_at:batch_at] = [self.sizes[axis] for axis in self.batch]
        self.vector_axis = m.number(0, len(positions))
        self.index_batch = [batch_at + (self.vector_axis <= batch_at) for _ in self.batch]
        shape = list(positions)
        if self.vector_axis < len(positions) or len(self.indexed) > 1 or m.number(0, 1):
            shape.insert(self.vector_axis, len(self.indexed))
        kind = m.pick(["s32", "s64", "u8"])
        self.indices = m.given(
            kind, m.rng.choice([0, 0, 0, 1, 1, 2, 9, -1], shape).astype(dtype_of(kind))
        )

        kept = [n for i, n in enumerate(self.box) if i not in gone]
        self.slice_axes = sorted(m.order(len(positions) + len(kept))[: len(kept)])
        self.slices = list(positions)
        for axis, size in zip(self.slice_axes, kept, strict=True):
            self.slices.insert(axis, size)


@pytest.mark.parametrize("kind", ["pred", "bf16", "f32", "c128"])
def test_gather(m, kind):
    for _ in range(60):
        at = Indexing(m, batched=not STOCK_IGNORES_GATHER_BATCHES)
        m.op(
            kind,
            at.slices,
            "gather",
            [m.input(kind, at.sizes), at.indices],
            offset_dims=at.slice_axes,
            collapsed_slice_dims=at.dropped,
            start_index_map=at.indexed,
            operand_batching_dims=at.batch,
            start_indices_batching_dims=at.index_batch,
            index_vector_dim=at.vector_axis,
            slice_sizes=at.box,
        )
    m.check()


@pytest.mark.parametrize("kind", ["bf16", "f32", "s32"])
def test_scatter(m, kind):
    assign = m.function([kind, kind], f"{kind}[] copy(p1)")
    combiners = [assign, m.reducer(kind, "add"), m.reducer(kind, "subtract")]
    for _ in range(90):
        at = Indexing(m)
        m.op(
            kind,
            at.sizes,
            "scatter",
            [m.input(kind, at.sizes, 0.05), at.indices, m.input(kind, at.slices, 0.05)],
            update_window_dims=at.slice_axes,
            inserted_window_dims=at.dropped,
            scatter_dims_to_operand_dims=at.indexed,
            input_batching_dims=at.batch,
            scatter_indices_batching_dims=at.index_batch,
            index_vector_dim=at.vector_axis,
            to_apply=m.pick(combiners),
        )
    m.check()


# Dots and convolutions

#: The types of the operands and of the result.
PRODUCT_TYPES = [
    *((kind, kind) for kind in [*FLOATS, *COMPLEX, "s8", "s32", "s64", "u8", "u64"]),
    *[("bf16", "f32"), ("f32", "bf16"), ("f32", "f64"), ("s8", "s32")],
]


def shuffled(m, *groups):
    """Mixes groups of axes. Returns the sizes, and where the axes of each group went."""
    sizes = [size for group in groups for size in group]
    order = m.order(len(sizes))
    places = iter(order.index(i) for i in range(len(sizes)))
    return [sizes[i] for i in order], [[next(places) for _ in group] for group in groups]


def add_dot(m, kind, result, batch, rows, terms, columns):
    lhs, (lhs_batch, lhs_free, lhs_summed) = shuffled(m, batch, rows, terms)
    rhs, (rhs_batch, rhs_free, rhs_summed) = shuffled(m, batch, columns, terms)
    special = m.pick([0, 0.3 / math.prod(terms)])
    m.op(
        result,
        [*batch, *(lhs[i] for i in sorted(lhs_free)), *(rhs[i] for i in sorted(rhs_free))],
        "dot",
        [m.input(kind, lhs, special), m.input(kind, rhs, special)],
        lhs_batch_dims=lhs_batch,
        rhs_batch_dims=rhs_batch,
        lhs_contracting_dims=lhs_summed,
        rhs_contracting_dims=rhs_summed,
    )


@pytest.mark.parametrize(("kind", "result"), PRODUCT_TYPES)
def test_dot(m, kind, result):
    while len(m.results) < 25:
        batch, rows, terms, columns = (m.sizes(m.number(0, 2)) for _ in range(4))
        if batch or (len(rows), len(terms), len(columns)) != (1, 1, 1):  # see the next test
            add_dot(m, kind, result, batch, rows, terms, columns)
    # More terms, and then more columns, than one block holds.
    add_dot(m, kind, result, [2], [13], [300], [35])
    add_dot(m, kind, result, [1], [7], [9], [530])
    m.check()


def matrix_product(m, kind, a, b):
    shape = m.shape(kind, [len(a), b.shape[1]], row_major=True)
    operands = [m.given(kind, each, row_major=True) for each in (a, b)]
    axes = {"lhs_contracting_dims": [1], "rhs_contracting_dims": [0]}
    m.results.append(m.step(shape, "dot", operands, **axes))


@pytest.mark.parametrize("kind", ["f16", "bf16", "f32"])
def test_a_large_matrix_product_has_the_stock_bits_where_no_sum_rounds(m, kind):
    """The stock evaluator gives these to Eigen, whose order of summing the kernel does not keep."""
    for rows, terms, columns in [(13, 300, 530), (1, 300, 301), (301, 300, 1), (200, 3, 200)]:
        a, b = (m.rng.integers(-9, 10, sizes) / 8 for sizes in ((rows, terms), (terms, columns)))
        a[-1, 1], b[0, -1] = (np.inf, np.nan) if min(rows, columns) > 1 else (0, 0)
        matrix_product(m, kind, a, b)
    m.check()


@pytest.mark.parametrize("sizes", [(64, 768, 64), (32, 5000, 48), (1, 1280, 500), (500, 9000, 1)])
def test_a_large_matrix_product_is_more_accurate_than_the_stock_one(m, sizes):
    a, b = m.values("f32", sizes[:2], 0), m.values("f32", sizes[1:], 0)
    matrix_product(m, "f32", a, b)
    fast, stock = (binding.evaluate(m.parsed(), [a, b], stock=each) for each in (False, True))
    exact = a.astype("float64") @ b.astype("float64")
    assert fast.kernel_calls == 1
    assert np.linalg.norm(fast.results[0] - exact) < np.linalg.norm(stock.results[0] - exact)


def random_window(m, sizes, dilate=True, reverse=False):
    """Returns the attribute, the sizes of the window, and those of the result."""
    axes, results = [], []
    for size in sizes:
        count = 0
        while count < 1:
            width, stride, low, high = (
                m.number(1, 3),
                m.number(1, 3),
                m.number(-2, 3),
                m.number(-2, 3),
            )
            holes, spread = (m.pick([1, 1, 2, 3]) if dilate else 1 for _ in range(2))
            count = ((size - 1) * holes + low + high - (width - 1) * spread) // stride + 1
        axes.append((width, stride, f"{low}_{high}", holes, spread, m.number(0, reverse)))
        results.append(count)
    names = ["size", "stride", "pad", "lhs_dilate", "rhs_dilate", "rhs_reversal"]
    fields = [f"{name}={'x'.join(str(axis[i]) for axis in axes)}" for i, name in enumerate(names)]
    return "{" + " ".join(fields) + "}", [axis[0] for axis in axes], results


def labelled(m, letters, sizes):
    order = m.order(len(sizes)) if m.number(0, 1) else range(len(sizes))
    return "".join(letters[i] for i in order), [sizes[i] for i in order]


@pytest.mark.parametrize(("kind", "result"), PRODUCT_TYPES)
def test_convolution(m, kind, result):
    for _ in range(40):
        rank = m.pick([1, 2, 2, 3])
        image = m.sizes(rank, 9 - 2 * rank)
        window, taps, placements = random_window(m, image, reverse=True)
        groups = m.pick([1, 1, 2, 3, 11])
        feature_groups, batch_groups = m.pick([(groups, 1), (1, groups)])
        batch, inputs, outputs = (
            m.number(1, 2),
            m.pick([1, 2, 5]),
            groups * m.pick([1, 1, 2, 9, 17]),
        )
        digits = "012"[:rank]
        lhs_labels, lhs = labelled(
            m, f"b{digits}f", [batch * batch_groups, *image, inputs * feature_groups]
        )
        rhs_labels, rhs = labelled(m, f"{digits}io", [*taps, inputs, outputs])
        labels, sizes = labelled(m, f"b{digits}f", [batch, *placements, outputs])
        special = m.pick([0, 0.05])
        m.op(
            result,
            sizes,
            "convolution",  # the stock evaluator skips padding, even under an infinite kernel
            [m.input(kind, lhs, special), m.input(kind, rhs, 0)],
            window=window,
            dim_labels=f"{lhs_labels}_{rhs_labels}->{labels}",
            feature_group_count=feature_groups,
            batch_group_count=batch_groups,
        )
    m.check()


def test_a_convolution_with_more_features_than_a_block_holds(m):
    operands = [m.input("f32", [1, 7, 150], 0), m.input("f32", [3, 150, 520], 0)]
    window = {"window": "{size=3 pad=1_1}", "dim_labels": "b0f_0io->b0f"}
    m.op("f32", [1, 7, 520], "convolution", operands, **window)
    m.check()


# Reductions and sorts


def reducers(m, kind):
    """Subtraction shows the order of the terms and of the parameters."""
    if kind == "pred":
        return [m.reducer(kind, opcode) for opcode in ("and", "or", "xor")]
    longer = m.function(
        [kind, kind],
        f"three = {kind}[] constant(3)",
        "wide = f64[] convert(p1)",
        f"narrow = {kind}[] convert(wide)",
        f"scaled = {kind}[] multiply(narrow, three)",
        f"{kind}[] add(p0, scaled)",
    )
    opcodes = ("add", "maximum", "minimum", "multiply", "subtract")
    return [longer, *(m.reducer(kind, opcode) for opcode in opcodes)]


def argmax(m, kind):
    return m.function(
        [kind, "s32", kind, "s32"],
        "keep = pred[] compare(p0, p2), direction=GE",
        f"value = {kind}[] select(keep, p0, p2)",
        "index = s32[] select(keep, p1, p3)",
        f"({kind}[], s32[]) tuple(value, index)",
    )


@pytest.mark.parametrize("kind", [*FLOATS, "s8", "s32", "u64", "pred"])
def test_reduce(m, kind):
    for reducer in 8 * reducers(m, kind):
        sizes = m.sizes()
        axes = m.some_axes(len(sizes))
        kept = [size for i, size in enumerate(sizes) if i not in axes]
        operands = [m.input(kind, sizes, m.pick([0, 0.1])), m.input(kind, [])]
        m.op(kind, kept, "reduce", operands, dimensions=axes[::-1], to_apply=reducer)
    m.check()


@pytest.mark.parametrize("kind", FLOATS)
def test_long_sums(m, kind):
    add, sizes = m.reducer(kind, "add"), [3, 600, 5]
    for axes in 3 * [[0], [1], [2], [0, 1], [1, 2], [0, 2], [0, 1, 2]]:
        kept = [size for i, size in enumerate(sizes) if i not in axes]
        operands = [m.input(kind, sizes, 0), m.input(kind, [], 0)]
        m.op(kind, kept, "reduce", operands, dimensions=axes, to_apply=add)
    zeros = [m.given(kind, np.full(4, -0.0)), m.given(kind, -0.0)]
    m.op(kind, [], "reduce", zeros, dimensions=[0], to_apply=add)
    m.check()


def test_reducers_of_several_arrays(m):
    swap = m.function(4 * ["s32"], "sum = s32[] add(p1, p3)", "(s32[], s32[]) tuple(sum, p0)")
    for kind, reducer in 6 * [
        ("f32", argmax(m, "f32")),
        ("bf16", argmax(m, "bf16")),
        ("s32", swap),
    ]:
        sizes, kinds = m.sizes(3), [kind, "s32"]
        operands = [m.input(each, shape) for shape in (sizes, []) for each in kinds]
        axes = m.some_axes(3)
        kept = [size for i, size in enumerate(sizes) if i not in axes]
        m.tuple_op(kinds, kept, "reduce", operands, dimensions=axes, to_apply=reducer)
        window, _, placements = random_window(m, sizes)
        m.tuple_op(kinds, placements, "reduce-window", operands, window=window, to_apply=reducer)
    m.check()


@pytest.mark.parametrize("kind", ["bf16", "f32", "f64", "s32", "pred"])
def test_reduce_window_and_cumulative_ops(m, kind):
    for reducer in 6 * reducers(m, kind):
        sizes = m.sizes(m.number(1, 3))
        window, _, placements = random_window(m, sizes)
        operands = [m.input(kind, sizes, m.pick([0, 0.1])), m.input(kind, [])]
        m.op(kind, placements, "reduce-window", operands, window=window, to_apply=reducer)

        axis = m.number(0, len(sizes) - 1)
        width = max(1, sizes[axis] + m.pick([0, 0, -1, 1]))
        pad = m.pick([f"{width - 1}_0", f"{width - 1}_0", f"0_{width - 1}"])
        widths = "x".join(str(width) if i == axis else "1" for i in range(len(sizes)))
        pads = "x".join(pad if i == axis else "0_0" for i in range(len(sizes)))
        window = f"{{size={widths} pad={pads}}}"
        m.op(kind, sizes, "reduce-window", operands, window=window, to_apply=reducer)
    m.check()


@pytest.mark.parametrize("kind", ["bf16", "f32", "s32"])
def test_select_and_scatter(m, kind):
    for _ in range(40):
        sizes = m.sizes(m.number(1, 3), 6)
        window, _, placements = random_window(m, sizes, dilate=False)
        comparison = f"pred[] compare(p0, p1), direction={m.pick(['GE', 'GT', 'LE'])}"
        m.op(
            kind,
            sizes,
            "select-and-scatter",
            [m.input(kind, sizes, 0.4), m.input(kind, placements, 0.05), m.input(kind, [], 0)],
            window=window,
            select=m.function([kind, kind], comparison),
            scatter=m.reducer(kind, m.pick(["add", "subtract"])),
        )
    m.check()


@pytest.mark.parametrize("kind", ["bf16", "f32", "f64", "s32", "u8"])
def test_sort(m, kind):
    orders = ["LT", "GT", "LE", *(["LT, type=TOTALORDER"] if kind in FLOATS else [])]
    for order, length in itertools.product(orders, [1, 2, 8, 9, 70]):
        sizes = m.sizes(m.number(0, 2), 3)
        axis = m.number(0, len(sizes))
        sizes.insert(axis, length)
        comparison = f"pred[] compare(p0, p1), direction={order}"
        how = {"dimensions": [axis], "is_stable": m.pick(["true", "false"])}
        alone = m.function([kind, kind], comparison)
        m.op(kind, sizes, "sort", [m.input(kind, sizes)], to_apply=alone, **how)
        paired = m.function([kind, kind, "s16", "s16"], comparison)
        operands = [m.input(kind, sizes), m.input("s16", sizes)]
        m.tuple_op([kind, "s16"], sizes, "sort", operands, to_apply=paired, **how)
    m.check()


def test_a_comparator_that_reads_bits(m):
    comparator = m.function(
        ["f32", "f32"],
        "left = s32[] bitcast-convert(p0)",
        "right = s32[] bitcast-convert(p1)",
        "same = s32[] reshape(right)",
        "pred[] compare(left, same), direction=LT",
    )
    m.op("f32", [50], "sort", [m.input("f32", [50])], dimensions=[0], to_apply=comparator)
    m.check()


# Nudges


def add_nudge(m, kind, rule, value, witnesses, gain=100, terms=1, kernel=True):
    operands = [m.given(kind, value), *(m.given(*each) for each in witnesses)]
    shape = m.shape(kind, value.shape, row_major=True)
    call = {
        "custom_call_target": '"xla_golden.nudge"',
        "backend_config": f'"{rule.value} {gain} {terms}"',
    }
    m.results.append(m.step(shape, "custom-call", operands, kernel, **call))


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize(
    "noise",
    [binding.Noise(7), binding.Noise(7, mirror=True), binding.Noise(2**40, flush=True)],
    ids=["plain", "mirrored", "flushing"],
)
def test_nudges(m, kind, noise):
    sizes, m.special = [17, 33], SPECIAL + SUBNORMAL
    a, b = m.values(kind, sizes, 0.5), m.values(kind, sizes, 0.5)
    with np.errstate(all="ignore"):
        binary = {Rule.ADD: a + b, Rule.SUBTRACT: a - b, Rule.MULTIPLY: a * b, Rule.DIVIDE: a / b}
        unary = {Rule.SQRT: np.sqrt(a), Rule.FUNCTION: np.exp(a), Rule.BOUNDED: np.tanh(a)}
        wide = m.values("f64", sizes, 0.5)
        add_nudge(m, kind, Rule.CONVERT, wide.astype(a.dtype), [("f64", wide)])
    for rule, value in binary.items():
        add_nudge(m, kind, rule, value, [(kind, a), (kind, b)])
    for rule, value in (unary | {Rule.SCATTER: b}).items():
        add_nudge(m, kind, rule, value, [(kind, a)], gain=200)
    for rule in (Rule.ALWAYS, Rule.FLUSH, Rule.RANGE):
        add_nudge(m, kind, rule, a, [], gain=35017)
    for rule in (Rule.TF32, Rule.BFLOAT16, Rule.COARSE):
        add_nudge(m, kind, rule, a, [], kernel=kind != "f64")
    for terms in (m.rng.integers(-3, 4, sizes), a):
        add_nudge(m, kind, Rule.SUM, b, [(kind, terms)], gain=140, terms=16)
    add_nudge(m, kind, Rule.FFT, a, [], terms=33, kernel=False)
    add_nudge(m, kind, Rule.ALWAYS, b, [])  # all the draws before it were the same in number
    m.check(noise)


# What falls to the stock evaluator


def test_empty_arrays_are_left_to_the_stock_evaluator(m):
    empty, full, zero = m.input("f32", [3, 0]), m.input("f32", [3, 2]), m.input("f32", [])
    add = m.reducer("f32", "add")
    for sizes, opcode, operands, rest in [
        ([3, 0], "add", [empty, empty], {}),
        ([0, 3], "transpose", [empty], {"dimensions": [1, 0]}),
        ([0, 2], "broadcast", [zero], {"dimensions": []}),
        ([3, 0], "slice", [full], {"slice": ["[0:3]", "[1:1]"]}),
        ([3, 2], "concatenate", [empty, full], {"dimensions": [1]}),
        ([3, 2], "pad", [empty, zero], {"padding": "0_0x1_1"}),
        ([3], "reduce", [empty, zero], {"dimensions": [1], "to_apply": add}),
        (
            [3, 2],
            "reduce-window",
            [empty, zero],
            {"window": "{size=1x1 pad=0_0x1_1}", "to_apply": add},
        ),
        ([3, 3], "dot", [empty, empty], {"lhs_contracting_dims": [1], "rhs_contracting_dims": [1]}),
    ]:
        m.op("f32", sizes, opcode, operands, kernel=False, **rest)
    m.check()


def test_other_types_and_ops_are_left_to_the_stock_evaluator(m):
    for kind in ("c64", "f8e5m2"):
        x, initial = m.input(kind, [4, 3], 0), m.input(kind, [], 0)
        m.op(kind, [4, 3], "multiply", [x, x], kernel=False)
        reducer = m.reducer(kind, "add")
        m.op(kind, [4], "reduce", [x, initial], kernel=False, dimensions=[1], to_apply=reducer)
    m.op("s32", [5], "popcnt", [m.input("s32", [5])], kernel=False)
    matrix_product(m, "f32", m.values("f32", [5, 9], 0), m.values("f32", [9, 4], 0))
    m.kernel_calls -= 1  # Eigen is fast enough for so small a product
    m.check()


# Moving and freeing values

CONTROL_FLOW = """
HloModule test

double {
  x = f32[40] parameter(0)
  y = f32[40] parameter(1)
  negated = f32[40] negate(x)
  sum = f32[40] add(negated, y)
  ROOT both = (f32[40], f32[40]) tuple(sum, sum)
}

same {
  ROOT x = f32[40] parameter(0)
}

fused {
  x = f32[40] parameter(0)
  square = f32[40] multiply(x, x)
  ROOT sum = f32[40] add(square, x)
}

negated {
  x = f32[40] parameter(0)
  ROOT y = f32[40] negate(x)
}

more {
  state = (s32[], f32[40], f32[40]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  limit = s32[] constant(5)
  ROOT less = pred[] compare(i, limit), direction=LT
}

body {
  state = (s32[], f32[40], f32[40]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[40] get-tuple-element(state), index=1
  x_again = f32[40] get-tuple-element(state), index=1
  y = f32[40] get-tuple-element(state), index=2
  step = s32[] constant(STEP)
  next = s32[] add(i, step)
  part = f32[3] dynamic-slice(y, next), dynamic_slice_sizes={3}
  updated = f32[40] dynamic-update-slice(x, part, i)
  pair = (f32[40], f32[40]) call(x_again, y), to_apply=double
  second = f32[40] get-tuple-element(pair), index=1
  ROOT new = (s32[], f32[40], f32[40]) tuple(next, second, updated)
}

ENTRY main {
  a = f32[40] parameter(0)
  b = f32[40] parameter(1)
  shared = f32[40] add(a, b)
  twice = f32[40] subtract(a, b)
  first = (f32[40], f32[40]) call(shared, a), to_apply=double
  second = (f32[40], f32[40]) call(twice, twice), to_apply=double
  nested = ((f32[40], f32[40]), (f32[40], f32[40])) tuple(first, second)
  inner = (f32[40], f32[40]) get-tuple-element(nested), index=1
  c = f32[40] get-tuple-element(inner), index=0
  d = f32[40] get-tuple-element(first), index=1
  e = f32[40] call(d), to_apply=same
  f = f32[40] fusion(e), kind=kLoop, calls=fused
  yes = pred[] constant(true)
  g = f32[40] conditional(yes, f, f), true_computation=negated, false_computation=same
  zero = s32[] constant(0)
  start = (s32[], f32[40], f32[40]) tuple(zero, shared, g)
  end = (s32[], f32[40], f32[40]) while(start), condition=more, body=body
  h = f32[40] get-tuple-element(end), index=1
  i = f32[40] get-tuple-element(end), index=2
  j = f32[40] get-tuple-element(start), index=2
  unused = f32[40] negate(shared)
  ROOT all = (f32[40], f32[40], f32[40], f32[40], f32[40], f32[40]) tuple(c, f, h, i, j, a)
}
"""


def test_values_survive_until_their_last_reader(m):
    module = toolbox.parse(CONTROL_FLOW.replace("STEP", "1"))
    outside, each_iteration = 11, 6
    calls = compare(module, [m.values("f32", [40], 0) for _ in range(2)])
    assert calls == outside + 5 * each_iteration


@pytest.mark.parametrize("stock", [False, True])
def test_an_endless_loop_stops_with_and_without_kernels(m, stock):
    module = toolbox.parse(CONTROL_FLOW.replace("STEP", "0"))
    with pytest.raises(WorkLimitError):
        binding.evaluate(module, 2 * [m.values("f32", [40])], limit=10**6, stock=stock)


@pytest.mark.parametrize(("setting", "calls"), [("1", 0), ("0", 1), ("", 1)])
def test_the_environment_switches_the_kernels_off(m, monkeypatch, setting, calls):
    monkeypatch.setenv("XLA_GOLDEN_STOCK_EVALUATOR", setting)
    m.op("f32", [2], "negate", [m.given("f32", [1, 2], row_major=True)])
    evaluation = binding.evaluate(m.parsed(), m.arguments)
    assert evaluation.results[0].tolist() == [-1, -2]
    assert evaluation.kernel_calls == calls
