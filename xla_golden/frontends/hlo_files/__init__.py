"""Programs from HLO and StableHLO files."""

from dataclasses import dataclass, field
from typing import Literal, NoReturn

from xla_golden.cases.program import Program


@dataclass(frozen=True)
class HloFile:
    """A compiler's module in the place of a program's function."""

    name: str
    form: Literal["hlo", "proto", "stablehlo"]
    content: bytes = field(repr=False)

    def __call__(self, *_: object) -> NoReturn:
        raise TypeError(f"{self.name} is a compiler's module: Python cannot call it")


def takes(program: Program) -> bool:
    return isinstance(program.fn, HloFile)
