"""The frameworks that trace programs. On `cpu` and `gpu`, each brings its own build of XLA."""

import contextlib
import enum
import json
import os
from pathlib import Path

_JAX_TARGETS = "jax-"


class Framework(enum.StrEnum):
    TENSORFLOW = "TensorFlow"
    JAX = "JAX"

    @classmethod
    def of(cls, compiler: str) -> "Framework":
        """Returns the one that brings a compiler such as "jaxlib 0.10.2"."""
        return cls.JAX if compiler.startswith("jaxlib") else cls.TENSORFLOW


def jax_target(target: str) -> str:
    """Returns the name of JAX's own XLA on the hardware of a target such as `cpu-x86_64`."""
    return _JAX_TARGETS + target


def without_framework(target: str | None) -> str | None:
    """Requiring `cpu-x86_64` also requires `jax-cpu-x86_64`, of the cases that JAX traces."""
    return target and target.removeprefix(_JAX_TARGETS)


def keras_uses_jax() -> bool:
    """Whether Keras will choose JAX as its backend. Does not import it."""
    chosen = os.environ.get("KERAS_BACKEND")
    with contextlib.suppress(OSError, ValueError, AttributeError):
        home = Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras")
        chosen = chosen or json.loads((home / "keras.json").read_bytes()).get("backend")
    return chosen == "jax"
