"""A capture: a command whose compiled programs are cases. It is written in the settings."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.cases.declarations import Declarations

#: A program with fewer ops is left out, unless a setting says otherwise.
MIN_OPS = 4
#: The tag of every case whose golden may hold the command's real data, whatever their size.
KEPT_DATA = "kept-data"


@dataclass(frozen=True)
class Capture:
    #: Starts the ids of its cases.
    name: str
    #: `${NAME}` in a word stands for that environment variable.
    command: tuple[str, ...]
    #: Where the command runs, from the project's root.
    folder: str = "."
    keep_data: bool = False
    min_ops: int = MIN_OPS
    #: Counted with each trip of a scan. So many take the reference about a minute.
    max_ops: int = 500_000
    #: Whether to keep JAX's own functions too.
    jax_functions: bool = False
    #: What the arrays are that a function closes over. A check ignores a change in data.
    constants: Literal["program", "data"] = "program"
    tags: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    #: By the pattern of the cases that they are for.
    declared: Mapping[str, Declarations] = field(default_factory=dict)

    def holds(self, case_id: str) -> bool:
        return case_id.startswith(f"{self.name}/")

    def excludes(self, case_id: str) -> bool:
        return any(matches(pattern, case_id) for pattern in self.exclude)

    def declarations_of(self, case_id: str) -> Declarations:
        own = [each for pattern, each in self.declared.items() if matches(pattern, case_id)]
        return Declarations.of(
            [*self.tags, *[KEPT_DATA] * self.keep_data, *(t for each in own for t in each.tags)],
            [known for each in own for known in each.known],
            [tolerance for each in own for tolerance in each.tolerances],
            [weak for each in own for weak in each.weak],
            config=next((each.config for each in own if each.config), ""),
        )


def matches(pattern: str, case_id: str) -> bool:
    """Whether it is the whole id, a folder that holds the case, or a glob that fits."""
    is_above = f"{case_id}/".startswith(f"{pattern.rstrip('/')}/")
    return is_above or fnmatch.fnmatchcase(case_id, pattern)
