"""JAX programs, and Keras models under its JAX backend. `private.py` has every private call."""

import functools
import sys
from dataclasses import replace

from xla_golden.cases.program import Program

_PACKAGES = {"jax", "jaxlib", "equinox", "flax"}


def takes(program: Program) -> bool:
    """Under Keras' JAX backend, it tries all that is not plainly TensorFlow's."""
    return is_jax(program) or (keras_is_on_jax() and "tensorflow" not in _packages(program))


def is_jax(program: Program) -> bool:
    """Whether it is a jitted function, or an object of JAX's, Equinox's or Flax's."""
    return not _PACKAGES.isdisjoint(_packages(program))


def can_trace(program: Program, case_id: str) -> bool:
    """Whether a function that TensorFlow has failed on would work under `jax.jit`."""
    if (jax := sys.modules.get("jax")) is None:
        return False
    from xla_golden.frontends.jax.trace import Trace

    try:
        Trace(replace(program, fn=jax.jit(program.fn), weights="stored"), case_id)
    except Exception:
        return False
    return True


def keras_is_on_jax() -> bool:
    keras = sys.modules.get("keras")
    return keras is not None and keras.backend.backend() == "jax"


def _packages(program: Program) -> set[str]:
    fn = program.fn
    while isinstance(fn, functools.partial):
        fn = fn.func
    kinds = type(getattr(fn, "__self__", fn)).__mro__
    return {each.__module__.partition(".")[0] for each in kinds}
