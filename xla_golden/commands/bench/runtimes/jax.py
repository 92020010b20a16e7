"""A JAX program under `jax.jit`, and op by op. The other runtimes take only TensorFlow's."""

from typing import Any

import jax

from xla_golden.backends.pjrt.backend import Compiled
from xla_golden.commands.bench.runtimes import pjrt
from xla_golden.commands.bench.runtimes.base import Loaded, Subject


def compiled(subject: Subject, program: Any) -> Loaded:
    with subject.timed("lower"):
        lowered = program.lower()
    with subject.timed("compile"):
        executable = subject.backend.compile(lowered, program.function)
    assert isinstance(executable, Compiled)
    subject.seconds["trace"] = program.function.seconds
    return pjrt.loaded(executable, program.function.arrays, subject.backend.target.compiler)


def op_by_op(subject: Subject, program: Any) -> Loaded:
    trace = program.function
    arguments = trace.arguments()

    def call() -> Any:
        return jax.block_until_ready(trace.call_op_by_op(arguments))

    return Loaded(subject.backend.target.compiler, call, trace.outputs_of)
