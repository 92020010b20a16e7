"""TensorFlow's own XLA: compiles the traced function as the user's call would."""

import os
from dataclasses import dataclass

import tensorflow as tf

from xla_golden.backends.base import Optimized, Target
from xla_golden.backends.dumps import Dumps
from xla_golden.errors import CompileError, UsageError
from xla_golden.lowering import lower, messages
from xla_golden.lowering.trace import CPU, Trace, require_tensorflow_backend
from xla_golden.rewrites import canonical, proto
from xla_golden.values import versions
from xla_golden.values.lowered import Arrays, HloText, Lowered

COMPILER = f"tensorflow {tf.__version__}"


def cpu() -> "TensorFlowBackend":
    return TensorFlowBackend(CPU, cpu_target(), Dumps())


def cpu_target() -> Target:
    return Target(f"cpu-{os.uname().machine}", COMPILER)


@dataclass(frozen=True)
class TensorFlowBackend:
    device: str
    target: Target
    #: None where XLA may already be running; the optimized HLO then costs further compiles.
    dumps: Dumps | None = None

    def __post_init__(self) -> None:
        require_tensorflow_backend()
        if not versions.contains(">=2.19", COMPILER):
            raise UsageError(f"{COMPILER} is too old. Install TensorFlow 2.19 to 2.22.")

    def self_test(self) -> None:
        with tf.device(self.device):
            tf.function(tf.identity, jit_compile=True, autograph=False)(tf.constant(1.0))

    def compile(self, lowered: Lowered, trace: Trace | None = None) -> "_Executable":
        """TensorFlow compiles in the first call, so the work is left to `run`."""
        if trace is None:
            raise TypeError("TensorFlow compiles a trace, and cannot take a stored module")
        return _Executable(lowered, trace, self.dumps)


class _Executable:
    def __init__(self, lowered: Lowered, trace: Trace, dumps: Dumps | None) -> None:
        self._lowered, self._trace, self._dumps = lowered, trace, dumps
        self._optimized: Optimized | None = None

    def run(self, arrays: Arrays) -> Arrays:
        self._trace.load(arrays)
        if self._dumps:
            self._dumps.clear()
        try:
            outputs = self._trace.run_compiled(list(self._lowered.aliases))
        except tf.errors.OpError as error:
            raise CompileError(f"XLA refuses it: {messages.summary(error)}") from error
        if self._dumps:
            self._optimized = self._dumps.take() or self._optimized
        self._trace.load(arrays)
        return outputs

    def optimized(self) -> Optimized:
        if self._optimized is None:
            module = lower.stage(self._trace, "optimized_hlo_serialized")
            text = lower.stage(self._trace, "optimized_hlo").decode(errors="replace")
            hlo = HloText(text, canonical.constant_digests(proto.load(module)))
            self._optimized = Optimized(hlo, module=module)
        return self._optimized
