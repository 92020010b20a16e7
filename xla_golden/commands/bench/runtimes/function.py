"""`tf.function` without XLA."""

from xla_golden.commands.bench.runtimes import graphs
from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.frontends.tensorflow import private


def load(subject: Subject) -> Loaded:
    trace, (_, function) = subject.traced, graphs.uncompiled(subject)
    captures = function.captured_inputs
    return Loaded(
        subject.backend.target.compiler,
        graphs.waiting(trace, lambda: private.call(function, trace.arguments, captures)),
        lambda returned: trace.outputs_of(returned, subject.updated),
        lambda: {"program": graphs.program_digest(subject)},
    )
