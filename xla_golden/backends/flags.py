"""The environment variables XLA_FLAGS and TF_XLA_FLAGS."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from xla_golden.errors import UsageError

#: Flags that say where to find or put things, or what to log.
_HARMLESS = re.compile(
    r"--xla_(dump_|enable_dumping|detailed_logging|force_host_platform_device_count"
    r"|gpu_cuda_data_dir|hlo_graph_|gpu_dump_)"
)
_FOR_A_CACHE = re.compile(r"--xla_gpu_\w*cache_(file|dir|mode)=")
_HOST_DEVICES = "--xla_force_host_platform_device_count="
_USUAL_HOST_DEVICES = 8


def for_the_reference() -> str:
    """Of the user's flags only the number of CPU devices, on which a case's mesh may depend."""
    return " ".join(flag for flag in in_force() if flag.startswith(_HOST_DEVICES))


def provide_host_devices() -> None:
    """Lets a JAX case make a mesh. Call it in a worker, before the case's file is imported."""
    if not for_the_reference():
        os.environ["XLA_FLAGS"] = " ".join([f"{_HOST_DEVICES}{_USUAL_HOST_DEVICES}", *in_force()])


def user_flags() -> str:
    return os.environ.get("XLA_FLAGS", "").strip()


def in_force(config: Sequence[str] = ()) -> list[str]:
    """Returns a config's flags and then the user's, so that the user's win."""
    return [*config, *_flags_in("XLA_FLAGS")]


def tensorflow_flags(caches: bool = True) -> str:
    """Returns TF_XLA_FLAGS; without `caches`, less the flags that let TensorFlow skip a compile."""
    given = _flags_in("TF_XLA_FLAGS")
    return " ".join(f for f in given if caches or not f.startswith("--tf_xla_persistent_cache"))


def _flags_in(variable: str) -> list[str]:
    """Reads an environment variable that holds flags, or the name of a file of them."""
    given = os.environ.get(variable, "").strip()
    if given and not given.startswith("--"):
        try:
            given = Path(given).read_text()
        except (OSError, ValueError) as error:
            raise UsageError(
                f"{variable} is neither flags, which start with --, nor a file: {error}"
            ) from error
    if stray := [word for word in split(given) if not word.startswith("--")]:
        raise UsageError(
            f"{variable} has '{stray[0]}', and XLA would ignore it and all that follows. "
            "Write each flag as --name=value."
        )
    return split(given)


def overridden(given: Sequence[str], overrides: Sequence[str]) -> list[str]:
    """An override replaces a flag of the same name, but adds to the disabled passes."""
    merged = list(given)
    for override in overrides:
        name = override.partition("=")[0]
        earlier = [flag for flag in merged if flag.partition("=")[0] == name]
        if name == "--xla_disable_hlo_passes":
            override = ",".join([override, *(flag.partition("=")[2] for flag in earlier)])
        merged = [*(flag for flag in merged if flag not in earlier), override]
    return merged


def split(flags: str) -> list[str]:
    """XLA also takes the name of a file of flags, which then counts as one flag."""
    return re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", flags)


def affecting_code(flags: str) -> list[str]:
    """The flags that may change a compiled program. A repeated one counts where it comes last."""
    last_first = dict.fromkeys(reversed(split(flags)))
    return [flag for flag in reversed(last_first) if not _HARMLESS.match(flag)]


def to_store(given: Iterable[str]) -> tuple[str, ...]:
    """Leaves out those that change no program, and those for a cache: a check compiles anew."""
    return tuple(each for each in affecting_code(" ".join(given)) if not _FOR_A_CACHE.match(each))
