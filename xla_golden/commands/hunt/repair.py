"""Makes a valid module of an edited one, by rebuilding each op to suit its operands.

So an edit can be crude: it may set any size, type, opcode or operand, and leave the rest.
"""

import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from xla_golden.commands.hunt import combining, elementwise, movement
from xla_golden.commands.hunt.builder import Builder, Dims, array_shape, dims_of, kind_of, type_of
from xla_golden.commands.hunt.draft import Draft
from xla_golden.errors import CaseError
from xla_golden.native import toolbox
from xla_golden.protos import array_literals, proto, surgery
from xla_golden.protos.proto import Instruction

#: The ops that a variant can have, beside its `SOURCES`.
RULES: Mapping[str, Callable[[Draft], Instruction]] = {
    **elementwise.RULES,
    **movement.RULES,
    **combining.RULES,
}
#: These can be made in any type and shape.
SOURCES = ("parameter", "constant", "iota")
_LARGEST_CONSTANT = 1 << 14


def repaired(
    module: proto.Module,
    instructions: Sequence[Instruction],
    results: Sequence[int],
    rng: random.Random,
    changes: Mapping[int, float],
) -> proto.Module:
    """Returns a module that gives these instructions' values, or raises `CaseError`.

    `module` holds what they call. `changes` has, by id, the chance that an attribute changes.
    """
    repair = _Repair(module, {each.id: each for each in instructions}, rng, changes)
    values = [repair.rebuilt(repair.by_id[number]) for number in results]
    made = toolbox.flatten(repair.new.module(values))
    surgery.without_unused_parameters(made)
    return made


class _Repair:
    def __init__(
        self,
        module: proto.Module,
        by_id: Mapping[int, Instruction],
        rng: random.Random,
        changes: Mapping[int, float],
    ) -> None:
        self.by_id, self.new = by_id, Builder()
        self._module, self._rng, self._changes = module, rng, changes
        self._made: dict[object, Instruction] = {}

    def rebuilt(self, old: Instruction, type_name: str = "", dims: Dims = ()) -> Instruction:
        """With a `type_name`, the value gets that type and these sizes."""
        if not type_name and old.opcode in SOURCES:
            type_name, dims = type_of(old), dims_of(old)
        if (key := (old.id, type_name, *dims)) not in self._made:
            self._made[key] = self._fitted(old, type_name, dims) if type_name else self._op(old)
        return self._made[key]

    def _op(self, old: Instruction) -> Instruction:
        operands, change = [self.by_id[i] for i in old.operand_ids], self._changes.get(old.id, 0)
        draft = Draft(old, operands, self._module, self.new, self._rng, change, self.rebuilt)
        made = RULES.get(old.opcode, combining.element)(draft)
        if made.opcode == old.opcode:
            made.metadata.op_type, made.metadata.op_name = (
                old.metadata.op_type,
                old.metadata.op_name,
            )
        return made

    def _fitted(self, old: Instruction, type_name: str, dims: Dims) -> Instruction:
        shape = array_shape(type_name, dims)
        match old.opcode:
            case "parameter":
                return self.new.parameter(shape)
            case "constant" if np.prod(dims) <= _LARGEST_CONSTANT:
                values = np.resize(array_literals.read(old.literal), dims)
                return self.new.constant(type_name, values)
            case "iota" if dims and kind_of(type_name) in "fsu":
                axis = min(old.dimensions[0], len(dims) - 1)
                return self.new.add("iota", type_name, dims, dimensions=[axis])
            case "constant" | "iota":
                return self.new.parameter(shape)
            case "broadcast" if old.id not in self._changes:
                inner, kept = self.by_id[old.operand_ids[0]], old.dimensions
                if len(kept) == len(dims_of(inner)) and max(kept, default=-1) < len(dims):
                    value = self.rebuilt(inner, type_name, [dims[axis] for axis in kept])
                    return self.new.add("broadcast", type_name, dims, value, dimensions=kept)
        if (value := self.rebuilt(old)).shape.tuple_shapes:
            raise CaseError("an array is needed, and it is a tuple")
        return self.new.fitted(value, type_name, dims)
