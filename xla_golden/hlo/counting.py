"""What can be counted in a module: its ops by opcode and type, its collectives and donations."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from xla_golden.hlo.module import HloSyntaxError, Instruction, Module
from xla_golden.hlo.parser import parse
from xla_golden.hlo.syntax import elements, shape_of

OPCODES = frozenset(
    """
    abs acos acosh add add-dependency after-all all-gather all-gather-done all-gather-start
    all-reduce all-reduce-done all-reduce-start all-to-all and asin asinh async-done async-start
    async-update atan2 atanh batch-norm-grad batch-norm-inference batch-norm-training bitcast
    bitcast-convert broadcast call cbrt ceil cholesky clamp collective-broadcast
    collective-permute collective-permute-done collective-permute-start collective-reduce compare
    complex concatenate conditional constant convert convolution copy copy-done copy-start cosh
    cosine count-leading-zeros custom-call divide domain dot dynamic-reshape dynamic-slice
    dynamic-update-slice erf exponential exponential-minus-one fft floor fusion gather
    get-dimension-size get-tuple-element imag infeed iota is-finite log log-plus-one logistic map
    maximum minimum mulhi multiply negate not opt-barrier or outfeed pad parameter partition-id
    popcnt power ragged-all-to-all ragged-dot real recv recv-done reduce reduce-precision
    reduce-scatter reduce-window remainder replica-id reshape reverse rng rng-bit-generator
    rng-get-and-update-state round-nearest-afz round-nearest-even rsqrt scaled-dot scan scatter
    select select-and-scatter send send-done set-dimension-size shift-left shift-right-arithmetic
    shift-right-logical sign sine sinh slice sort sqrt stochastic-convert subtract tan tanh topk
    transpose triangular-solve tuple while xor
    """.split()
)
ANY_OPCODE = "*"

_SMALL_FLOATS = (
    "4_e2m1fn 8_e3m4 8_e4m3 8_e4m3b11fnuz 8_e4m3fn 8_e4m3fnuz 8_e5m2 8_e5m2fnuz 8_e8m0fnu"
)
ELEMENT_TYPES = {
    "bool": "pred",
    "bfloat16": "bf16",
    "complex64": "c64",
    "complex128": "c128",
    **{f"int{bits}": f"s{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
    **{f"float{n}": f"f{n.replace('_', '')}" for n in f"16 32 64 {_SMALL_FLOATS}".split()},
}
"""HLO's name for each of NumPy's."""

_ELEMENT_TYPE = re.compile(r"(\w+)\[")
_OPCODES = "all-gather|all-reduce|all-to-all|collective-broadcast|collective-permute|reduce-scatter"
#: An asynchronous one counts where it ends, since only that instruction has the result's shape.
_COLLECTIVE = re.compile(rf"((?:ragged-)?(?:{_OPCODES}))(?:-done)?")
_CALL = re.compile(rf" {_COLLECTIVE.pattern}\(")
_ARRAY = re.compile(r"[a-z]+(\d{0,3})\w*\[([\d,<= ]{0,400})\]")
TRIP_COUNT = re.compile(r"known_trip_count\W+n\W+(\d{1,19})")
_ALIAS = re.compile(r"\{(\d*)\}: \((\d+), \{\}, \w+-alias\)")
_DONORS = re.compile(r"buffer_donor=\{(.*?\)) \}")


def matching(module: Module, opcode: str, element_type: str | None = None) -> list[Instruction]:
    """The instructions with this opcode whose result, or a part of it, has this type, as `f32`.

    An asynchronous op counts as the plain one, at its start. Only the entry's parameters count,
    since the others stand for values that are counted already.
    """
    return [
        each
        for name, computation in module.computations.items()
        for each in computation.instructions.values()
        if opcode in (ANY_OPCODE, each.opcode, each.opcode.removesuffix("-start"))
        and (each.opcode != "parameter" or name == module.entry)
        and (element_type is None or element_type in _ELEMENT_TYPE.findall(each.shape))
    ]


class Traffic(NamedTuple):
    #: By opcode, the number of instructions.
    counts: Counter[str]
    #: By opcode, what passes through one device in a run.
    bytes: Counter[str]

    def __str__(self) -> str:
        counts = sorted(self.counts.items())
        return ", ".join(f"{count} {name} ({self.bytes[name]:,} bytes)" for name, count in counts)


def has_collectives(text: str) -> bool:
    return _CALL.search(text) is not None


def traffic(text: str, unknown_trips: int = 1) -> Traffic | None:
    """Returns None for text that is not HLO. `unknown_trips` is for loops of unknown length."""
    found = Traffic(Counter(), Counter())
    if not has_collectives(text):
        return found
    try:
        module = parse(text)
    except HloSyntaxError:
        return None
    for each in collectives(module, unknown_trips):
        found.counts[kind_of(each.op)] += 1
        found.bytes[kind_of(each.op)] += each.times * sum(map(bytes_of, each.arrays))
    return found


class Collective(NamedTuple):
    op: Instruction
    #: Where an asynchronous one starts, and else the op itself.
    start: Instruction
    #: The shapes of what passes through one device: its results, but a reduce-scatter's operands.
    arrays: list[str]
    #: How often it runs.
    times: int


def collectives(module: Module, unknown_trips: int = 1) -> Iterator[Collective]:
    runs = Counter({module.entry: 1})
    for name, computation in reversed(list(module.computations.items())):  # callers first
        by_name = computation.instructions
        for each in by_name.values():
            for callee in each.callees():
                runs[callee] += runs[name] * trips(each, unknown_trips)
            if kind := kind_of(each):
                start = by_name[each.inputs()[0]] if each.opcode.endswith("-done") else each
                arrays = list(elements(each.shape)) or [each.shape]
                if kind == "reduce-scatter":
                    arrays = [shape_of(operand, by_name) or "" for operand in start.operands]
                yield Collective(each, start, arrays, runs[name])


def kind_of(instruction: Instruction) -> str:
    """Such as "all-gather"; empty if it is no collective."""
    return found[1] if (found := _COLLECTIVE.fullmatch(instruction.opcode)) else ""


def trips(instruction: Instruction, unknown: int = 1) -> int:
    """How often a loop runs, or `unknown` if XLA does not know. 1 for any other instruction."""
    if instruction.opcode != "while":
        return 1
    found = TRIP_COUNT.search(instruction.attribute("backend_config") or "")
    return int(found[1]) if found else unknown


@lru_cache(maxsize=4096)
def bytes_of(shape: str) -> int:
    sizes = (int(bits or 8) * math.prod(numbers(of)) for bits, of in _ARRAY.findall(shape))
    return sum(-(-size // 8) for size in sizes)


def sizes_of(shape: str) -> list[int]:
    """Returns the sizes of an array's axes; for a tuple, those of its first array."""
    return numbers(found[2]) if (found := _ARRAY.search(shape)) else []


def numbers(text: str) -> list[int]:
    return list(map(int, re.findall(r"\d{1,19}", text)))


def donations(text: str) -> tuple[dict[int, int], list[int]]:
    """Returns the parameter that each result aliases, and those that XLA may use as it likes."""
    header = text.partition("\n")[0]
    aliases = {int(result or 0): int(parameter) for result, parameter in _ALIAS.findall(header)}
    listed = _DONORS.search(header)
    return aliases, [int(number) for number in re.findall(r"\((\d+),", listed[1] if listed else "")]
