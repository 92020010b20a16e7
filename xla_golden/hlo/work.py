"""Counts the arithmetic and the memory traffic of one run of a module.

The rules are those of XLA's cost analysis, except that a loop counts as often as it runs. They are
applied to the text, so they are the same for every compiler and version.
"""

import math
import re
from typing import NamedTuple

from xla_golden.hlo.counting import TRIP_COUNT, bytes_of, kind_of, numbers, sizes_of, trips
from xla_golden.hlo.module import Computation, Instruction, Module
from xla_golden.hlo.syntax import shape_of

_FREE = frozenset(
    "after-all bitcast constant get-tuple-element opt-barrier parameter tuple".split()
)
_SLICES = frozenset(("dynamic-slice", "gather", "slice"))
_NO_ARITHMETIC = (
    _FREE
    | _SLICES
    | frozenset(
        """
        bitcast-convert broadcast concatenate copy custom-call dynamic-update-slice iota pad
        partition-id replica-id reshape reverse transpose
        """.split()
    )
)
_CALLS = frozenset(("async-start", "call", "conditional", "while"))
_CONTRACTING = re.compile(r'lhs_contracting_dimensions"?: ?\[(.*?)\]')


class Work(NamedTuple):
    flops: int
    #: The bytes that its ops read and write. What stays inside a fusion does not count.
    bytes_accessed: int


def of(module: Module) -> Work:
    done: dict[str, Work] = {}
    for name, computation in module.computations.items():  # callees first
        flops = accessed = 0
        for each in computation.instructions.values():
            inner = [done[callee] for callee in each.callees()]
            shapes = [shape_of(n, computation.instructions) or "" for n in each.operands]
            if each.opcode in _CALLS:
                combine = max if each.opcode == "conditional" else sum
                flops += trips(each) * combine(work.flops for work in inner)
                accessed += trips(each) * combine(work.bytes_accessed for work in inner)
            elif each.opcode == "fusion":
                flops += sum(work.flops for work in inner)
                accessed += sum(_of_fusion(module.computations[n]) for n in each.callees())
            elif each.opcode not in _FREE and not each.opcode.endswith("-done"):
                flops += _flops(each, shapes, sum(work.flops for work in inner))
                accessed += _accessed(each, shapes)
        done[name] = Work(flops, accessed)
    return done[module.entry]


def has_loop_of_unknown_length(body: str) -> bool:
    return any(" while(" in line and not TRIP_COUNT.search(line) for line in body.split("\n"))


def _flops(each: Instruction, operands: list[str], of_callees: int) -> int:
    size, given = math.prod(sizes_of(each.shape)), [math.prod(sizes_of(e)) for e in operands]
    target = each.attribute("custom_call_target") or ""
    in_config = target and _CONTRACTING.search(each.attribute("backend_config") or "")
    if each.opcode.endswith("dot") or in_config:
        axes = numbers(in_config[1] if in_config else each.attribute("lhs_contracting_dims") or "")
        return 2 * size * math.prod(sizes_of(operands[0])[axis] for axis in axes)
    if labels := each.attribute("dim_labels"):
        return _of_convolution(each, [*operands[:2], each.shape], labels, target)
    match each.opcode:
        case "reduce" | "select-and-scatter":
            return given[0] * of_callees
        case "reduce-window":
            return size * _window(each, "size") * of_callees
        case "scatter":
            return given[-1] * of_callees
        case "sort" | "fft":
            return size * size.bit_length()
    moves = kind_of(each) and not of_callees
    return 0 if moves or each.opcode.removesuffix("-start") in _NO_ARITHMETIC else size


def _of_convolution(each: Instruction, shapes: list[str], labels: str, target: str) -> int:
    """cuDNN's calls for the gradients have the forward one's three arrays in other places."""
    places = (
        (1, 0) if "BackwardInput" in target else (2, 1) if "BackwardFilter" in target else (1, 2)
    )
    kernel, result = (sizes_of(shapes[place]) for place in places)
    features = kernel[labels.partition("_")[2].index("o")] or 1
    return 2 * math.prod(result) * math.prod(kernel) // features // _window(each, "lhs_dilate")


def _window(each: Instruction, field: str) -> int:
    found = re.search(rf"{field}=([\dx]+)", each.attribute("window") or "")
    return math.prod(numbers(found[1])) or 1 if found else 1


def _accessed(each: Instruction, operands: list[str]) -> int:
    if each.opcode in _SLICES:
        return 2 * bytes_of(each.shape)
    if each.opcode == "dynamic-update-slice":
        return 2 * bytes_of(operands[1])
    return sum(map(bytes_of, (each.shape, *operands)))


def _of_fusion(body: Computation) -> int:
    """It reads only the slices that it takes, and writes only those that it updates."""
    by_name, read = body.instructions, dict[str, int]()

    def source(name: str) -> Instruction:
        while by_name[name].opcode == "bitcast":
            name = by_name[name].inputs()[0]
        return by_name[name]

    for each in (each for each in by_name.values() if each.opcode != "bitcast"):
        for position, operand in enumerate(map(source, each.inputs())):
            in_place = position == 0 and each.opcode == "dynamic-update-slice"
            if operand.opcode == "parameter" and not in_place:
                part = each if position == 0 and each.opcode in _SLICES else operand
                total = read.get(operand.name, 0) + bytes_of(part.shape)
                read[operand.name] = min(total, bytes_of(operand.shape))
    root = source(body.root)
    results = map(source, root.inputs()) if root.opcode == "tuple" else [root]
    written = (by_name[e.inputs()[1]] if e.opcode == "dynamic-update-slice" else e for e in results)
    return sum(read.values()) + sum(bytes_of(each.shape) for each in written)
