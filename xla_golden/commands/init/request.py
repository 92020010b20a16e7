"""What `init` asks a worker about a model, and what it hears back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ModelRequest:
    path: Path
    #: The case's name; by default, from the file's.
    name: str | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    inputs: Path | None = None
    signature: str | None = None
    #: Modules that define custom layers.
    imports: tuple[str, ...] = ()
    unsafe: bool = False
    #: "stored", "generated" or "file"; by default, by the file's size.
    weights: str | None = None

    @property
    def aliases(self) -> dict[str, str]:
        """What the case file calls each module, since it has a `model` and an `xg` of its own."""
        return {
            name: f"{name.replace('.', '_')}_module"
            if name.partition(".")[0] in ("model", "xg")
            else name
            for name in self.imports
        }


@dataclass(frozen=True)
class ModelFacts:
    #: Python for the list of its inputs; empty if they come from a file.
    inputs: str
    #: Python for each custom object, by name.
    custom_objects: Mapping[str, str]
