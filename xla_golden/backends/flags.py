"""The XLA_FLAGS environment variable."""

import os
import re

#: Flags that say where to find or put things, or what to log.
_HARMLESS = re.compile(
    r"--xla_(dump_|enable_dumping|detailed_logging|force_host_platform_device_count"
    r"|gpu_cuda_data_dir|hlo_graph_|gpu_dump_)"
)


def user_flags() -> str:
    return os.environ.get("XLA_FLAGS", "").strip()


def split(flags: str) -> list[str]:
    """XLA also takes the name of a file of flags, which then counts as one flag."""
    return re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", flags)


def affecting_code(flags: str) -> list[str]:
    """The flags that may change a compiled program."""
    return [flag for flag in split(flags) if not _HARMLESS.match(flag)]
