"""TensorFlow eagerly, as a `tf.function` and under XLA; and what the peers start from."""

import contextlib
import hashlib
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from xla_golden.backends import dumps
from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.errors import CaseError, UnsupportedError
from xla_golden.frontends.base import CPU
from xla_golden.frontends.tensorflow import eager, lower, private
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics.dtypes import Arrays
from xla_golden.numerics.generate import digest
from xla_golden.protos import proto

_COMPILED = "optimized_hlo_proto_serialized"
#: Compiling cannot be had without lowering, and a difference of two single times is mostly noise.
_TRIES, _PATIENCE_SECONDS = 3, 3.0


def load_eager(subject: Subject) -> Loaded:
    trace = subject.traced
    fn, arguments = trace.program.fn, trace.nested(trace.arguments)
    tf.config.run_functions_eagerly(True)

    def outputs(_: Any) -> Arrays:
        """From a run that also makes sure that no part of it was compiled."""
        run = eager.run_eagerly(trace, subject.updated)
        if run.outputs is None:
            raise UnsupportedError(run.unavailable or run.raised)
        if run.borrowed or run.calls_compiled:
            part = f"{run.borrowed[0]} op" if run.borrowed else "function with jit_compile=True"
            raise UnsupportedError(f"its {part} runs only under XLA")
        return run.outputs

    call = waiting(trace, lambda: trace.program.call(fn, arguments))
    return Loaded(subject.backend.target.compiler, call, outputs)


def load_function(subject: Subject) -> Loaded:
    trace, (_, function) = subject.traced, uncompiled(subject)
    captures = function.captured_inputs
    return Loaded(
        subject.backend.target.compiler,
        waiting(trace, lambda: private.call(function, trace.arguments, captures)),
        lambda returned: trace.outputs_of(returned, subject.updated),
        lambda: {"program": program_digest(subject)},
    )


def load_xla(subject: Subject) -> Loaded:
    trace = subject.traced

    def afterwards() -> dict[str, Any]:
        """A call does not say how long its steps took, so they are made again, one by one."""
        lowering: list[float] = []
        both: list[float] = []
        while len(both) < _TRIES and sum(both) < _PATIENCE_SECONDS:
            for stage, times in (("hlo_serialized", lowering), (_COMPILED, both)):
                started = time.perf_counter()
                compiled = lower.stage(trace, stage)
                times.append(time.perf_counter() - started)
        return {
            "lower": min(lowering),
            "compile": min(both) - min(lowering) if min(both) > min(lowering) else None,
            "temp_bytes": dumps.memory_of(proto.load_dump(compiled)).temporaries,
        }

    return Loaded(
        subject.backend.target.compiler,
        waiting(trace, lambda: private.call(trace.function, trace.arguments, trace.captures)),
        lambda returned: trace.outputs_of(returned, subject.updated),
        afterwards,
    )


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
