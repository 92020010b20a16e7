"""Eager TensorFlow."""

from typing import Any

import tensorflow as tf

from xla_golden.commands.bench.runtimes import graphs
from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.errors import UnsupportedError
from xla_golden.frontends.tensorflow import eager
from xla_golden.numerics.dtypes import Arrays


def load(subject: Subject) -> Loaded:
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

    call = graphs.waiting(trace, lambda: fn(*arguments))
    return Loaded(subject.backend.target.compiler, call, outputs)
