"""IREE's CPU compiler, on TensorFlow's StableHLO."""

import re
from importlib import metadata
from typing import Any

import numpy as np
from iree import compiler, runtime

from xla_golden.commands.bench.runtimes.base import Loaded, Subject
from xla_golden.errors import UnsupportedError
from xla_golden.frontends.tensorflow import lower

#: StableHLO has no copy, and a reshape to the same shape is as much of a no-op.
_COPY = re.compile(r"mhlo\.copy (%[\w#]+)[^:\n]*: (tensor<[^\n]*>)")
_OPTIONS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-input-demote-f64-to-f32=false",
)


def load(subject: Subject) -> Loaded:
    trace = subject.traced
    lowered, _ = lower.lower(trace)
    with subject.timed("lower"):
        text = lower.stage(trace, "stablehlo").decode()
    text = _COPY.sub(r"stablehlo.reshape \1 : (\2) -> \2", text)
    try:
        with subject.timed("compile"):
            binary = compiler.compile_str(text, input_type="stablehlo", extra_args=_OPTIONS)
    except compiler.CompilerToolError as error:
        found = re.search(r"error: (.*)", str(error))
        raise UnsupportedError(found[1] if found else "its compiler crashed") from error
    runtime.flags.parse_flags(f"--task_topology_group_count={subject.threads}")
    config = runtime.Config("local-task")
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary)
    main = runtime.load_vm_module(module, config)["main"]
    arrays = trace.data.arrays
    buffers = [runtime.asdevicearray(config.device, arrays[name]) for name in lowered.parameters]

    def outputs(returned: Any) -> dict[str, Any]:
        results = returned if len(lowered.results) > 1 else [returned]
        return dict(zip(lowered.results, map(np.array, results), strict=True))

    return Loaded(f"iree {metadata.version('iree-base-compiler')}", lambda: main(*buffers), outputs)
