"""The lists of names with which a declaration or a rule is limited to platforms or configs."""

import re
from collections.abc import Sequence

#: One name, or several.
Names = str | Sequence[str]
#: The name of a config that partitions a program.
MESH = re.compile(r"mesh-([2-9]|[1-9][0-9]{1,2})")


def as_names(names: Names) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"expected a name or a list of names, got {names!r}")
    return listed


def admits(names: Sequence[str], name: str) -> bool:
    """Whether a limit takes in a name. "!name" leaves one out; with only those, the rest are in."""
    wanted = [each for each in names if not each.startswith("!")]
    return f"!{name}" not in names and (not wanted or name in wanted)
