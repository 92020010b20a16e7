"""Every call into JAX that is not public API. They hold on jaxlib 0.10 to 0.12."""

import functools
import importlib
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import hardware_utils
from jax._src.interpreters import mlir
from jax.experimental.layout import Layout
from jaxlib import _jax, xla_client

from xla_golden.frontends.jax.private import computation_of, text_of
from xla_golden.protos.lowered import HloText


def mlir_context() -> Any:
    """With the dialects that a converted module uses."""
    return mlir.make_ir_context()


def jax_options() -> Any:
    """Those with which JAX compiles. They hold jaxlib's default for every flag of XLA's."""
    return _jax.CompileOptions()


def plugin_options() -> Any:
    """These leave a plugin its own defaults, except that as in JAX, a maximum propagates NaN."""
    options = _jax.CompileOptions.ParseFromString(b"")
    options.num_replicas = options.num_partitions = 1
    options.env_option_overrides = [(f"xla_{k}_enable_fast_min_max", False) for k in ("cpu", "gpu")]
    return options


def compile_for(device: Any, module: Any, options: Any) -> Any:
    """For a device of a mere topology, the result cannot run."""
    return _compile([device], module, options)


def compile_partitioned(devices: Sequence[Any], module: Any, shardy: bool, options: Any) -> Any:
    """As JAX does it: a result without a sharding gets the one that the partitioner finds."""
    options.num_partitions = len(devices)
    ids = np.array([[device.id for device in devices]])
    options.device_assignment = _jax.DeviceAssignment.create(ids)
    build = options.executable_build_options
    build.use_spmd_partitioning, build.use_shardy_partitioner = True, shardy
    build.allow_spmd_sharding_propagation_to_output = [True]
    return _compile(devices, module, options)


def _compile(devices: Sequence[Any], module: Any, options: Any) -> Any:
    client = devices[0].client
    offline = isinstance(client, _jax.CompileOnlyPyClient)
    step = client.compile if offline else client.compile_and_load
    return step(module, _jax.DeviceList(tuple(devices)), options)


@functools.cache
def host_devices(count: int) -> list[Any]:
    """Starts a CPU client of its own, with so many devices."""
    return list(xla_client.make_cpu_client(num_devices=count).local_devices())


def load_lapack_for(module: bytes) -> None:
    """JAX does this only when it lowers a call to LAPACK. Without it, such a call crashes."""
    if b"lapack_" in module:
        importlib.import_module("jaxlib.cpu._lapack").initialize()


def devices_of(executable: Any) -> tuple[Any, ...]:
    """In the order of its partitions."""
    return tuple(executable.local_devices())


def parameter_layout(executable: Any, number: int) -> Any:
    return Layout.from_pjrt_layout(executable.get_parameter_layouts()[number])


def shardings(executable: Any) -> tuple[list[str], list[str]]:
    """HLO's text for the sharding of each parameter, and of each result."""
    sides = executable.get_parameter_shardings(), executable.get_output_shardings()
    given, returned = ([str(xla_client.HloSharding.from_proto(e)) for e in s or ()] for s in sides)
    return given, returned


def replicated() -> Any:
    return xla_client.HloSharding.replicate().to_proto()


def to_hlo(module: Any) -> bytes:
    """Converts StableHLO to an HloModuleProto."""
    return bytes(computation_of(module).as_serialized_hlo_module_proto())


def outline(module: bytes) -> str:
    """The text of an HloModuleProto, without metadata and large constants."""
    return str(xla_client.XlaComputation(module).as_hlo_text())


def has_dynamic_shapes(module: bytes) -> bool:
    return re.search(r"\w\[(\d+,)*<=", outline(module)) is not None


def shapes(module: bytes) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
    """The shapes of an HloModuleProto's parameters and results."""
    signature = xla_client.XlaComputation(module).program_shape()
    result = signature.result_shape()
    results = result.tuple_shapes() if result.is_tuple() else [result]
    return [each.dimensions() for each in signature.parameter_shapes()], [
        each.dimensions() for each in results
    ]


def load(device: Any, serialized: bytes) -> Any:
    return device.client.deserialize_executable(serialized, _jax.DeviceList((device,)), None)


def execute(executable: Any, buffers: list[Any]) -> list[Any]:
    return [only for (only,) in execute_on_all(executable, buffers)]


def execute_on_all(executable: Any, arguments: list[Any]) -> list[list[Any]]:
    """Takes an array for each parameter, and returns for each result the buffer of each device."""
    return list(executable.execute_sharded(arguments).disassemble_into_single_device_arrays())


def joined(buffers: list[Any]) -> Any:
    """Makes one argument of a buffer on each device. The executable looks only at the buffers."""
    mesh = jax.sharding.Mesh([each.device for each in buffers], "device")
    sharding = jax.NamedSharding(mesh, jax.P(), memory_kind=buffers[0].sharding.memory_kind)
    return jax.make_array_from_single_device_arrays(buffers[0].shape, sharding, buffers)


def text(executable: Any) -> HloText:
    """The optimized HLO."""
    return text_of(executable.hlo_modules()[0])


def tpu_chips() -> int:
    """Read from the PCI bus, without loading libtpu."""
    return int(hardware_utils.num_available_tpu_chips_and_device_id()[0])


def plugin_device(name: str, library: str, options: dict[str, Any]) -> Any:
    """Loads a PJRT plugin, and returns its first device."""
    _load_plugin(name, library)
    devices = xla_client.make_c_api_client(name, options).local_devices()
    if not devices:
        raise RuntimeError("the plugin finds no device")
    return devices[0]


def described_plugin_device(name: str, library: str, topology: str, options: dict[str, Any]) -> Any:
    """Loads a PJRT plugin, and returns the first device of a topology, which can only compile."""
    api = _load_plugin(name, library)
    described = xla_client.make_c_api_device_topology(api, topology, **options)
    return described._make_compile_only_devices()[0]


def _load_plugin(name: str, library: str) -> Any:
    api = xla_client.load_pjrt_plugin_dynamically(name, library)
    xla_client.initialize_pjrt_plugin(name)
    return api
