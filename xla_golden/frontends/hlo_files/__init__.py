"""Programs from HLO and StableHLO files."""

from dataclasses import dataclass, field
from typing import NoReturn

from xla_golden.cases.program import Program


@dataclass(frozen=True)
class HloFile:
    """A compiler's module in the place of a program's function."""

    name: str
    #: The text of one module, or all of a binary file.
    content: str | bytes = field(repr=False)
    #: Whether to compile it without XLA's passes. If None, the module says so itself.
    optimized: bool | None = None
    #: Whether to keep its shardings.
    sharded: bool = True

    def __call__(self, *_: object) -> NoReturn:
        raise TypeError(f"{self.name} is a compiler's module: Python cannot call it")


def takes(program: Program) -> bool:
    return isinstance(program.fn, HloFile)
