"""Makes a variant: edits a piece, gives it data, chooses how it is called, and finds its answer."""

import contextlib
import functools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xla_golden.commands.explain import samples
from xla_golden.commands.explain.samples import Sample
from xla_golden.commands.hunt import pieces, undefined
from xla_golden.commands.hunt.builder import Builder, array_shape, dims_of, type_of
from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files import generated
from xla_golden.frontends.hlo_files.propagation import parameter_needs
from xla_golden.native import toolbox
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.generate import generate
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos import proto, rounding, surgery
from xla_golden.protos.proto import Instruction
from xla_golden.reference import binding, weakness
from xla_golden.store import golden_file
from xla_golden.workers.protocol import enter_stage

_TRIES = 12
#: A reduction can unroll a loop of this length.
_TRIPS = 4
_MOST_OPS, _MOST_FLOPS, _MOST_RANKED, _MOST_GROUPS = 60, 1e7, 1 << 13, 1024
_FLOAT_EDGES = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, math.inf, -math.inf, math.nan)
_LARGEST_CONSTANT = 1 << 12


@dataclass(frozen=True)
class Origin:
    """What a variant is made of."""

    #: The golden's file.
    golden: Path
    #: The kind of op to cut a piece around. Without one, the program stays whole.
    opcode: str = ""
    #: The piece of an earlier variant, to go on from.
    piece: bytes = b""


@dataclass(frozen=True)
class Variant:
    sample: Sample
    piece: bytes


def make(origin: Origin, seed: str) -> Iterator[Variant]:
    """Yields nothing if several tries give no variant with one right answer that is worth a run."""
    rng = random.Random(seed)
    for _ in range(_TRIES):
        enter_stage("making a variant")
        with contextlib.suppress(CaseError):
            yield _of_piece(origin, rng) if origin.opcode else _of_whole(origin.golden, rng)
            return


@functools.lru_cache(512)
def _flat(golden: Path) -> proto.Module:
    return toolbox.flatten(surgery.without_copies(proto.load(golden_file.read_module(golden))))


def _of_whole(path: Path, rng: random.Random) -> Variant:
    """It keeps its loops and its data, and is only called in another way."""
    module = _flat(path)
    is_plain = all(
        e.opcode != "custom-call" and not e.sharding.ByteSize() for e in proto.instructions(module)
    )
    _require_small(module, 5)
    if not is_plain or not all(map(surgery.is_static_array, proto.result_shapes(module))):
        raise CaseError("it has more than arrays and plain ops")
    golden = golden_file.read_golden(path)
    if not golden.has_data or golden.data.pins:
        raise CaseError("it has no data of its own")
    arguments = [golden.data.arrays[name] for name in golden.lowered.parameters]
    return Variant(_judged(*_called(module, arguments, 0, rng), rng), b"")


def _of_piece(origin: Origin, rng: random.Random) -> Variant:
    if origin.piece:
        piece = proto.load(origin.piece)
    else:
        piece = pieces.cut(_flat(origin.golden), origin.opcode, rng)
    piece = pieces.edited(piece, rng)
    _require_small(piece, 1)
    arguments, trips = _data_for(piece, rng), _TRIPS * (rng.random() < 0.12)
    if found := undefined.first_undefined(_unrolled(piece, trips), arguments):
        raise CaseError(found)
    return Variant(_judged(*_called(piece, arguments, trips, rng), rng), proto.dump(piece))


def _require_small(module: proto.Module, times: int) -> None:
    if surgery.size(module) > times * _MOST_OPS:
        raise CaseError("it has too many ops")
    by_id = {each.id: each for each in proto.instructions(module)}
    ranking = (e for e in by_id.values() if e.opcode in ("sort", "select-and-scatter"))
    if any(rounding.size(by_id[each.operand_ids[0]]) > _MOST_RANKED for each in ranking):
        raise CaseError("it may have too many ties to try")
    if any(max(e.feature_group_count, e.batch_group_count) > _MOST_GROUPS for e in by_id.values()):
        raise CaseError("XLA compiles each group of a convolution alone, which looks like a hang")
    if binding.cost(proto.dump(module)).get("flops", 0) > _MOST_FLOPS:
        raise CaseError("it takes too long")


