"""The golden's stored module through PJRT, with no TensorFlow."""

from typing import Any

from xla_golden.backends.pjrt import execution, private, route
from xla_golden.backends.pjrt.backend import PjrtBackend
from xla_golden.commands.bench.runtimes.base import Loaded, Subject


def load(subject: Subject) -> Loaded:
    backend, arrays = subject.backend, subject.golden.data.arrays
    assert isinstance(backend, PjrtBackend)
    with subject.timed("lower"):
        routed = route.routed(subject.golden.lowered)
    with subject.timed("compile"):
        compiled = backend.compile_routed(routed)
    signature = routed.signature
    buffers = [execution.on_device(arrays[name], compiled.device) for name in signature.parameters]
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
        figures = {"temp_bytes": compiled.costs().get("temp_bytes")}
        if peak := (compiled.device.memory_stats() or {}).get("peak_bytes_in_use"):
            figures["peak_bytes"] = int(peak)  # an accelerator's own memory
        return figures

    return Loaded(
        backend.target.compiler, call, lambda got: execution.fetched(signature, got), afterwards
    )
