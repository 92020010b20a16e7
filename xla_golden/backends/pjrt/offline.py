"""The real GPU and TPU compilers, given a description of a device instead of the device."""

import importlib.util
import os
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import topologies

from xla_golden.backends.base import Target
from xla_golden.backends.pjrt import backend
from xla_golden.backends.pjrt.backend import COMPILER, PjrtBackend
from xla_golden.errors import UsageError
from xla_golden.native import messages

#: Without these, libtpu asks a cloud metadata server what it runs on, and reports its uptime.
#: They describe the host, not the target, so they are the same for every topology.
_TPU_WITHOUT_NETWORK = {
    "TPU_SKIP_MDS_QUERY": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
}
#: No chip is opened, so workers need not wait for each other's lock.
_TPU_SHARED = {"ALLOW_MULTIPLE_LIBTPU_LOAD": "1", "TPU_LOG_DIR": "disabled"}


def tpu(platform: str, topology: str) -> PjrtBackend:
    _require(platform, "libtpu")
    keep_libtpu_offline()

    def chips(_: int) -> Any:
        return topologies.get_topology_desc(topology, "tpu").devices

    return _backend(platform, chips, backend.tpu_compiler())


def keep_libtpu_offline() -> None:
    """Call it before libtpu is loaded to compile for a TPU that is not there."""
    os.environ.update(_TPU_WITHOUT_NETWORK | _TPU_SHARED)


def gpu(platform: str, target_config: str) -> PjrtBackend:
    _require(platform, "jax_cuda12_plugin", "jax_cuda13_plugin")

    def cards(count: int) -> Any:
        options = {"target_config": target_config, "topology": f"1x1x{count}"}
        return topologies.get_topology_desc("offline", "cuda", **options).devices

    return _backend(platform, cards, COMPILER)


def _require(platform: str, *any_of: str) -> None:
    if any(map(importlib.util.find_spec, any_of)):
        return
    host = os.uname()
    remedy = (
        "Run: pip install 'xla-golden[offline]'"
        if (host.sysname, host.machine) == ("Linux", "x86_64")
        else f"The extra `offline` is built for x86_64 Linux, not {host.machine} {host.sysname}."
    )
    raise UsageError(
        f"Platform '{platform}' is not available: {any_of[0]} is not installed. {remedy}"
    )


def _backend(platform: str, find_devices: Callable[[int], Any], compiler: str) -> PjrtBackend:
    backend.configure("cpu")
    try:
        device = find_devices(1)[0]
    except (jax.errors.JaxRuntimeError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"Platform '{platform}' is not available: its compiler does not take the device's "
            f"description. Check it in [tool.xla-golden.offline]. {messages.summary(error)}"
        ) from error
    return PjrtBackend(device, Target(platform, compiler, runs=False), find_devices)
