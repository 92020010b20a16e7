"""`tf.function(jit_compile=True)`, whose first call lowers and compiles."""

from typing import Any

from xla_golden.backends import dumps
from xla_golden.lowering import lower, private
from xla_golden.rewrites import proto
from xla_golden.runtimes import graphs
from xla_golden.runtimes.base import Loaded, Subject


def load(subject: Subject) -> Loaded:
    trace = graphs.python_trace(subject)

    def afterwards() -> dict[str, Any]:
        """A call does not say how long its steps took, so they are made again, one by one."""
        with subject.timed("lower"):
            lower.stage(trace, "hlo_serialized")
        with subject.timed("compile"):
            compiled = lower.stage(trace, "optimized_hlo_proto_serialized")
        return {
            "compile": max(subject.seconds["compile"] - subject.seconds["lower"], 0.0),
            "temp_bytes": dumps.temporary_bytes(proto.load_dump(compiled)),
        }

    return Loaded(
        subject.backend.target.compiler,
        graphs.waiting(
            trace, lambda: private.call(trace.function, trace.arguments, trace.captures)
        ),
        lambda returned: trace.outputs_of(returned, subject.updated),
        afterwards,
    )
