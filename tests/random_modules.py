"""Builds seeded random HLO modules, and runs each with the kernels and without them."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from xla_golden.native import toolbox
from xla_golden.numerics import dtypes
from xla_golden.protos import proto
from xla_golden.reference import binding

FLOATS = ["f16", "bf16", "f32", "f64"]
SIGNED = ["s8", "s16", "s32", "s64"]
INTEGERS = [*SIGNED, "u8", "u16", "u32", "u64"]
REALS = [*FLOATS, *INTEGERS, "pred"]
COMPLEX = ["c64", "c128"]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 2.5, -1.5, np.inf, -np.inf, np.nan, 6e-8, 3e38]
SUBNORMAL = [1e-40, -1e-310]
# Where an older stock evaluator is itself wrong, there is nothing to compare with.
RELEASE = tuple(map(int, tf.__version__.split(".")[:2]))
STOCK_MIXES_UP_LAYOUTS = RELEASE == (2, 20)
STOCK_IGNORES_GATHER_BATCHES = RELEASE < (2, 22)


def dtype_of(kind):
    return proto.numpy_dtype(proto.element_type(kind.upper()))


def listed(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def attributes(**values):
    return "".join(
        f", {key}={listed(value) if isinstance(value, list) else value}"
        for key, value in values.items()
    )


@dataclass(frozen=True)
class Value:
    name: str
    shape: str


class Module:
    """Builds a module in which every op is a result, and every array has a random layout."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.computations, self.lines, self.arguments, self.results = [], [], [], []
        self.kernel_calls = 0
        self.special = SPECIAL

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices):
        return choices[self.number(0, len(choices) - 1)]

    def sizes(self, rank=None, largest=5):
        return [self.number(1, largest) for _ in range(self.number(0, 4) if rank is None else rank)]

    def order(self, rank):
        return self.rng.permutation(rank).tolist()

    def some_axes(self, rank):
        return sorted(self.order(rank)[: self.number(0, rank)])

    def shape(self, kind, sizes, row_major=False):
        usual = row_major or STOCK_MIXES_UP_LAYOUTS or self.number(0, 1)
        layout = reversed(range(len(sizes))) if usual else self.order(len(sizes))
        return f"{kind}[{','.join(map(str, sizes))}]{listed(layout) if sizes else ''}"

    def values(self, kind, sizes, special=0.2):
        """A share of them are `special`: signed zeros, NaN, infinities, the type's limits."""
        dtype = dtype_of(kind)
        if kind == "pred":
            return self.rng.random(sizes) < 0.5
        if kind in INTEGERS:
            limits = np.iinfo(dtype)
            edges = np.array([limits.min, limits.max, limits.bits, limits.bits - 1], dtype)
            anywhere = self.rng.integers(limits.min, limits.max, sizes, dtype)
            rare = np.where(self.rng.random(sizes) < 0.5, self.rng.choice(edges, sizes), anywhere)
            usual = self.rng.integers(-9, 10, sizes).astype(dtype)
        elif kind in COMPLEX:
            parts = self.values("f64", [*sizes, 2], special)
            return parts.view("complex128")[..., 0].astype(dtype)
        else:
            rare = self.rng.choice(self.special, sizes)
            usual = self.rng.standard_normal(sizes) * 2.0 ** self.rng.integers(-4, 5, sizes)
        with np.errstate(all="ignore"):
            return np.where(self.rng.random(sizes) < special, rare, usual).astype(dtype)

    def given(self, kind, array, row_major=False):
        """An argument. Half are copied to a random layout, where a kernel may overwrite them."""
        array = np.asarray(array, dtype_of(kind))
        shape = self.shape(kind, array.shape, row_major=True)
        value = self._line(shape, f"parameter({len(self.arguments)})")
        self.arguments.append(array)
        if row_major or self.number(0, 1):
            return value
        return self.step(self.shape(kind, array.shape), "copy", [value], kernel=array.size > 0)

    def input(self, kind, sizes, special=0.2):
        return self.given(kind, self.values(kind, sizes, special))

    def step(self, shape, opcode, operands, kernel=True, **rest):
        self.kernel_calls += kernel
        names = ", ".join(each.name for each in operands)
        return self._line(shape, f"{opcode}({names}){attributes(**rest)}")

    def op(self, kind, sizes, opcode, operands, **rest):
        self.results.append(self.step(self.shape(kind, sizes), opcode, operands, **rest))

    def tuple_op(self, kinds, sizes, opcode, operands, **rest):
        shapes = [self.shape(kind, sizes, row_major=True) for kind in kinds]
        whole = self.step(f"({', '.join(shapes)})", opcode, operands, **rest)
        for index, shape in enumerate(shapes):
            part = self.step(shape, "get-tuple-element", [whole], kernel=False, index=index)
            self.results.append(part)

    def function(self, kinds, *lines):
        """A computation of scalars p0, p1, ..., whose last line is the result."""
        name = f"function{len(self.computations)}"
        parameters = [f"p{i} = {kind}[] parameter({i})" for i, kind in enumerate(kinds)]
        body = "\n".join([*parameters, *lines[:-1], f"ROOT result = {lines[-1]}"])
        self.computations.append(f"{name} {{\n{body}\n}}")
        return name

    def reducer(self, kind, opcode):
        return self.function([kind, kind], f"{kind}[] {opcode}(p0, p1)")

    def parsed(self):
        shapes = ", ".join(each.shape for each in self.results)
        root = f"ROOT all = ({shapes}) tuple({', '.join(each.name for each in self.results)})"
        parts = ["HloModule test", *self.computations, "ENTRY main {", *self.lines, root, "}"]
        return toolbox.parse("\n".join(parts))

    def check(self, noise=None):
        sources = {line.split()[0]: line for line in self.lines}
        labels = [sources[each.name] for each in self.results]
        calls = compare(self.parsed(), self.arguments, noise, labels, self.special is SPECIAL)
        assert calls == self.kernel_calls

    def _line(self, shape, text):
        value = Value(f"v{len(self.lines)}", shape)
        self.lines.append(f"{value.name} = {shape} {text}")
        return value


def assert_same_bits(got, expected, label, may_be_flushed=False):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
    got, expected = (each.reshape(-1).view(each.real.dtype) for each in (got, expected))
    with np.errstate(invalid="ignore"):
        excused = (got != got) & (expected != expected)
        if may_be_flushed and dtypes.is_inexact(got.dtype):
            tiny = np.finfo("float64" if got.itemsize == 8 else "float32").smallest_normal
            excused |= (expected == 0) & (got != 0) & (np.abs(got.astype("float64")) < tiny)
    got, expected = (each.view(f"u{each.itemsize}")[~excused] for each in (got, expected))
    np.testing.assert_array_equal(got, expected, label)


def compare(module, arguments, noise=None, labels=None, may_be_flushed=False):
    """Asserts that the kernels change no result, argument or count of work. Returns their calls."""
    before = [each.tobytes() for each in arguments]
    fast = binding.evaluate(module, arguments, noise, stock=False)
    assert [each.tobytes() for each in arguments] == before
    stock = binding.evaluate(module, arguments, noise, stock=True)
    for i, (got, expected) in enumerate(zip(fast.results, stock.results, strict=True)):
        assert_same_bits(got, expected, labels[i] if labels else f"result {i}", may_be_flushed)
    assert fast.work == stock.work
    assert stock.kernel_calls == 0
    return fast.kernel_calls
