"""Compiles the stored module for one PJRT device, and runs it there."""

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from typing import Any

import jax
import jaxlib.version
from jax.extend.mlir import ir

from xla_golden.backends.base import Optimized, Target, gpu_precision, slug
from xla_golden.backends.pjrt import execution, private, route
from xla_golden.cases import versions
from xla_golden.errors import CompileError, UnsupportedError, UsageError
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import HloText, Lowered

COMPILER = f"jaxlib {jaxlib.version.__version__}"
_SELF_TEST = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
_CONSTANT = re.compile(r"^\s*(?:ROOT )?%?([\w.-]+) = .*? constant\((.*?)\)(?:, \w+=.*)?$", re.M)
#: How a plugin says that the program did not get from StableHLO back to HLO.
_LOST_ON_THE_WAY = re.compile(
    "can't be translated to XLA HLO|failed to legalize|Failed to serialize StableHLO"
    "|Unable to convert (MHLO|StableHLO)"
)


def cpu() -> "PjrtBackend":
    return PjrtBackend(first_device("cpu", "pjrt-cpu"), cpu_target())


def gpu() -> "PjrtBackend":
    remedy = "It needs an NVIDIA GPU, its driver and: pip install 'jax[cuda12]'"
    device = first_device("cuda", "pjrt-gpu", remedy)
    precision = gpu_precision(int(str(device.compute_capability).split(".")[0]))
    return PjrtBackend(device, Target(f"pjrt-gpu-{slug(device.device_kind)}", COMPILER, precision))


def tpu() -> "PjrtBackend":
    remedy = "It needs a TPU host and: pip install 'jax[tpu]'"
    if not private.tpu_chips():  # loaded anywhere else, libtpu asks the network for a TPU
        raise UsageError(f"Platform 'pjrt-tpu' is not available: there is no TPU. {remedy}")
    os.environ.setdefault("ENABLE_RUNTIME_UPTIME_TELEMETRY", "0")
    device = first_device("tpu", "pjrt-tpu", remedy)
    return PjrtBackend(device, Target(f"pjrt-{slug(device.device_kind)}", COMPILER, "bfloat16"))


def cpu_target() -> Target:
    return Target(f"pjrt-cpu-{os.uname().machine}", COMPILER)


def configure(kind: str) -> None:
    """Lets JAX start this kind of device alone, so that it cannot fall back to another."""
    if not versions.contains(">=0.10", COMPILER):
        raise UsageError(f"{COMPILER} is too old. Run: pip install 'xla-golden[pjrt]'")
    jax.config.update("jax_platforms", kind)
    jax.config.update("jax_enable_x64", True)


def first_device(kind: str, platform: str, remedy: str = "") -> Any:
    configure(kind)
    try:
        return jax.local_devices(backend=kind)[0]
    except (RuntimeError, AssertionError) as error:  # the second, where no backend is left
        cause = str(error).partition(" (set JAX_PLATFORMS")[0] or "JAX finds no such device"
        raise UsageError(f"Platform '{platform}' is not available: {cause}. {remedy}") from error


@dataclass(frozen=True)
class PjrtBackend:
    pjrt_device: Any
    target: Target
    device = None

    def self_test(self) -> None:
        with private.mlir_context():
            private.compile_for(self.pjrt_device, ir.Module.parse(_SELF_TEST))

    def compile(self, lowered: Lowered, trace: object = None) -> "Compiled":
        return self.compile_routed(route.routed(lowered))

    def compile_routed(self, routed: route.Routed) -> "Compiled":
        try:
            executable = private.compile_for(self.pjrt_device, routed.module)
        except jax.errors.JaxRuntimeError as error:
            if _LOST_ON_THE_WAY.search(str(error)):
                raise UnsupportedError(
                    f"its StableHLO cannot be converted back to HLO: {summary(error)}"
                ) from error
            raise CompileError(f"XLA refuses it: {summary(error)}") from error
        return Compiled(executable, self.pjrt_device, routed.signature)


@dataclass(frozen=True)
class Compiled:
    executable: Any
    device: Any
    signature: execution.Signature

    def run(self, arrays: Arrays) -> Arrays:
        try:
            return execution.run(self.executable, self.device, self.signature, arrays)
        except jax.errors.JaxRuntimeError as error:
            raise CompileError(f"XLA cannot run it: {summary(error)}") from error

    def optimized(self) -> Optimized:
        text = private.text(self.executable)
        return Optimized(HloText(text, self._constants() if "{...}" in text else {}), self.costs())

    def _constants(self) -> dict[str, str]:
        """From text, since a replay machine has no protobuf."""
        return {
            name: hashlib.sha256(values.encode()).hexdigest()[:16]
            for name, values in _CONSTANT.findall(private.text(self.executable, True))
        }

    def costs(self) -> dict[str, int]:
        costs = {}
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # not every plugin has both
            costs["temp_bytes"] = int(
                self.executable.get_compiled_memory_stats().temp_size_in_bytes
            )
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            analysis = self.executable.cost_analysis()
            for name in ("flops", "bytes accessed"):
                if analysis.get(name, -1) >= 0:
                    costs[name.replace(" ", "_")] = int(analysis[name])
        return costs


def summary(error: Exception) -> str:
    return " ".join(str(error).split())[:600]
