"""Compiles the stored module for one PJRT device, and runs it there."""

import contextlib
import importlib.metadata
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jaxlib.version
from jax.extend.mlir import ir

from xla_golden.backends import gpu as gpus
from xla_golden.backends.base import Memory, Optimized, Target, gpu_precision, slug
from xla_golden.backends.pjrt import execution, private, route, sharded, splits
from xla_golden.cases import versions
from xla_golden.errors import CompileError, UnsupportedError, UsageError
from xla_golden.native import messages
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered, raised

COMPILER = f"jaxlib {jaxlib.version.__version__}"
_SELF_TEST = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
#: How a plugin says that the program did not get from StableHLO back to HLO.
_LOST_ON_THE_WAY = re.compile(
    "can't be translated to XLA HLO|failed to legalize|Failed to serialize StableHLO"
    "|Unable to convert (MHLO|StableHLO)"
)


def cpu() -> "PjrtBackend":
    return PjrtBackend(first_device("cpu", "pjrt-cpu"), cpu_target(), private.host_devices)


def gpu(platform: str = "pjrt-gpu", kinds: str = "cuda") -> "PjrtBackend":
    remedy = "It needs an NVIDIA GPU, its driver and: pip install 'jax[cuda12]'"
    gpus.default_autotuning()
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses both of its names at once
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", str(gpus.memory_share()))
    device = first_device(kinds, platform, remedy)
    precision = gpu_precision(int(str(device.compute_capability).split(".")[0]))
    return PjrtBackend(device, Target(f"pjrt-gpu-{slug(device.device_kind)}", COMPILER, precision))


def tpu() -> "PjrtBackend":
    remedy = "It needs a TPU host and: pip install 'jax[tpu]'"
    if not private.tpu_chips():  # loaded anywhere else, libtpu asks the network for a TPU
        raise UsageError(f"Platform 'pjrt-tpu' is not available: there is no TPU. {remedy}")
    device = first_device("tpu", "pjrt-tpu", remedy)
    return PjrtBackend(device, Target(f"pjrt-{slug(device.device_kind)}", tpu_compiler(), "tpu"))


def tpu_compiler() -> str:
    """Names jaxlib and libtpu, which holds the TPU's XLA and has versions of its own."""
    with contextlib.suppress(ImportError):
        packaged = importlib.import_module("libtpu").get_library_path()
        # Another library, which this variable can name, does not say what version it is.
        if os.environ.get("TPU_LIBRARY_PATH", packaged) == packaged:
            return f"{COMPILER}, libtpu {importlib.metadata.version('libtpu')}"
    return COMPILER


def cpu_target() -> Target:
    return Target(f"pjrt-cpu-{os.uname().machine}", COMPILER)


def require_recent_jaxlib() -> None:
    if not versions.contains(">=0.10", COMPILER):
        raise UsageError(f"{COMPILER} is too old. Run: pip install 'xla-golden[pjrt]'")


def configure(kind: str) -> None:
    """Lets JAX start this kind of device alone, so that it cannot fall back to another."""
    require_recent_jaxlib()
    jax.config.update("jax_platforms", kind)
    jax.config.update("jax_enable_x64", True)


def first_device(kind: str, platform: str, remedy: str = "") -> Any:
    configure(kind)
    try:
        return jax.local_devices(backend=kind.partition(",")[0])[0]
    except (RuntimeError, AssertionError) as error:  # the second, where no backend is left
        cause = str(error).partition(" (set JAX_PLATFORMS")[0] or "JAX finds no such device"
        raise UsageError(f"Platform '{platform}' is not available: {cause}. {remedy}") from error


@dataclass(frozen=True)
class PjrtBackend:
    pjrt_device: Any
    target: Target
    #: Gives at least so many devices if it can. By default there are those beside `pjrt_device`.
    find_devices: Callable[[int], Sequence[Any]] | None = None
    compile_options: Callable[[], Any] = private.jax_options
    device = None

    def self_test(self) -> None:
        with private.mlir_context():
            private.compile_for(
                self.pjrt_device, ir.Module.parse(_SELF_TEST), self.compile_options()
            )

    def compile(self, lowered: Lowered, trace: object = None) -> "Compiled":
        private.load_lapack_for(lowered.module)
        return self.compile_routed(route.routed(lowered))

    def splits(self, lowered: Lowered, devices: int, seed: str = "") -> dict[str, Lowered]:
        if route.routed(lowered).devices > 1:
            return {"": lowered}
        self.devices(devices)
        if private.has_dynamic_shapes(lowered.module):
            raise UnsupportedError("it has dynamic shapes, which XLA's partitioner does not take")
        if seed:
            return {"a random split": splits.at_random(lowered, devices, seed)}
        return splits.splits(lowered, devices)

    def devices(self, count: int) -> tuple[Any, ...]:
        """Raises `UnsupportedError` if there are not so many."""
        if count == 1:
            return (self.pjrt_device,)
        find = self.find_devices or (lambda _: self.pjrt_device.client.devices())
        if len(found := find(count)) < count:
            raise UnsupportedError(f"it needs {count} devices, and the platform has {len(found)}")
        return tuple(found[:count])

    def compile_routed(self, routed: route.Routed) -> "Compiled":
        devices, options = self.devices(routed.devices), self.compile_options()
        try:
            if len(devices) > 1:
                executable = private.compile_partitioned(
                    devices, routed.module, routed.shardy, options
                )
            else:
                executable = private.compile_for(self.pjrt_device, routed.module, options)
        except jax.errors.JaxRuntimeError as error:
            if _LOST_ON_THE_WAY.search(str(error)):
                raise UnsupportedError(
                    f"its StableHLO cannot be converted back to HLO: {messages.summary(error)}"
                ) from error
            raise CompileError(f"XLA refuses it: {messages.summary(error)}") from error
        return Compiled(executable, devices, routed.signature)


@dataclass(frozen=True)
class Compiled:
    executable: Any
    devices: tuple[Any, ...]
    signature: execution.Signature

    @property
    def device(self) -> Any:
        return self.devices[0]

    def run(self, arrays: Arrays) -> Arrays:
        try:
            if len(self.devices) > 1:
                return sharded.run(self.executable, self.devices, self.signature, arrays)
            return execution.run(self.executable, self.device, self.signature, arrays)
        except jax.errors.JaxRuntimeError as error:
            if outcome := raised(str(error)):
                return outcome
            message = f"XLA cannot run it: {messages.summary(error)}"
            on_gpu = self.device.platform == "gpu"
            raise CompileError(gpus.with_memory_advice(message) if on_gpu else message) from error

    def optimized(self) -> Optimized:
        memory = None
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # not every plugin knows
            stats = self.executable.get_compiled_memory_stats()
            parts = ("argument", "output", "temp", "alias")
            memory = Memory(*(int(getattr(stats, f"{each}_size_in_bytes")) for each in parts))
        costs = {"temp_bytes": memory.temporaries} if memory else {}
        split = private.shardings(self.executable) if len(self.devices) > 1 else ((), ())
        return Optimized(private.text(self.executable), costs, memory=memory, shardings=split)
