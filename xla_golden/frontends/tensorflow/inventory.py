"""The ops, opcodes, dtypes and layers that TensorFlow offers, and those that a program uses."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework import kernels

from xla_golden.frontends.tensorflow import liveness
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.protos import proto
from xla_golden.protos.lowered import Lowered

_OPCODE = re.compile(r'V\(k\w+,[\s\\]*"([a-z0-9-]+)"')
_NO_ELEMENTS = ("TUPLE", "TOKEN", "OPAQUE_TYPE")


def opcodes() -> frozenset[str]:
    header = next(Path(tf.sysconfig.get_include()).glob("**/xla/hlo/ir/hlo_opcode.h"))
    return frozenset(_OPCODE.findall(header.read_text()))


def offered() -> dict[str, frozenset[str]]:
    # The first compilation registers XLA's kernels.
    tf.function(tf.negative, jit_compile=True)(tf.constant(1))
    registered = kernels.get_all_registered_kernels().kernel
    compilable = [kernel for kernel in registered if kernel.device_type == "XLA_CPU_JIT"]
    arguments = next(kernel for kernel in compilable if kernel.op == "_Arg")
    types = map(tf.as_dtype, arguments.constraint[0].allowed_values.list.type)
    return {
        "ops": frozenset(kernel.op for kernel in compilable if hasattr(tf.raw_ops, kernel.op)),
        "opcodes": opcodes(),
        "dtypes": frozenset(
            each.name
            for each in types
            if not each.is_quantized and each not in (tf.resource, tf.variant, tf.string)
        ),
        "layers": frozenset(each.__name__ for each in _layer_classes()),
    }


def in_module(lowered: Lowered) -> dict[str, frozenset[str]]:
    live = liveness.live_instructions(proto.load(lowered.module))
    types = {each.shape.element_type for each in live}
    return {
        "ops": frozenset(each.metadata.op_type for each in live) - {""},
        "opcodes": frozenset(each.opcode for each in live),
        "dtypes": frozenset(
            proto.numpy_dtype(each).name
            for each in types - {*map(proto.element_type, _NO_ELEMENTS)}
        ),
    }


def in_trace(
    trace: Trace, lowered: Lowered, layers: set[tuple[str, str]]
) -> dict[str, frozenset[str]]:
    """What only the trace can tell: the layers, and the ops that lower to no instruction."""
    module = proto.load(lowered.module)
    scopes = {
        scope
        for each in liveness.live_instructions(module)
        for scope in each.metadata.op_name.split("/")[:-1]
    }
    # For an op that left instructions, the module knows better whether they are live.
    visible = {each.metadata.op_type for each in proto.instructions(module)}
    return {
        "ops": frozenset(liveness.live_ops(trace, lowered) - visible),
        "layers": frozenset(kind for name, kind in layers if trace.rename(name) in scopes),
    }


@contextlib.contextmanager
def called_layers() -> Iterator[set[tuple[str, str]]]:
    """Collects the name and class of each of Keras' own layers that is called."""
    seen: set[tuple[str, str]] = set()
    own, original = _layer_classes(), keras.Layer.__call__

    def call(layer: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(layer) in own:
            seen.add((layer.name, type(layer).__name__))
        return original(layer, *arguments, **options)

    keras.Layer.__call__ = tf.autograph.experimental.do_not_convert(call)
    try:
        yield seen
    finally:
        keras.Layer.__call__ = original


def _layer_classes() -> set[type]:
    """Aliases such as `AvgPool2D` are the same class, and so count once."""
    classes = (each for each in vars(keras.layers).values() if isinstance(each, type))
    return {each for each in classes if issubclass(each, keras.Layer)} - {keras.Layer}
