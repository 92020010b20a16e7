"""An instruction of an edited module, while it is rebuilt to suit its operands."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xla_golden.commands.hunt.builder import Builder, Dims, array_shape, dims_of, type_of
from xla_golden.protos import proto
from xla_golden.protos.proto import Instruction

T = TypeVar("T")


@dataclass(frozen=True)
class Draft:
    #: It may be invalid in any way: its shape is only a wish, and attributes may be absent.
    old: Instruction
    operands: Sequence[Instruction]
    module: proto.Module
    new: Builder
    rng: random.Random
    #: The chance that any one attribute gets another value.
    change: float
    #: Gives the rebuilt value of an old instruction, in a certain type and shape if they are given.
    rebuilt: Callable[..., Instruction]

    def operand(self) -> Instruction:
        """Returns the first, in whatever type and shape it now has."""
        return self.rebuilt(self.operands[0])

    def with_an_axis(self) -> Instruction:
        return self.new.reshape(x := self.operand(), dims_of(x) or [1])

    def fitted(self, index: int, type_name: str, dims: Dims) -> Instruction:
        """Returns an operand in this type and shape. One that is absent becomes a parameter."""
        if index < len(self.operands):
            return self.rebuilt(self.operands[index], type_name, dims)
        return self.new.parameter(array_shape(type_name, dims))

    def wish(self, index: int) -> list[int]:
        """Returns the sizes that an operand had; none if it is absent."""
        return dims_of(self.operands[index]) if index < len(self.operands) else []

    def changes(self) -> bool:
        return self.rng.random() < self.change

    def varied(self, value: T, others: Sequence[T]) -> T:
        return self.rng.choice(others) if self.changes() else value

    def shuffled(self, count: int) -> list[int]:
        return self.rng.sample(range(count), count)

    def per_axis(self, messages: Any, rank: int) -> list[Any]:
        """Returns so many of a repeated attribute's messages. The missing ones are blank."""
        while len(messages) < rank:
            messages.add()
        return list(messages)[:rank]

    def add(
        self, first: Instruction, dims: Dims, *others: Instruction, **fields: Any
    ) -> Instruction:
        """Adds the op, with a result of its first operand's type."""
        return self.new.add(self.old.opcode, type_of(first), dims, first, *others, **fields)
