"""A project's settings; docs/settings.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from xla_golden.values.verdict import HloMode


@dataclass(frozen=True)
class Config:
    """Named compiler settings."""

    name: str = "default"
    #: As in XLA_FLAGS.
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Requirement:
    """A target whose snapshot must exist: for every case, or for those with one of the tags."""

    target: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    root: Path
    models: Path
    goldens: Path
    platforms: tuple[str, ...] = ("cpu",)
    required_targets: tuple[Requirement, ...] = ()
    hlo: HloMode = "strict"
    #: Seconds for each stage of a case; the interpreter gets more for more work.
    timeout: float = 300.0
    #: Gigabytes for one worker; by default, three quarters of the machine's.
    memory_limit: float | None = None
    #: Whether pytest collects the cases. True wherever the settings table exists.
    pytest: bool = False
    #: Where case files find the project's own code.
    import_paths: tuple[Path, ...] = ()
    configs: Mapping[str, Config] = field(default_factory=dict)

    def requires(self, target: str, tags: tuple[str, ...]) -> bool:
        return any(
            each.target == target and (not each.tags or set(each.tags) & set(tags))
            for each in self.required_targets
        )
