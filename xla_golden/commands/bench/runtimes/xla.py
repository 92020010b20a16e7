"""`tf.function(jit_compile=True)`, whose first call lowers and compiles."""

import time
from typing import Any

from xla_golden.backends import dumps
from xla_golden.commands.bench.runtimes import graphs
from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.frontends.tensorflow import lower, private
from xla_golden.protos import proto

_COMPILED = "optimized_hlo_proto_serialized"
#: Compiling cannot be had without lowering, and a difference of two single times is mostly noise.
_TRIES, _PATIENCE_SECONDS = 3, 3.0


def load(subject: Subject) -> Loaded:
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
