"""Groups the axes of a module's arrays that must have one size, such as every batch axis."""

import itertools
import math
from collections.abc import Iterator, Sequence

from xla_golden.protos import proto
from xla_golden.protos.proto import Instruction

#: An array's axes, by their numbers in the module. For a tuple, the same for each element.
Axes = list[int] | tuple["Axes", ...]


class Groups:
    """Numbers every axis in a module, and joins those that an op ties together.

    An op without a rule of its own ties the axes that have the same size. That may join too much
    or too little, which costs a chance to shrink and nothing else.
    """

    def __init__(self, module: proto.Module) -> None:
        #: By an axis's number, the shape that has it and its position there.
        self.places: list[tuple[proto.Shape, int]] = []
        self._axes = {each.id: self._numbered(each.shape) for each in proto.instructions(module)}
        self._parents = list(range(len(self.places)))
        self._computations = {each.id: each for each in module.computations}
        for each in proto.instructions(module):
            self._tie(each)

    def group(self, axis: int) -> int:
        """Returns the lowest number among the axes that are tied to this one."""
        while self._parents[axis] != axis:
            self._parents[axis] = self._parents[self._parents[axis]]
            axis = self._parents[axis]
        return axis

    def size(self, axis: int) -> int:
        shape, position = self.places[axis]
        return int(shape.dimensions[position])

    def of(self, instruction_id: int) -> list[int]:
        """Returns the axes of an instruction's result; of a tuple, those of its first array."""
        return next(_arrays(self._axes[instruction_id]), [])

    def reshaped(self, instruction: Instruction) -> Iterator[tuple[list[int], list[int]]]:
        """Yields each run of a reshape's operand's axes, with the axes that it becomes."""
        sides = [
            [axis for axis in self.of(number) if self.size(axis) > 1]
            for number in (instruction.operand_ids[0], instruction.id)
        ]
        runs: tuple[list[int], list[int]] = [], []
        while any(sides):
            before, after = (math.prod(map(self.size, run)) for run in runs)
            if not sides[side := int(after < before)]:
                return  # one side is empty
            runs[side].append(sides[side].pop(0))
            if len({math.prod(map(self.size, run)) for run in runs}) == 1:
                yield runs
                runs = [], []

    def _numbered(self, shape: proto.Shape) -> Axes:
        if proto.type_name(shape) == "TUPLE":
            return tuple(map(self._numbered, shape.tuple_shapes))
        first = len(self.places)
        self.places += [(shape, position) for position in range(len(shape.dimensions))]
        return list(range(first, len(self.places)))

    def _tie(self, each: Instruction) -> None:
        result, operands = self._axes[each.id], [self._axes[i] for i in each.operand_ids]
        own, arrays = self.of(each.id), [self.of(number) for number in each.operand_ids]
        match each.opcode:
            case "tuple":
                self._join(result, tuple(operands))
            case "get-tuple-element":
                whole = operands[0]
                assert isinstance(whole, tuple)
                self._join(result, whole[each.tuple_index])
            case "while":
                body, condition = each.called_computation_ids
                self._call(body, operands, result)
                self._call(condition, operands, [])
                self._join(result, operands[0])
            case "conditional":
                for branch, operand in zip(each.called_computation_ids, operands[1:], strict=True):
                    self._call(branch, [operand], result)
            case "call" | "fusion":
                self._call(each.called_computation_ids[0], operands, result)
            case "copy" | "opt-barrier":
                self._join(result, operands[0])
            case "transpose":
                self._join(own, [arrays[0][position] for position in each.dimensions])
            case "broadcast":
                self._join(arrays[0], [own[position] for position in each.dimensions])
            case "reshape":
                for before, after in self.reshaped(each):
                    if len(before) == len(after) == 1:
                        self._join(before, after)
            case "reduce":
                for array in arrays:
                    self._join(arrays[0], array)
                for array in _arrays(result):
                    self._join(array, _without(arrays[0], each.dimensions))
            case "dot":
                self._dot(each, own, arrays[0], arrays[1])
            case _:
                self._by_size(each, [*_arrays(result), *_arrays(tuple(operands))])

    def _call(self, computation_id: int, arguments: Sequence[Axes], result: Axes) -> None:
        called = self._computations[computation_id]
        self._join(tuple(self._axes[p.id] for p in proto.parameters(called)), tuple(arguments))
        self._join(self._axes[called.root_id], result)

    def _dot(self, dot: Instruction, result: list[int], left: list[int], right: list[int]) -> None:
        numbers = dot.dot_dimension_numbers
        on_left = [*numbers.lhs_batch_dimensions, *numbers.lhs_contracting_dimensions]
        on_right = [*numbers.rhs_batch_dimensions, *numbers.rhs_contracting_dimensions]
        self._join([left[i] for i in on_left], [right[i] for i in on_right])
        batch = [left[i] for i in numbers.lhs_batch_dimensions]
        self._join(result, [*batch, *_without(left, on_left), *_without(right, on_right)])

    def _by_size(self, each: Instruction, arrays: list[list[int]]) -> None:
        """Ties axes of one size: at the same position, unless the op moves axes about."""
        arrays = [array for array in arrays if array]
        moves = each.opcode in ("convolution", "gather", "scatter")
        if moves or len(set(map(len, arrays))) > 1:
            columns = [tuple(itertools.chain(*arrays))]
        else:
            columns = list(zip(*arrays, strict=True))
        for column in columns:
            for a, b in itertools.pairwise(sorted(column, key=self.size)):
                self._join([a], [b])

    def _join(self, one: Axes, other: Axes) -> None:
        for first, second in zip(_arrays(one), _arrays(other), strict=False):
            for a, b in zip(first, second, strict=False):
                if self.size(a) == self.size(b):
                    low, high = sorted((self.group(a), self.group(b)))
                    self._parents[high] = low


def _arrays(axes: Axes) -> Iterator[list[int]]:
    if isinstance(axes, list):
        yield axes
    else:
        for element in axes:
            yield from _arrays(element)


def _without(axes: list[int], positions: Sequence[int]) -> list[int]:
    return [axis for position, axis in enumerate(axes) if position not in positions]
