"""What PJRT runs: a JAX program, or the golden's stored module with no TensorFlow."""

import functools
from typing import Any

import jax

from xla_golden.backends.pjrt import execution, private, route
from xla_golden.backends.pjrt.backend import Compiled, PjrtBackend
from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.errors import UnsupportedError
from xla_golden.numerics.dtypes import Arrays


def load_jitted(subject: Subject, program: Any) -> Loaded:
    with subject.timed("lower"):
        lowered = program.lower()
    with subject.timed("compile"):
        executable = subject.backend.compile(lowered, program.function)
    assert isinstance(executable, Compiled)
    subject.seconds["trace"] = program.function.seconds
    return _loaded(executable, program.function.arrays, subject.backend.target.compiler)


def load_op_by_op(subject: Subject, program: Any) -> Loaded:
    trace = program.function
    arguments = trace.arguments()

    def call() -> Any:
        return jax.block_until_ready(trace.call_op_by_op(arguments))

    return Loaded(subject.backend.target.compiler, call, trace.outputs_of)


def load_module(subject: Subject) -> Loaded:
    backend = subject.backend
    assert isinstance(backend, PjrtBackend)
    with subject.timed("lower"):
        routed = route.routed(subject.golden.lowered)
    with subject.timed("compile"):
        compiled = backend.compile_routed(routed)
    return _loaded(compiled, subject.golden.data.arrays, backend.target.compiler)


def _loaded(compiled: Compiled, arrays: Arrays, version: str) -> Loaded:
    signature = compiled.signature
    if len(compiled.devices) > 1 or signature.donors:
        raise UnsupportedError("only a program for one device, which donates in place, is timed")
    place = functools.partial(execution.place, compiled.executable, signature)
    buffers = [
        execution.on_device(arrays[name], place(name, compiled.device))
        for name in signature.parameters
    ]
    donated = [
        (signature.parameters.index(parameter), signature.results.index(result))
        for result, parameter in signature.aliases.items()
    ]

    def call() -> list[Any]:
        results = private.execute(compiled.executable, buffers)
        for result in results:
            result.block_until_ready()
        for parameter, position in donated:
            buffers[parameter] = results[position]
        return results

    def afterwards() -> dict[str, Any]:
        figures = {"temp_bytes": compiled.optimized().costs.get("temp_bytes")}
        if peak := (compiled.device.memory_stats() or {}).get("peak_bytes_in_use"):
            figures["peak_bytes"] = int(peak)  # an accelerator's own memory
        return figures

    return Loaded(version, call, lambda got: execution.fetched(signature, got), afterwards)
