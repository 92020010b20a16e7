"""Lowers a function that the command ran, to all that a worker needs of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.capturing import calls, lookalikes, spool
from xla_golden.capturing.spool import LeftOut, Seen
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends.captured import Compiled, Values
from xla_golden.frontends.hlo_files import generated
from xla_golden.frontends.hlo_files.propagation import parameter_needs
from xla_golden.frontends.tensorflow import lower, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.frontends.tensorflow.traced import VERSIONS, TracedFunction
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.generate import generate, seed_of
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos import array_literals, proto


def capture(stem: str, function: Any, arguments: Sequence[Any]) -> None:
    """`arguments` are tensors, or else the specs of those that were inside a graph."""
    with private.without_tapes():
        trace = _traced(function, arguments)
        with_lines = lower.stage(trace, "hlo_serialized")
        lowered, _ = lower.lower(trace, proto.load(with_lines))
    module, data = proto.load(lowered.module), trace.data
    if calls.is_too_small(stem, ops := proto.count_ops(module)):
        spool.log(Seen(stem, spool.digest(lowered.module), LeftOut.SMALL))
        return
    arrays = {name: data.arrays[name] for name in lowered.parameters}
    if any(isinstance(each, tf.TensorSpec) for each in arguments):
        arrays |= _to_suit(module, arrays, set(data.inputs))
    moved, replaced = _take_constants_out(module)
    closed_over = [n for n in data.weights if n in arrays and n not in trace.variables]
    digests = calls.digests_of(moved | replaced)
    values: Values = calls.values_of(moved) | digests
    lowered = replace(lowered, module=proto.dump(module), parameters=(*lowered.parameters, *moved))
    structure = calls.structure_to_store(TracedFunction(trace).structure)
    key = spool.digest(lowered.module, lowered, digests, structure, calls.own_flags())
    if calls.is_new(key):
        weights = tuple(name for name in data.weights if name in arrays)
        calls.keep_program(key, Compiled(lowered, VERSIONS, structure, values, with_lines, weights))
    calls.keep_first(stem, key, ops, arrays, closed_over, calls.own_flags())


def _traced(function: Any, arguments: Sequence[Any]) -> Trace:
    """A variable among the arguments becomes a weight, as one that the function uses is."""
    places = [i for i, each in enumerate(arguments) if each.dtype != tf.resource]

    def call(*tensors: Any) -> Any:
        given = dict(enumerate(arguments)) | dict(zip(places, tensors, strict=True))
        captures = [] if len(given) == len(function.inputs) else function.captured_inputs
        return private.call(function, list(given.values()), captures)

    specs = [each for each in arguments if isinstance(each, tf.TensorSpec)]
    if any(each.dtype == tf.resource or not each.shape.is_fully_defined() for each in specs):
        raise CaseError(
            "a graph calls it with a variable, or with sizes that are not known. Give the outer "
            "tf.function jit_compile=True too"
        )
    inputs = (arguments[place] for place in places)
    tensors = [tf.ones(each.shape, each.dtype) if specs else each for each in inputs]
    return Trace(Program(tf.autograph.experimental.do_not_convert(call), tensors), "")


def _to_suit(module: proto.Module, arrays: dict[str, Array], unknown: set[str]) -> dict[str, Array]:
    """Returns inputs that meet the module's needs, since a graph does not show its own."""
    needs = parameter_needs(module)
    return {
        name: _made(generated.input_for(each.shape, each.dtype, needs[number], seed_of(name)))
        for number, (name, each) in enumerate(arrays.items())
        if name in unknown
    }


def _take_constants_out(module: proto.Module) -> tuple[dict[str, Array], dict[str, Array]]:
    """Returns those that became parameters, and those in loops, which got other values."""
    moved: dict[str, Array] = {}
    replaced: dict[str, Array] = {}
    entry = proto.entry(module)
    for computation in module.computations:
        for each in computation.instructions:
            if each.opcode != "constant" or not each.shape.dimensions:
                continue
            if not calls.must_leave_the_program(
                real := np.array(array_literals.read(each.literal))
            ):
                continue
            name = calls.constant_name(len(moved) + len(replaced))
            if computation.id != entry.id:
                replaced[name] = real
                array_literals.write(each.literal, each.shape, _made(lookalikes.like(real, name)))
                continue
            moved[name] = real
            each.ClearField("literal")
            each.opcode, each.parameter_number = "parameter", len(entry.program_shape.parameters)
            for signature in (entry.program_shape, module.host_program_shape):
                signature.parameters.append(each.shape)
                signature.parameter_names.append("")
    proto.renumber(module)
    return moved, replaced


def _made(value: Array | Recipe) -> Array:
    return generate(value) if isinstance(value, Recipe) else value
