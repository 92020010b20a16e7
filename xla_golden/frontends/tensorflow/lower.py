"""Lowers a trace to the HLO module that the user's own call would compile."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.native import messages
from xla_golden.protos import canonical, proto
from xla_golden.protos.lowered import Lowered

_STATEFUL_RANDOM = ("rng", "rng-get-and-update-state")
#: No program's argument has this shape.
_MARKER_SHAPE = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3]


def lower(trace: Trace, dumped: proto.Module | None = None) -> tuple[Lowered, dict[str, str]]:
    """The module, and the digests of its constants under the names that its text will use.

    `dumped` is the module that a run has given to XLA, which saves lowering it again.
    """
    module = proto.load(stage(trace, "hlo_serialized")) if dumped is None else dumped
    refuse_stateful_random_ops(module)
    constants = canonical.constant_digests(module)
    parameters = _parameter_names(trace, module)
    aliased = {
        tuple(alias.output_shape_index): parameters[alias.parameter_number]
        for alias in module.input_output_alias.entries
    }
    results = [*trace.output_names, *(aliased[index] for index in sorted(aliased))]
    if not results:
        raise CaseError("the program returns no tensor and updates no variable: nothing to compare")
    if len(results) != len(proto.result_shapes(module)):
        raise CaseError(
            f"the program's outputs {results} cannot be matched with its HLO results; "
            "return plain tensors"
        )
    canonical.canonicalize(module, trace.rename)
    aliases = {name: name for name in results[len(trace.output_names) :]}
    return Lowered(proto.dump(module), tuple(parameters), tuple(results), aliases), constants


def stage(trace: Trace, name: str) -> bytes:
    """One of the stages of `experimental_get_compiler_ir`."""
    with trace.captures_on_device() as captures:
        return _stage(trace.function, trace.arguments, captures, trace.device, name)


def _stage(function: Any, arguments: Any, captures: Any, device: str, name: str) -> bytes:
    try:
        return private.compiler_ir(function, arguments, captures, device, name)
    except (ValueError, tf.errors.OpError) as error:
        raise CompileError(f"TensorFlow cannot lower it: {messages.summary(error)}") from error


def refuse_stateful_random_ops(module: proto.Module) -> None:
    for instruction in proto.instructions(module):
        if instruction.opcode in _STATEFUL_RANDOM:
            raise CaseError(
                f"the stateful random op {instruction.metadata.op_type or 'rng'} gives other "
                "numbers on every run. Use tf.random.stateless_* with a seed, a "
                "tf.random.Generator, or keras.random with a keras.random.SeedGenerator."
            )


def _parameter_names(trace: Trace, module: proto.Module) -> list[str]:
    """TensorFlow drops the empty and the shape-like tensors, and leaves no record of which."""
    shapes = [list(shape.dimensions) for shape in module.host_program_shape.parameters]
    slots, arrays = [*trace.input_names, *trace.capture_names], trace.data.arrays
    kept = [name for name in slots if name in trace.variables or arrays[name].size]
    if len(kept) != len(shapes):
        with trace.captures_on_device() as captures:
            survivors = _surviving(trace, captures, [n for n in slots if n not in trace.variables])
        kept = [name for name in slots if name in trace.variables or name in survivors]
    if [list(arrays[name].shape) for name in kept] != shapes:
        raise CaseError(
            f"the HLO parameters {shapes} cannot be matched with the program's inputs and "
            "weights; pass plain arrays, and report this to xla-golden"
        )
    return kept


def _surviving(trace: Trace, captures: Sequence[Any], tensors: Sequence[str]) -> set[str]:
    """Lowers a twin with a marker before each tensor, and sees which markers have a follower."""
    slots = [*trace.input_names, *trace.capture_names]
    values = dict(zip(slots, [*trace.arguments, *captures], strict=True))

    def twin(*interleaved: Any) -> Any:
        given = values | dict(zip(tensors, interleaved[1::2], strict=True))
        flat = [given[name] for name in slots]
        count = len(trace.input_names)
        return private.call(trace.function, flat[:count], flat[count:])

    marker = tf.zeros(_MARKER_SHAPE, tf.int8)
    arguments = [*(each for name in tensors for each in (marker, values[name])), marker]
    function = tf.function(twin, jit_compile=True, autograph=False)
    concrete = function.get_concrete_function(*map(tf.TensorSpec.from_tensor, arguments))
    module = proto.load(
        _stage(concrete, arguments, concrete.captured_inputs, trace.device, "hlo_serialized")
    )
    shapes = module.host_program_shape.parameters
    markers = [i for i, shape in enumerate(shapes) if list(shape.dimensions) == _MARKER_SHAPE]
    return {name for i, name in enumerate(tensors) if markers[i + 1] - markers[i] == 2}
