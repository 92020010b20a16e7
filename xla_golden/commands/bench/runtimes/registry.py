"""The runtimes by name. To add one, write its file and give it a line here."""

import importlib.util

from xla_golden.backends import registry as platforms
from xla_golden.commands.bench.measurements import UNCOMPILED
from xla_golden.commands.bench.runtimes.base import Runtime
from xla_golden.errors import UsageError, suggestion

_HERE = "xla_golden.commands.bench.runtimes"
_JITTED, _OP_BY_OP = f"{_HERE}.jax:compiled", f"{_HERE}.jax:op_by_op"


def _peer(name: str, *needs: str) -> Runtime:
    return Runtime(name, f"{_HERE}.{name}", platforms.CPU, "peer", ("tensorflow", *needs), "peers")


def _pjrt(name: str) -> Runtime:
    return Runtime(name, f"{_HERE}.pjrt", platforms.platform_named(name), "xla", ("jax",), "pjrt")


def runtimes() -> dict[str, Runtime]:
    listed = (
        Runtime("eager", f"{_HERE}.eager", platforms.CPU, "tensorflow", for_jax=_OP_BY_OP),
        Runtime(UNCOMPILED, f"{_HERE}.function", platforms.CPU, "tensorflow"),
        Runtime("xla", f"{_HERE}.xla", platforms.CPU, "xla", for_jax=_JITTED),
        _pjrt("pjrt-cpu"),
        _peer("litert", "ai_edge_litert"),
        _peer("onnxruntime", "onnxruntime", "tf2onnx"),
        _peer("iree", "iree"),
        Runtime("eager-gpu", f"{_HERE}.eager", platforms.GPU, "tensorflow", for_jax=_OP_BY_OP),
        Runtime(f"{UNCOMPILED}-gpu", f"{_HERE}.function", platforms.GPU, "tensorflow"),
        Runtime("xla-gpu", f"{_HERE}.xla", platforms.GPU, "xla", for_jax=_JITTED),
        _pjrt("pjrt-gpu"),
        _pjrt("pjrt-tpu"),
    )
    return {runtime.name: runtime for runtime in listed}


def named(name: str) -> Runtime:
    if name not in (known := runtimes()):
        raise UsageError(f"There is no runtime '{name}'. {suggestion(name, known)}")
    return known[name]


def missing(runtime: Runtime) -> str:
    """What to install, if anything. Imports nothing, since some peers send telemetry on import."""
    absent = [name for name in runtime.needs if importlib.util.find_spec(name) is None]
    if not absent:
        return ""
    if absent[0] == "tensorflow":
        return runtime.platform.install
    return f"Run: pip install 'xla-golden[{runtime.extra}]'"
