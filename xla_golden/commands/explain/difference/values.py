"""Runs a module in the interpreter, and gives every value that it computes on the way."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from xla_golden.errors import WorkLimitError
from xla_golden.hlo import origins
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos import jumps, proto, rounding, surgery, widen
from xla_golden.protos.dataflow import MOVES
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import binding, budgets
from xla_golden.reference.interpreter import Interpreted

#: Larger arrays are passed over, and a run that would keep more in all is given up.
LARGEST, MOST_ELEMENTS, _MOST_VALUES = 1 << 21, 1 << 26, 200_000
_MOST_UNFUSED = 40
_UNWATCHED = frozenset({"broadcast", "call", "conditional", "copy", "tuple", "while"})

#: An element of their result comes from several of an operand's.
_MIXING = rounding.MATMULS | frozenset(
    "custom-call fft reduce reduce-window scatter select-and-scatter sort".split()
)

#: For each axis of an array, the indices of a part. Empty for the whole.
Region = tuple[range, ...]
#: An instruction's id, how often it had run before, and the part of its result.
Key = tuple[int, int, Region]


class Place(NamedTuple):
    """Where a value comes from. Either part may be empty."""

    line: str = ""
    scope: str = ""
    #: The user's lines that led to it, innermost first: calls, loops and conditionals.
    callers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"{self.line} ({self.scope})" if self.line and self.scope else self.line or self.scope
        )


@dataclass(eq=False)
class Value:
    opcode: str
    operands: Sequence["Value"] = field(repr=False)
    #: None where it was not watched.
    array: Array | None = field(repr=False)
    place: Place
    key: Key = (0, 0, ())
    #: The conditions that chose the branches which it is in.
    conditions: Sequence["Value"] = field(default=(), repr=False)
    #: The loop whose first state it is, if any.
    starts: Place | None = None
    #: The values that its first axis runs through, if the program computes each alone.
    parts: Sequence["Value"] = field(default=(), repr=False)

    @property
    def computes(self) -> bool:
        """If not, it only holds or rearranges elements."""
        return self.opcode not in MOVES or self.opcode == "select"


@dataclass(frozen=True)
class Run:
    #: Operands first. Loops are unrolled, and calls and tuples are gone.
    values: Sequence[Value]
    outputs: Arrays
    #: The value behind each output.
    results: Mapping[str, Value]


class Watched:
    """A program whose values can be seen and replaced. `wide` makes it compute in float64."""

    def __init__(
        self,
        lowered: Lowered,
        arrays: Arrays,
        wide: bool,
        place_of: Callable[[Any, Place], Place] = lambda metadata, _: scope_of(metadata),
    ) -> None:
        """`place_of` gets an instruction's metadata, and the place of the call that it is in."""
        self._arrays, self._place_of, self._places = arrays, place_of, dict[int, Place]()
        self._module = _with_one_caller_each(binding.prepare(lowered.module))
        self._computations = {each.id: each for each in self._module.computations}
        probed = proto.rewritten(self._module, _probe_placer(self._module))
        self._program = lowered, widen.widened(probed) if wide else probed
        self._first: dict[int, list[Array]] = {}
        self._work_limit = 0
        types = (proto.type_name(each.shape) for each in proto.instructions(self._module))
        self.has_narrow_floats = not rounding.NARROW_TYPES.isdisjoint(types)

    def run(self, patches: Mapping[Key, Array] = MappingProxyType({})) -> Run:
        """Runs it with these arrays in the place of its own. Raises `WorkLimitError`."""
        seen, totals = defaultdict[int, list[Array]](list), Counter[str]()

        def watch(number: int, operands: list[Array]) -> None:
            array, visit = operands[0], len(seen[number])
            totals.update(elements=array.size, values=1)
            if totals["elements"] > MOST_ELEMENTS or totals["values"] > _MOST_VALUES:
                raise WorkLimitError("its values do not fit in memory. Give it smaller inputs")
            for key in (each for each in patches if each[:2] == (number, visit)):
                np.copyto(_view(array, key[2]), patches[key], casting="unsafe")
            before = self._first.get(number, [])[visit : visit + 1]
            seen[number] += (
                before if before and np.array_equal(before[0], array) else [array.copy()]
            )

        lowered, module = self._program
        program = Interpreted(lowered, module, watch)
        outputs, work, _ = program.measure(self._arrays, limit=self._work_limit)
        if not patches:
            self._first, self._work_limit = seen, budgets.work_limit(work)
        return self._unrolled(lowered, seen, outputs)

    def _unrolled(self, lowered: Lowered, seen: Mapping[int, list[Array]], outputs: Arrays) -> Run:
        values, visits = list[Value](), Counter[int]()

        def call(number: int, arguments: Sequence[Any], outer: Place) -> Any:
            made: dict[int, Any] = {}
            for each in self._computations[number].instructions:
                operands, called = [made[i] for i in each.operand_ids], each.called_computation_ids
                place = self._place(each, outer)
                if each.opcode == "parameter":
                    value = arguments[each.parameter_number]
                elif each.opcode == "tuple":
                    value = tuple(operands)
                elif each.opcode == "get-tuple-element" and isinstance(operands[0], tuple):
                    value = operands[0][each.tuple_index]
                elif each.opcode == "call":
                    value = call(called[0], operands, place)
                elif each.opcode == "while":
                    value = operands[0]
                    while call(called[1], [value], place).array:
                        value = call(called[0], [value], place)
                    for first, last in zip(_flat(operands), _flat([value]), strict=True):
                        first.starts = place if first is not last else first.starts
                elif each.opcode == "conditional":
                    branch = _branch(operands[0].array, len(called))
                    start, value = len(values), call(called[branch], [operands[1 + branch]], place)
                    for inner in values[start:]:
                        inner.conditions = (*inner.conditions, operands[0])
                else:
                    inherits = each.opcode == "get-tuple-element"
                    place = operands[0].place if inherits else place
                    if each.opcode == "slice":
                        region = (range(e.start, e.limit, e.stride) for e in each.slice_dimensions)
                        operands = [_unfused(operands[0], tuple(region), values)]
                    values.append(value := Value(each.opcode, _flat(operands), None, place))
                if isinstance(value, str):  # the name of an input or a weight
                    data = Place(scope=f"'{value}'")
                    values.append(value := Value("parameter", (), None, data))
                if each.id in seen:
                    key, visits[each.id] = (each.id, visits[each.id], ()), visits[each.id] + 1
                    if value.array is None:
                        value.array, value.key = seen[each.id][key[1]], key
                made[each.id] = value
            return made[self._computations[number].root_id]

        def once(given: Any) -> Any:
            arguments = [given[name] for name in lowered.parameters]
            results = _flat([call(self._module.entry_computation_id, arguments, Place())])
            return dict(zip(lowered.results, results, strict=True))

        names: Any = {name: name for name in self._arrays}
        results: Any = lowered.name_all(once, names)
        return Run(values, outputs, results)

    def _place(self, each: proto.Instruction, outer: Place) -> Place:
        if each.id not in self._places:
            self._places[each.id] = self._place_of(each.metadata, outer)
        return self._places[each.id]


