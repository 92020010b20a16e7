"""The platforms by name."""

import pkgutil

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


def platforms() -> dict[str, Platform]:
    return {platform.name: platform for platform in (CPU, INTERPRETER)}


def platform_named(name: str) -> Platform:
    known = platforms()
    if name not in known:
        raise UsageError(f"There is no platform '{name}'. {suggestion(name, known)}")
    return known[name]


def start(platform: Platform) -> Backend:
    """Imports the platform's compiler, so it belongs in a worker."""
    try:
        backend: Backend = pkgutil.resolve_name(platform.backend)()
    except ImportError as error:
        raise UsageError(
            f"Platform '{platform.name}' is not available: {error}. Install what it needs."
        ) from error
    return backend
