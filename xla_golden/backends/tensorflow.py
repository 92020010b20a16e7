"""TensorFlow's own XLA: compiles the traced function as the user's call would."""

import os
from dataclasses import dataclass

import tensorflow as tf

from xla_golden.backends import flags
from xla_golden.backends import gpu as gpus
from xla_golden.backends.base import Executable, Optimized, Target, gpu_precision, slug
from xla_golden.backends.dumps import Dumps
from xla_golden.errors import CompileError, UnsupportedError, UsageError
from xla_golden.frontends.base import CPU, GPU, Traced, with_runs
from xla_golden.frontends.tensorflow import lower, private
from xla_golden.frontends.tensorflow.trace import Trace, require_supported_keras
from xla_golden.frontends.tensorflow.traced import VERSIONS
from xla_golden.native import messages, toolbox
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import canonical, one_device, proto
from xla_golden.protos.lowered import HloText, Lowered

COMPILER = VERSIONS["compiler"]


def gpu() -> "TensorFlowBackend":
    gpus.default_autotuning()
    dumps = Dumps()  # before anything can start XLA
    if not (cards := tf.config.list_physical_devices("GPU")):
        raise UsageError(
            "Platform 'gpu' is not available: TensorFlow finds no GPU. It needs an NVIDIA GPU, "
            "its driver and: pip install 'tensorflow[and-cuda]'"
        )
    private.limit_gpu_memory(gpus.memory_share())
    details = tf.config.experimental.get_device_details(cards[0])
    precision = gpu_precision(details.get("compute_capability", (0, 0))[0])
    if not tf.config.experimental.tensor_float_32_execution_enabled():
        precision = "full"
    name = f"gpu-{slug(details.get('device_name', 'unknown'))}"
    return TensorFlowBackend(GPU, Target(name, COMPILER, precision), dumps)


def cpu() -> "TensorFlowBackend":
    return TensorFlowBackend(CPU, _cpu_target(), Dumps())


def cpu_without_dumps() -> "TensorFlowBackend":
    """Returns `cpu` for a process in which XLA may have read its flags already."""
    if flags.tensorflow_flags() != flags.tensorflow_flags(caches=False):
        raise UsageError(
            "TF_XLA_FLAGS sets a persistent compilation cache, from which an older executable "
            "could run in place of the one under test. Take that flag out for these tests."
        )
    return TensorFlowBackend(CPU, _cpu_target())


def _cpu_target() -> Target:
    return Target(f"cpu-{os.uname().machine}", COMPILER)


@dataclass(frozen=True)
class TensorFlowBackend:
    device: str
    target: Target
    #: None where XLA may already be running; the optimized HLO then costs further compiles.
    dumps: Dumps | None = None

    def __post_init__(self) -> None:
        require_supported_keras()

    def self_test(self) -> None:
        with tf.device(self.device):
            double = tf.function(lambda x: x + x, jit_compile=True, autograph=False)
            place = double(tf.ones([4])).device
        if place != self.device:  # TensorFlow moves what it cannot place, and says nothing
            raise UsageError(f"TensorFlow was asked for {self.device}, and computed on {place}.")
        if self.dumps:
            self.dumps.clear()

    def compile(self, lowered: Lowered, trace: Trace | None = None) -> Executable:
        """TensorFlow compiles in the first call, so the work is left to `run`."""
        if one_device.devices_of(proto.load(lowered.module)) > 1:
            raise UnsupportedError(
                "it is sharded over several devices, and TensorFlow would compile it for one. "
                "Check it with --platform pjrt-cpu"
            )
        # The second is a program with a variable that TensorFlow keeps on the host.
        if trace is None or trace.device != self.device:
            return _BareExecutable(lowered, "CUDA" if self.device == GPU else "Host", self.dumps)
        return _Executable(lowered, trace, self.dumps)

    def run_first(self, program: Traced, arrays: Arrays) -> tuple[Lowered, Executable] | None:
        trace = program.function
        if not self.dumps or not isinstance(trace, Trace) or trace.device != self.device:
            return None
        self.dumps.clear()
        updated = list(trace.variables)
        try:
            returned, module = trace.call(), self.dumps.unoptimized()
            # Whatever happens now, TensorFlow will not compile it again, and leave another dump.
            optimized = self.dumps.take()
            lowered = (
                with_runs(lower.lower(trace, module)[0], program.program, program.data)
                if module
                else program.lower()
            )
            if one_device.devices_of(module or proto.load(lowered.module)) > 1:
                return None
            updated = list(lowered.aliases)
            first = arrays, trace.outputs_of(returned, updated)
        except tf.errors.OpError:
            return None
        finally:
            trace.prepare(updated)
            trace.load(arrays)
        return lowered, _Executable(lowered, trace, self.dumps, optimized, first)


class _BareExecutable:
    """A module with no TensorFlow function around it. Only C++ can hand that to the compiler."""

    def __init__(self, lowered: Lowered, platform: str, dumps: Dumps | None) -> None:
        self._lowered, self._platform, self._dumps = lowered, platform, dumps
        self._compiled = b""

    def run(self, arrays: Arrays) -> Arrays:
        arguments = [arrays[name] for name in self._lowered.parameters]
        results, self._compiled = toolbox.compile_and_run(
            self._lowered.module, arguments, self._platform
        )
        return dict(zip(self._lowered.results, results, strict=True))

    def optimized(self) -> Optimized | None:
        if self._dumps:
            return self._dumps.take()
        return Optimized(HloText(toolbox.text_of(self._compiled)), module=self._compiled)


@dataclass
class _Executable:
    _lowered: Lowered
    _trace: Trace
    _dumps: Dumps | None
    _optimized: Optimized | None = None
    #: The data and the outputs of a run that has been made already.
    _first: tuple[Arrays, Arrays] | None = None

    def run(self, arrays: Arrays) -> Arrays:
        first, self._first = self._first, None
        if first and self._optimized and all(first[0].get(n) is v for n, v in arrays.items()):
            return first[1]
        self._trace.load(arrays)
        if self._dumps:
            self._dumps.clear()
        try:
            outputs = self._trace.run_compiled(list(self._lowered.aliases))
        except tf.errors.OpError as error:
            message = f"XLA refuses it: {messages.summary(error)}"
            on_gpu = self._trace.device == GPU
            raise CompileError(gpus.with_memory_advice(message) if on_gpu else message) from error
        if self._dumps and self._optimized is None:
            self._optimized = self._dumps.take()
            if self._optimized is None:
                raise UsageError(
                    "XLA left no dump of a program that it ran, so it may not have compiled it. "
                    "Switch off any compilation cache, and see that the temporary folder has room."
                )
        self._trace.load(arrays)
        return outputs

    def optimized(self) -> Optimized:
        if self._optimized is None and self._dumps:  # it has no data, and so has not run
            self._dumps.clear()
            lower.stage(self._trace, "optimized_hlo")
            self._optimized = self._dumps.take()
        if self._optimized is None:
            module = lower.stage(self._trace, "optimized_hlo_serialized")
            text = lower.stage(self._trace, "optimized_hlo").decode(errors="replace")
            hlo = HloText(text, canonical.constant_digests(proto.load(module)))
            self._optimized = Optimized(hlo, module=module)
        return self._optimized
