"""Every call into JAX that is not public API. They hold on jaxlib 0.10 and 0.11."""

from typing import Any

from jax._src import hardware_utils, lib
from jax._src.interpreters import mlir
from jaxlib import _jax, xla_client


def mlir_context() -> Any:
    """With the dialects that a converted module uses."""
    return mlir.make_ir_context()


def compile_for(device: Any, module: Any) -> Any:
    """Under XLA_FLAGS alone. For a device of a mere topology, the result cannot run."""
    client = device.client
    offline = isinstance(client, _jax.CompileOnlyPyClient)
    step = client.compile if offline else client.compile_and_load
    return step(module, _jax.DeviceList((device,)), _jax.CompileOptions())


def load(device: Any, serialized: bytes) -> Any:
    return device.client.deserialize_executable(serialized, _jax.DeviceList((device,)), None)


def execute(executable: Any, buffers: list[Any]) -> list[Any]:
    results = executable.execute_sharded(buffers).disassemble_into_single_device_arrays()
    return [only for (only,) in results]


def text(executable: Any, large_constants: bool = False) -> str:
    """The optimized HLO."""
    options = getattr(lib, "hlo", _jax).HloPrintOptions()
    options.print_large_constants = large_constants
    return str(executable.hlo_modules()[0].to_string(options))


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
