"""Any PJRT plugin's shared library, as `[tool.xla-golden.plugins]` names it."""

import json
import os
from pathlib import Path
from typing import Any

import jax

from xla_golden.backends.base import Target, gpu_precision, slug
from xla_golden.backends.pjrt import backend, offline, private
from xla_golden.backends.pjrt.backend import PjrtBackend
from xla_golden.cases import versions
from xla_golden.errors import UsageError
from xla_golden.native import messages
from xla_golden.numerics.compare import Precision


def load(
    platform: str, library: str, options: str, precision: Precision, kind: str, description: str
) -> PjrtBackend:
    """Starts the plugin with its `options`, which are JSON.

    With a `kind` of "gpu" or "tpu", it only compiles, for the device of that `description`.
    """
    backend.configure("cpu")
    given = json.loads(options)
    try:
        if kind == "tpu":
            offline.keep_libtpu_offline()
            device = private.described_plugin_device(platform, library, description, given)
        elif kind == "gpu":
            given = {"target_config": description, "topology": "1x1x1", **given}
            device = private.described_plugin_device(platform, library, "offline", given)
        elif Path(library).name.startswith("libtpu") and not private.tpu_chips():
            raise RuntimeError("there is no TPU")  # libtpu would ask the network for one
        else:
            device = private.plugin_device(platform, library, given)
    except (jax.errors.JaxRuntimeError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"Platform '{platform}' is not available: {messages.summary(error).rstrip('.')}. Check "
            "its entry in [tool.xla-golden.plugins]. If only the device is absent, add "
            'gpu = "h100" or tpu = "v5e:2x2" there to compile without it.'
        ) from error
    hardware = slug(device.device_kind) or "unknown"
    target = Target(
        f"{platform}-{os.uname().machine if hardware == 'cpu' else hardware}",
        f"{versions.PLUGIN} {Path(library).name}",
        precision or _precision(device),
        runs=not kind,
    )
    return PjrtBackend(device, target, compile_options=private.plugin_options)


def _precision(device: Any) -> Precision:
    """The device's precision, for the devices that are known."""
    if device.client.platform == "tpu":
        return "tpu"
    major = str(getattr(device, "compute_capability", "")).split(".")[0]
    return gpu_precision(int(major)) if major.isdigit() else "full"
