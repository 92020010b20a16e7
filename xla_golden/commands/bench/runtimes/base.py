"""The runtimes by name, what each is given, and what it gives back."""

import contextlib
import importlib.util
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from xla_golden.backends import registry as platforms
from xla_golden.backends.base import Backend, Platform
from xla_golden.commands.bench.measurements import UNCOMPILED
from xla_golden.errors import UsageError, suggestion
from xla_golden.numerics.dtypes import Arrays
from xla_golden.store.golden import Golden

if TYPE_CHECKING:
    from xla_golden.frontends.tensorflow.trace import Trace

_HERE = "xla_golden.commands.bench.runtimes"
_JITTED, _OP_BY_OP = f"{_HERE}.jax:load_jitted", f"{_HERE}.jax:load_op_by_op"


@dataclass(frozen=True)
class Runtime:
    """Holding one imports nothing: that happens in its worker."""

    name: str
    #: "module:function" that makes a `Loaded` of a `Subject`. What it raises is the reason.
    load: str
    #: Gives the device, and says whether the model is traced.
    platform: Platform
    #: XLA is held to the golden's budget and takes configs; the others get eager's allowance.
    kind: Literal["tensorflow", "xla", "peer"]
    #: The top-level modules that it needs, and the extra that has them.
    needs: tuple[str, ...] = ("tensorflow",)
    extra: str = ""
    #: "module:function" that takes the place of `load` for a JAX program, if the runtime has one.
    for_jax: str = ""


@dataclass(frozen=True)
class Subject:
    golden: Golden
    backend: Backend
    threads: int
    #: Loaded with the golden's data. None where the platform replays the stored module.
    trace: "Trace | None"
    #: By the name of a field of `Timing`.
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def traced(self) -> "Trace":
        assert self.trace is not None
        return self.trace

    @property
    def updated(self) -> list[str]:
        return [name for name in self.golden.lowered.aliases if name in self.traced.variables]

    @contextlib.contextmanager
    def timed(self, step: Literal["lower", "compile", "first_call"]) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[step] = time.perf_counter() - started


@dataclass(frozen=True)
class Loaded:
    version: str
    #: Runs once, with the data already in place, and returns when the device has finished.
    call: Callable[[], Any]
    #: The outputs by name, from what the first call returned.
    outputs: Callable[[Any], Arrays]
    #: Called after the last round, where it can disturb no other figure. Gives fields of `Timing`.
    afterwards: Callable[[], Mapping[str, Any]] = dict


def _peer(name: str, *needs: str) -> Runtime:
    return Runtime(
        name, f"{_HERE}.{name}:load", platforms.CPU, "peer", ("tensorflow", *needs), "peers"
    )


def _pjrt(name: str) -> Runtime:
    return Runtime(
        name, f"{_HERE}.jax:load_module", platforms.platform_named(name), "xla", ("jax",), "pjrt"
    )


def runtimes() -> dict[str, Runtime]:
    listed = (
        Runtime(
            "eager",
            f"{_HERE}.tensorflow:load_eager",
            platforms.CPU,
            "tensorflow",
            for_jax=_OP_BY_OP,
        ),
        Runtime(UNCOMPILED, f"{_HERE}.tensorflow:load_function", platforms.CPU, "tensorflow"),
        Runtime("xla", f"{_HERE}.tensorflow:load_xla", platforms.CPU, "xla", for_jax=_JITTED),
        _pjrt("pjrt-cpu"),
        _peer("litert", "ai_edge_litert"),
        _peer("onnxruntime", "onnxruntime", "tf2onnx"),
        _peer("iree", "iree"),
        Runtime(
            "eager-gpu",
            f"{_HERE}.tensorflow:load_eager",
            platforms.GPU,
            "tensorflow",
            for_jax=_OP_BY_OP,
        ),
        Runtime(
            f"{UNCOMPILED}-gpu", f"{_HERE}.tensorflow:load_function", platforms.GPU, "tensorflow"
        ),
        Runtime("xla-gpu", f"{_HERE}.tensorflow:load_xla", platforms.GPU, "xla", for_jax=_JITTED),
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
