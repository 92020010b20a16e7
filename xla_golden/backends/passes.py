"""The names of a compiler's passes. XLA itself ignores a name that it does not know."""

import re
from collections.abc import Iterable
from pathlib import Path

_NAMING = ("--xla_disable_hlo_passes=", "--xla_enable_hlo_passes_only=")
_DUMP = re.compile(r"\.\d{4}\.(.+?)\.after_(.+)\.before_(.+?)\.txt$")


def named_in(flags: Iterable[str]) -> list[str]:
    lists = [flag.split("=", 1)[1].strip("\"'") for flag in flags if flag.startswith(_NAMING)]
    return [name for each in lists for name in each.split(",") if name]


def listing_flags(flags: Iterable[str], folder: Path) -> str:
    """XLA_FLAGS under which a compile runs every pass, and leaves a file in `folder` for each."""
    kept = [flag for flag in flags if not flag.startswith((*_NAMING, "--xla_dump_"))]
    # Under ".*", XLA dumps only after the passes that changed the program.
    return " ".join([*kept, f"--xla_dump_to='{folder}'", "--xla_dump_hlo_pass_re=.+"])


def listed_in(folder: Path) -> set[str]:
    """Passes and pipelines, as `spelled` gives them."""
    found = (_DUMP.search(path.name) for path in folder.iterdir())
    names = {name for match in found if match for name in match.groups()}
    return names - {"pipeline-start", "pipeline-end"}


def spelled(name: str) -> str:
    """As in the name of a dump."""
    return re.sub(r"[/\\\[\] ]", "_", name)