def _data_for(piece: proto.Module, rng: random.Random) -> list[Array]:
    """They suit the ops that use them, apart from some edge values."""
    needs, arguments = parameter_needs(piece), []
    sizes = sorted({size for each in proto.instructions(piece) for size in each.shape.dimensions})
    has_edges, is_whole = rng.random() < 0.4, rng.random() < 0.3
    for number, shape in enumerate(piece.host_program_shape.parameters):
        dtype, seed = proto.numpy_dtype(shape.element_type), rng.getrandbits(31)
        made = generated.input_for(tuple(shape.dimensions), dtype, needs[number], seed)
        array = np.array(generate(made) if isinstance(made, Recipe) else made)
        edges: Sequence[float] = _FLOAT_EDGES[:6] if dtype.kind == "c" else _FLOAT_EDGES
        if not dtypes.is_inexact(dtype):
            low, high = dtypes.integer_range(dtype)
            near = (size + step for size in sizes for step in (-1, 0, 1))
            edges = [e for e in (low, high, high // 2 + 1, -1, 0, 1, 2, *near) if low <= e <= high]
        elif is_whole and dtype.kind != "c":  # so that sums are exact, and values tie
            array = np.asarray(np.ceil(3 * dtypes.widened(array)) + 0.0).astype(dtype)
        for _ in range(rng.choice((0, 1, 1, 3)) if has_edges else 0):
            array.flat[rng.randrange(array.size)] = rng.choice(edges)
        arguments.append(array)
    return arguments


def _call(new: Builder, module: proto.Module, arguments: list[Instruction]) -> list[Instruction]:
    called = [new.copy_of(module, module.entry_computation_id)]
    shape = module.host_program_shape.result
    value = new.editor.add("call", shape, arguments, called_computation_ids=called)
    return new.editor.elements(value) if shape.tuple_shapes else [value]


def _fed_back(arguments: list[Instruction], results: list[Instruction]) -> list[Instruction]:
    """Each result takes the place of the first argument that has its shape."""
    left, fed = list(results), []
    for each in arguments:
        same = next((result for result in left if _is_like(result.shape, each.shape)), each)
        left = [result for result in left if result is not same]
        fed.append(same)
    return fed


def _is_like(one: proto.Shape, other: proto.Shape) -> bool:
    return (one.element_type, one.dimensions) == (other.element_type, other.dimensions)


def _unrolled(piece: proto.Module, trips: int) -> proto.Module:
    """Gives the results of every trip of `_loop`."""
    new, results = Builder(), list[Instruction]()
    arguments = list(map(new.parameter, piece.host_program_shape.parameters))
    for _ in range(trips):
        results += (own := _call(new, piece, arguments))
        arguments = _fed_back(arguments, own)
    return toolbox.flatten(new.module(results)) if trips else piece


def _loop(
    new: Builder, piece: proto.Module, arguments: list[Instruction], trips: Instruction
) -> list[Instruction]:
    """Runs the piece again and again, on its own results."""
    shapes = proto.result_shapes(piece)
    blank = [new.filled(proto.type_name(each), each.dimensions, 0) for each in shapes]
    start = new.editor.tuple([new.constant("S32", 0), trips, *arguments, *blank])

    def body(inner: Builder, state: Instruction) -> Instruction:
        count, end, *given = inner.editor.elements(state)[: -len(shapes)]
        results, count = (
            _call(inner, piece, given),
            inner.like("add", count, inner.constant("S32", 1)),
        )
        return inner.editor.tuple([count, end, *_fed_back(given, results), *results])

    def goes_on(inner: Builder, state: Instruction) -> Instruction:
        count, end = inner.editor.elements(state)[:2]
        return inner.add("compare", "PRED", [], count, end, comparison_direction="LT")

    called = [new.computation([start.shape], each) for each in (body, goes_on)]
    return new.editor.elements(new.like("while", start, called_computation_ids=called))[
        -len(shapes) :
    ]


def _called(
    module: proto.Module, arrays: list[Array], trips: int, rng: random.Random
) -> tuple[proto.Module, list[Array]]:
    """Makes some arguments constants, gives some arrays other layouts, and may add a loop."""
    new, kept = Builder(), []
    constants, layouts = rng.choice((0, 0, 0, 0.3, 0.7)), rng.choice((0, 0, 0, 0.5))

    def argument(shape: proto.Shape, array: Array) -> Instruction:
        if array.size <= _LARGEST_CONSTANT and rng.random() < constants + 0.3 * (not array.ndim):
            return new.constant(proto.type_name(shape), array)
        kept.append(array)
        return laid_out(new.parameter(shape))

    def laid_out(value: Instruction) -> Instruction:
        if (rank := len(dims_of(value))) < 2 or rng.random() >= layouts:
            return value
        shape = array_shape(type_of(value), dims_of(value))
        shape.layout.minor_to_major[:] = rng.sample(range(rank), rank)
        fields = {"constrain_layout": True, "operand_shapes_with_layout": [shape]}
        fields |= {"custom_call_target": "LayoutConstraint", "custom_call_api_version": 1}
        return new.editor.add("custom-call", shape, [value], **fields)

    arguments = list(map(argument, module.host_program_shape.parameters, arrays))
    if trips:
        results = _loop(
            new, module, arguments, argument(array_shape("S32", []), np.array(trips, "int32"))
        )
    else:
        results = _call(new, module, arguments)
    made = toolbox.flatten(new.module(list(map(laid_out, results)), bare=len(results) == 1))
    return made, [kept[number] for number in surgery.without_unused_parameters(made)]


def _judged(module: proto.Module, arguments: list[Array], rng: random.Random) -> Sample:
    """Donates some arguments, and asks the reference."""
    toolbox.stablehlo_of(proto.dump(module))  # which holds it to the specification
    free, pairs = dict(enumerate(module.host_program_shape.parameters)), {}
    for index, shape in enumerate(proto.result_shapes(module) if rng.random() < 0.3 else ()):
        if (number := next((n for n, e in free.items() if _is_like(e, shape)), None)) is not None:
            pairs[index] = number
            del free[number]
            alias = {
                "output_shape_index": [index] * (len(proto.result_shapes(module)) > 1),
                "parameter_number": number,
            }
            module.input_output_alias.entries.add(**alias, kind="MAY_ALIAS")
    sample = samples.sample_of(module, arguments)
    lowered = sample.lowered
    aliases = {lowered.results[i]: lowered.parameters[n] for i, n in pairs.items()}
    sample = samples.with_expected_values(
        replace(sample, lowered=replace(lowered, aliases=aliases))
    )
    assert sample.expected is not None
    if len(weakness.blind_outputs(sample.expected["full"], lowered)) == len(lowered.results):
        raise CaseError("a wrong result could pass")
    return sample
