"""What a runtime is given, and what it gives back."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from xla_golden.backends.base import Backend, Platform
from xla_golden.numerics.dtypes import Arrays
from xla_golden.store.golden import Golden

if TYPE_CHECKING:
    from xla_golden.frontends.tensorflow.trace import Trace


@dataclass(frozen=True)
class Runtime:
    """Holding one imports nothing: that happens in its worker."""

    name: str
    #: Has `load(subject: Subject) -> Loaded`. What that raises is shown as the reason.
    module: str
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
