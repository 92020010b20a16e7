"""HLO as plain values. Shapes and attribute values stay text, so nothing unknown is lost."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

Attributes = tuple[tuple[str, str], ...]


class HloSyntaxError(ValueError):
    """Text that is not HLO, or not a snapshot. `line` counts from 1."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"


class Instruction(NamedTuple):
    """One instruction. A named tuple, because a frozen dataclass is three times as slow to make."""

    name: str
    shape: str
    opcode: str
    operands: tuple[str, ...] = ()
    """Names, each perhaps followed by tuple indices: `x`, `x#2`."""
    literal: str = ""
    """A constant's value, or a parameter's number."""
    attributes: Attributes = ()
    """Sorted, and without metadata or references."""
    calls: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The attributes that name computations."""
    after: tuple[str, ...] = ()
    """Control predecessors."""
    origin: str = ""
    """The metadata's `op_name`."""
    label: str | None = None
    """The user's name for an entry parameter."""
    line: int = 0

    def attribute(self, key: str) -> str | None:
        return next((value for name, value in self.attributes if name == key), None)

    def inputs(self) -> list[str]:
        """The instructions whose values this one reads."""
        return [name.partition("#")[0] if "#" in name else name for name in self.operands]

    def callees(self) -> list[str]:
        return [name for _, names in self.calls for name in names]


@dataclass(frozen=True)
class Computation:
    name: str
    instructions: Mapping[str, Instruction]
    """By name. Each comes after all that it depends on."""
    root: str
    attributes: Attributes = ()
    results: tuple[str, ...] = ()
    """The user's names for the elements of the entry's root tuple."""

    def parameters(self) -> list[Instruction]:
        found = [each for each in self.instructions.values() if each.opcode == "parameter"]
        return sorted(found, key=lambda each: int(each.literal))

    def callees(self) -> list[str]:
        return [n for each in self.instructions.values() if each.calls for n in each.callees()]


@dataclass(frozen=True)
class Module:
    name: str
    attributes: Attributes
    computations: Mapping[str, Computation]
    """By name. Each comes after all that it calls."""
    entry: str


class CycleError(ValueError):
    """Its argument names a member of the cycle."""


def postorder(roots: Iterable[str], children: Callable[[str], Iterable[str]]) -> list[str]:
    """Depth first, children before parents. Iterative, since real graphs are thousands deep."""
    order: list[str] = []
    finished: dict[str, bool] = {}
    stack = [("", iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in finished:
                finished[child] = False
                stack.append((child, iter(children(child))))
                break
            if not finished[child]:
                raise CycleError(child)
        else:
            name = stack.pop()[0]
            if stack:
                finished[name] = True
                order.append(name)
    return order
