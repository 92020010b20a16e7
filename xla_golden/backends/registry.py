"""The platforms by name."""

import pkgutil
from dataclasses import replace

from xla_golden.backends.base import Backend, Platform
from xla_golden.errors import UsageError, suggestion

_TENSORFLOW = {
    "TF_CPP_MIN_LOG_LEVEL": "1",
    # The same on every machine, so that results are; more than one, so that loops are split.
    "TF_NUM_INTRAOP_THREADS": "2",
    "TF_NUM_INTEROP_THREADS": "1",
}
CPU = Platform(
    "cpu",
    "xla_golden.backends.tensorflow:cpu",
    traces=True,
    preload=("xla_golden.backends.tensorflow",),
    environment=_TENSORFLOW,
)
INTERPRETER = Platform(
    "interpreter",
    "xla_golden.backends.interpreter.backend:Interpreter",
    preload=CPU.preload,
    environment=_TENSORFLOW,
)

#: JAX's own choice would load libtpu, which asks the network for a TPU. A backend picks anew.
_JAX = {"JAX_PLATFORMS": "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
PJRT_CPU = Platform(
    "pjrt-cpu",
    "xla_golden.backends.pjrt.backend:cpu",
    preload=("xla_golden.backends.pjrt.backend",),
    environment=_JAX,
    install="Run: pip install 'xla-golden[pjrt]'",
)
_BUILT_IN = (
    CPU,
    INTERPRETER,
    PJRT_CPU,
    replace(PJRT_CPU, name="pjrt-gpu", backend="xla_golden.backends.pjrt.backend:gpu"),
    replace(
        PJRT_CPU, name="pjrt-tpu", backend="xla_golden.backends.pjrt.backend:tpu", exclusive=True
    ),
)


def platforms() -> dict[str, Platform]:
    return {platform.name: platform for platform in _BUILT_IN}


def platform_named(name: str) -> Platform:
    known = platforms()
    if name not in known:
        raise UsageError(f"There is no platform '{name}'. {suggestion(name, known)}")
    return known[name]


def start(platform: Platform) -> Backend:
    """Imports the platform's compiler, so it belongs in a worker."""
    try:
        backend: Backend = pkgutil.resolve_name(platform.backend)(*platform.arguments)
    except ImportError as error:
        raise UsageError(
            f"Platform '{platform.name}' is not available: {error}. {platform.install}"
        ) from error
    return backend
