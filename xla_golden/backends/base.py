"""The interface that the interpreter and every platform offer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from xla_golden.cases.frameworks import Framework
from xla_golden.numerics.compare import Precision
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import HloText, Lowered
from xla_golden.verdict.finding import Fact

if TYPE_CHECKING:
    from xla_golden.frontends.base import Traced
    from xla_golden.frontends.tensorflow.trace import Trace


@dataclass(frozen=True)
class Platform:
    """How to start a backend. Holding one imports no compiler: that happens in a worker."""

    name: str
    #: "module:callable". Called with `arguments`, it gives the `Backend`, or raises
    #: `UsageError` with what to install.
    backend: str
    #: Whether it compiles a fresh trace of the model, and not the golden's stored module.
    traces: bool = False
    #: Modules that are imported once, before workers are forked. They must not start XLA.
    preload: tuple[str, ...] = ()
    #: Environment variables that must be set before those imports.
    environment: Mapping[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    #: What to do where a package that it imports is missing.
    install: str = "Install what it needs."
    #: False if XLA_FLAGS mean nothing to it; it then has only the default config.
    takes_flags: bool = True
    #: Whether only one process at a time can hold its device.
    exclusive: bool = False
    #: For a built-in platform, globs for the names that its target can have.
    targets: tuple[str, ...] = ()
    #: Changes when its compiler is rebuilt, where no package's version would tell.
    build: str = ""
    #: Whether its backend `Partitions`, so that it has the configs `mesh-N`.
    partitions: bool = False
    #: Where it traces, the framework whose programs it compiles.
    framework: Framework = Framework.TENSORFLOW
    #: Whether it runs on the machine's GPU, which only a few workers may share.
    uses_gpu: bool = False


@dataclass(frozen=True)
class Target:
    """What a backend turned out to be on this machine."""

    #: Names its snapshot file: a compiler and a kind of hardware, never a version.
    #: None if it has no optimized HLO of its own.
    name: str | None
    #: A package and its version, such as "tensorflow 2.22.0". Several are joined by ", ".
    compiler: str
    precision: Precision = "full"
    #: False if it only compiles.
    runs: bool = True


class Memory(NamedTuple):
    """What a compiled program needs on each device, in bytes."""

    arguments: int
    results: int
    temporaries: int
    #: Of the results, those that take over an argument's buffer.
    aliases: int

    @property
    def peak(self) -> int:
        """XLA's own figure of that name leaves the temporaries out on a CPU."""
        return self.arguments + self.results + self.temporaries - self.aliases


@dataclass(frozen=True)
class Optimized:
    """A compiled program, as its compiler describes it."""

    hlo: HloText
    #: Such as "temp_bytes". "flops" and "bytes_accessed" are counted from the text.
    costs: Mapping[str, int] = field(default_factory=dict)
    #: A serialized HloModuleProto.
    module: bytes | None = field(default=None, repr=False)
    memory: Memory | None = None
    #: On several devices, HLO's text for the sharding of each parameter, and of each result.
    shardings: tuple[Sequence[str], Sequence[str]] = ((), ())


class Observed(dict[str, Array]):
    """Outputs, from a runner that also saw what the run did to its buffers."""

    def __init__(self, outputs: Arrays, faults: tuple[Fact, ...]) -> None:
        super().__init__(outputs)
        self.faults = faults


class Executable(Protocol):
    def run(self, arrays: Arrays) -> Arrays:
        """The outputs for these inputs and weights, all by name. Leaves `arrays` as they are."""

    def optimized(self) -> Optimized | None:
        """Asked after `run`, if it runs at all. None fails a case that owes a snapshot."""


class Backend(Protocol):
    """Either step may raise `CompileError`, or `UnsupportedError` to have the case skipped."""

    @property
    def target(self) -> Target: ...

    @property
    def device(self) -> str | None:
        """The TensorFlow device to trace for, if the platform traces."""

    def self_test(self) -> None:
        """Called once per run and config, so that bad flags stop it before the first case."""

    def compile(self, lowered: Lowered, trace: "Trace | None" = None) -> Executable:
        """`trace` is the source of `lowered`, if the platform traces and it has one."""


@runtime_checkable
class RunsFirst(Protocol):
    """A backend that can take the lowered module from a run, which saves lowering it twice."""

    def run_first(self, program: "Traced", arrays: Arrays) -> tuple[Lowered, Executable] | None:
        """Compiles the program and runs it on `arrays`, which it has loaded.

        Returns None if it cannot, or if anything goes wrong: the usual steps then say what.
        """


@runtime_checkable
class CountsDevices(Protocol):
    """A backend that traces programs for several devices, and may have too few."""

    def require_devices(self, lowered: Lowered) -> None:
        """Raises `UnsupportedError` if it has fewer than the module needs."""


@runtime_checkable
class Partitions(Protocol):
    """A backend that can compile a program for several devices."""

    def splits(self, lowered: Lowered, devices: int, seed: str = "") -> Mapping[str, Lowered]:
        """Returns the program with its data split over the devices in a few ways, each named.

        One that has its own shardings keeps them, under an empty name. With a seed, there is one
        way, which splits any of its values at random.
        """


def slug(device_kind: str) -> str:
    """A device's name as part of a target's: "NVIDIA H200" gives "h200"."""
    return "-".join(re.findall("[a-z0-9]+", device_kind.lower())).removeprefix("nvidia-")


def gpu_precision(compute_capability: int) -> Precision:
    """From Ampere on, XLA multiplies float32 matrices in TensorFloat-32."""
    return "tf32" if compute_capability >= 8 else "full"
