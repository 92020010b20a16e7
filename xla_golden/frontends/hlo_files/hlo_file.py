"""A compiler's module in the place of a program's function."""

from dataclasses import dataclass, field
from typing import Literal, NoReturn


@dataclass(frozen=True)
class HloFile:
    name: str
    form: Literal["hlo", "proto", "stablehlo"]
    content: bytes = field(repr=False)

    def __call__(self, *_: object) -> NoReturn:
        raise TypeError(f"{self.name} is a compiler's module: Python cannot call it")
