"""How workers use a real GPU: how many share it, and without autotuning."""

import os

from xla_golden.backends import flags
from xla_golden.errors import UsageError

_WORKERS, _USUAL_WORKERS = "XLA_GOLDEN_GPU_WORKERS", 4
#: The rest is for each process's CUDA context and libraries, which no allocator counts.
_ALLOCATED = 0.8
_AUTOTUNE_LEVEL = "--xla_gpu_autotune_level="
#: XLA's own default.
FULL_AUTOTUNING = 4


def workers() -> int:
    """Returns how many workers may use this machine's GPU at once."""
    given = os.environ.get(_WORKERS) or str(_USUAL_WORKERS)
    if not given.isdecimal() or int(given) < 1:
        raise UsageError(f"{_WORKERS} is '{given}'. Set it to a number of workers, such as 1 or 8.")
    return int(given)


def memory_share() -> float:
    """Returns the fraction of the card's memory that one worker may allocate."""
    return _ALLOCATED / workers()


def with_memory_advice(message: str) -> str:
    """Adds the remedy to an error of XLA's, if that is about a lack of memory."""
    if "out of memory" not in message.lower() or workers() == 1:
        return message
    share = f"A worker gets {memory_share():.0%} of the card's memory"
    return f"{message} {share}; for more, set {_WORKERS}=1."


def default_autotuning(level: int = 0) -> None:
    """Sets the level unless a flag has. Call it before XLA reads its flags.

    The autotuner times several kernels and keeps the fastest, so with it the HLO and the rounding
    differ from run to run.
    """
    if not any(flag.startswith(_AUTOTUNE_LEVEL) for flag in flags.in_force()):
        os.environ["XLA_FLAGS"] = " ".join([*flags.in_force(), f"{_AUTOTUNE_LEVEL}{level}"])
