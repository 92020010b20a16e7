"""What the runtimes that start from TensorFlow share."""

import contextlib
import hashlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from xla_golden.commands.bench.runtimes.base import Subject
from xla_golden.errors import CaseError, UnsupportedError
from xla_golden.frontends.base import CPU
from xla_golden.frontends.tensorflow import eager, lower, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics.generate import digest


def uncompiled(subject: Subject) -> tuple[Any, Any]:
    """A `tf.function` with no XLA in it, and its trace. Both take and return flat lists."""
    trace = subject.traced
    nested = eager.compiled_functions(trace.function.graph.as_graph_def())
    function = tf.function(
        lambda *tensors: list(trace.applied(tensors).values()), jit_compile=False, autograph=False
    )
    with tf.device(trace.device), private.inlining() if nested else contextlib.nullcontext():
        concrete = function.get_concrete_function(*specs(trace))
    if eager.compiled_functions(concrete.graph.as_graph_def()):
        raise UnsupportedError("it calls a saved or concrete function with jit_compile=True")
    return function, concrete


def frozen(subject: Subject) -> tuple[Any, Any]:
    """`uncompiled`, for a converter that makes constants of the weights."""
    if subject.updated:
        raise UnsupportedError("it updates variables, which the converter freezes")
    return uncompiled(subject)


def specs(trace: Trace) -> list[Any]:
    return [tf.TensorSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(trace.arguments)]


def waiting(trace: Trace, call: Callable[[], Any]) -> Callable[[], Any]:
    """On the CPU, a call returns when its work is done. On a GPU it has only been queued."""
    if trace.device == CPU:
        return call

    def waited() -> Any:
        with tf.device(trace.device):
            returned = call()
        tf.test.experimental.sync_devices()
        return returned

    return waited


def program_digest(subject: Subject) -> str:
    """With the data, which can decide how long a loop runs."""
    try:
        module = lower.lower(subject.traced)[0].module
    except CaseError:
        return ""
    arrays = "".join(map(digest, subject.golden.data.arrays.values()))
    return hashlib.sha256(module + arrays.encode()).hexdigest()[:16]
