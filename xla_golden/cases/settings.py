"""A project's settings; docs/reference/settings.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from xla_golden.cases.captures import Capture
from xla_golden.cases.frameworks import without_framework
from xla_golden.cases.limits import MESH
from xla_golden.numerics.compare import Precision

#: Whether a change of HLO fails, warns or is ignored.
HloMode = Literal["strict", "warn", "off"]
#: Of a config or platform. It becomes part of a file's name, where dots separate the parts.
NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*"
#: What is counted of an optimized program.
COSTS = (
    *("instructions", "fusions", "copies", "flops", "bytes-accessed", "temp-bytes", "peak-bytes"),
    "argument-bytes",
    *("collectives", "collective-bytes"),
)


@dataclass(frozen=True)
class Config:
    """Named compiler settings."""

    name: str = "default"
    #: As in XLA_FLAGS.
    flags: tuple[str, ...] = ()
    #: Flags that win even over the user's own XLA_FLAGS, for experiments.
    overrides: tuple[str, ...] = ()
    #: Over how many devices the stored module is partitioned.
    devices: int = 1


class Configs(dict[str, Config]):
    """Configs by name. It has `mesh-N` for every N, though it lists only one of them."""

    def __init__(self, own: Mapping[str, Config]) -> None:
        super().__init__({**BUILT_IN_CONFIGS, "mesh-4": self.__missing__("mesh-4"), **own})

    def __missing__(self, name: str) -> Config:
        if not (mesh := MESH.fullmatch(name)):
            raise KeyError(name)
        return Config(name, devices=int(mesh[1]))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or MESH.fullmatch(str(name)) is not None


BUILT_IN_CONFIGS = {
    config.name: config
    for config in (
        Config(),
        *(Config(f"O{n}", (f"--xla_backend_optimization_level={n}",)) for n in range(4)),
        Config("fast-math", ("--xla_cpu_enable_fast_math=true",)),
        Config(
            "strict-min-max",
            ("--xla_cpu_enable_fast_min_max=false", "--xla_gpu_enable_fast_min_max=false"),
        ),
        Config("sse4", ("--xla_cpu_max_isa=SSE4_2",)),
        Config("avx2", ("--xla_cpu_max_isa=AVX2",)),
        Config("no-algsimp", ("--xla_disable_hlo_passes=algsimp",)),
    )
}


@dataclass(frozen=True)
class OfflineDevice:
    """An accelerator to compile for without having it."""

    kind: Literal["gpu", "tpu"]
    #: A TPU's topology; a GPU's name among the known cards, or the file of its target config.
    description: str


@dataclass(frozen=True)
class Plugin:
    """A PJRT plugin."""

    #: The path of its shared library, from the project's root.
    library: str
    #: For creating its client, or its topology if it only compiles.
    options: Mapping[str, str | bool | int | float | list[int]] = field(default_factory=dict)
    #: Of its float32 matmuls; by default, that of the device that it finds.
    precision: Precision | None = None
    #: Whether only one process at a time can hold its device.
    exclusive: bool = False
    #: If given, it only compiles, for this device.
    offline: OfflineDevice | None = None


@dataclass(frozen=True)
class Requirement:
    """A target that must have a snapshot of every case, or of those with one of the tags."""

    target: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    root: Path
    models: Path
    goldens: Path
    #: Empty if the project names none; commands then use "cpu".
    platforms: tuple[str, ...] = ()
    required_targets: tuple[Requirement, ...] = ()
    #: Whether the project sets them itself. Only that makes the other targets optional.
    lists_required_targets: bool = False
    hlo: HloMode = "strict"
    #: Seconds for each stage of a case; the interpreter gets more for more work.
    timeout: float = 300.0
    #: Gigabytes for one worker; by default, three quarters of the machine's.
    memory_limit: float | None = None
    #: Whether pytest collects the cases. True wherever the settings table exists.
    pytest: bool = False
    #: Where case files find the project's own code.
    import_paths: tuple[Path, ...] = ()
    #: The project's own.
    configs: Mapping[str, Config] = field(default_factory=dict)
    #: The configs whose optimized HLO is kept; under the others only outputs are compared.
    snapshot_configs: tuple[str, ...] = ("default",)
    #: Each is the platform "offline-" and its name.
    offline: Mapping[str, OfflineDevice] = field(default_factory=dict)
    #: The percentage by which each of `COSTS` may exceed its snapshot's.
    max_growth: Mapping[str, float] = field(default_factory=dict)
    #: Each is the platform "pjrt-" and its name.
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    captures: Mapping[str, Capture] = field(default_factory=dict)

    def capture_of(self, case_id: str) -> str:
        """Returns the name of the capture that the case belongs to; empty if there is none."""
        return next((name for name, each in self.captures.items() if each.holds(case_id)), "")

    @property
    def has_cases(self) -> bool:
        """Whether there is a place to build cases from, and not only goldens."""
        return self.models.is_dir() or bool(self.captures)

    @property
    def all_configs(self) -> Mapping[str, Config]:
        return Configs(self.configs)

    @property
    def default_platforms(self) -> tuple[str, ...]:
        return self.platforms or ("cpu",)

    def targets_required_for(self, tags: tuple[str, ...]) -> list[str]:
        """Returns the targets that must check a case with these tags."""
        required = self.required_targets
        return [each.target for each in required if not each.tags or set(each.tags) & set(tags)]

    def requires(self, target: str, tags: tuple[str, ...]) -> bool:
        return without_framework(target) in map(without_framework, self.targets_required_for(tags))