def scope_of(metadata: Any) -> Place:
    """Returns a place with no line: the op's layer, without JAX's outermost function."""
    name = metadata.op_name
    if name.startswith("jit("):
        name = name.partition("/")[2].partition(";")[0]
    return Place(scope=origins.layer(name) if "/" in name else "")


def _view(array: Array, region: Region) -> Array:
    index: Any = (*(slice(each.start, each.stop, each.step) for each in region), ...)
    return np.asarray(array[index])


def _unfused(whole: Value, region: Region, values: list[Value]) -> Value:
    """Returns that part as if it had been computed alone, and adds what it needs to `values`.

    That is where arrays were joined, worked on element by element and split again, as by an
    optimizer on one flat vector. Otherwise it returns the whole.
    """
    parts, joined = dict[Value, Value](), list[Value]()

    def part_of(value: Value) -> Value:
        if value.array is None or not value.array.ndim or value in parts:
            return parts.get(value, value)
        if value.opcode == "concatenate" and (found := _operand_at(value, region)):
            joined.append(found)
            return found
        is_elementwise = value.computes and value.operands and value.opcode not in _MIXING
        if is_elementwise and len(parts) < _MOST_UNFUSED:
            parts[value] = value  # so that it counts
            made = replace(value, operands=list(map(part_of, value.operands)))
            del parts[value]
        else:
            made = replace(value, opcode="slice", operands=[value])
        made.array, made.key = _view(value.array, region), (*value.key[:2], region)
        return parts.setdefault(value, made)

    if (part := part_of(whole)) is whole or not joined or not parts:
        return whole
    values += parts.values()
    return part


def _operand_at(joined: Value, region: Region) -> Value | None:
    """Returns the operand of a concatenation that fills just this region."""
    assert joined.array is not None
    shape, start = joined.array.shape, 0
    for each in joined.operands:
        if each.array is None:
            break
        sizes = list(zip(each.array.shape, shape, strict=True))
        if region == tuple(range(a) if a == b else range(start, start + a) for a, b in sizes):
            return each
        start += sum(a for a, b in sizes if a != b)
    return None


def _flat(values: Sequence[Any]) -> list[Value]:
    return [e for each in values for e in (_flat(each) if isinstance(each, tuple) else [each])]


def _branch(choice: Array, count: int) -> int:
    if choice.dtype == bool:
        return int(not choice)
    return int(choice) if 0 <= choice < count else count - 1


def _with_one_caller_each(module: proto.Module) -> proto.Module:
    """Copies shared computations, so that an instruction's runs come in the order of its calls."""
    originals, numbers = {each.id: each for each in module.computations}, itertools.count(1)
    result = type(module)(host_program_shape=module.host_program_shape)

    def copied(number: int) -> int:
        (own := type(originals[number])()).CopyFrom(originals[number])
        for each in own.instructions:
            each.called_computation_ids[:] = list(map(copied, each.called_computation_ids))
        own.id = next(numbers)
        result.computations.append(own)
        return int(own.id)

    result.entry_computation_id = copied(module.entry_computation_id)
    proto.renumber(result)
    return result


def _probe_placer(module: proto.Module) -> proto.Visit:
    """Each probe has its instruction's id as its number."""
    steps, by_id = rounding.control_flow_computations(module), {}
    roots = {each.id: each.root_id for each in module.computations}
    deciding: set[int] = set()
    for each in proto.instructions(module):
        by_id[each.id] = each
        if each.opcode == "while":
            deciding.add(roots[each.called_computation_ids[1]])
        elif each.opcode == "conditional":
            deciding.add(each.operand_ids[0])

    def is_new(editor: proto.Editor, each: proto.Instruction) -> bool:
        if each.opcode == "parameter":
            return bool(editor.original.id == module.entry_computation_id)
        if each.opcode == "get-tuple-element":  # of a sort, say
            return by_id[each.operand_ids[0]].opcode not in MOVES
        return each.opcode not in _UNWATCHED

    def visit(editor: proto.Editor, each: proto.Instruction) -> proto.Instruction | None:
        fits = surgery.is_static_array(each.shape) and math.prod(each.shape.dimensions) <= LARGEST
        if editor.original.id in steps and fits and (each.id in deciding or is_new(editor, each)):
            value = editor.copy(each)
            return rounding.custom_call(editor, jumps.PROBE_TARGET, str(each.id), [value])
        return None

    return visit
