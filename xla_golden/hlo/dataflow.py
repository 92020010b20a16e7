"""Whether two programs are the same but for the names and the order of their data.

JAX orders a dict's arrays by their keys, so a new key also moves an array in every loop's tuple.
Here each value is known only by how it is computed, through all tuples, calls and loops.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from xla_golden.hlo.module import HloSyntaxError, Instruction, Module
from xla_golden.hlo.normalize import ALIASED
from xla_golden.hlo.parser import parse
from xla_golden.hlo.syntax import elements

#: A number that stands for an array, or a tuple of values.
_Value = Any
#: A loop's body is followed so often, so that what it carries has met all else.
_ROUNDS = 2


def same_but_for_names(one: str, other: str) -> bool:
    """Takes two texts in review form. It cannot tell two parameters of one type apart."""
    try:
        return _Flow(parse(one)).summary() == _Flow(parse(other)).summary()
    except (HloSyntaxError, LookupError, TypeError):  # as where a snapshot was edited
        return False


class _Flow:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._made: Counter[int] = Counter()
        self._results: dict[object, _Value] = {}

    def summary(self) -> object:
        def of_parameter(each: Instruction) -> int:
            attributes = ((key, key == ALIASED or value) for key, value in each.attributes)
            return hash((each.shape, *attributes))

        given = tuple(map(of_parameter, self._module.computations[self._module.entry].parameters()))
        returned = self._call(self._module.entry, given)
        header = [each for each in self._module.attributes if not each[0].startswith("allow_spmd")]
        return header, Counter(given), Counter(_arrays(returned)), self._made

    def _call(self, name: str, given: Sequence[_Value]) -> _Value:
        if (key := (name, *given)) not in self._results:
            computation, values = self._module.computations[name], dict[str, _Value]()
            for each in computation.instructions.values():
                if each.opcode == "parameter":
                    values[each.name] = given[int(each.literal)]
                else:
                    values[each.name] = self._of(each, [_read(values, n) for n in each.operands])
            self._results[key] = values[computation.root]
        return self._results[key]

    def _of(self, each: Instruction, operands: list[_Value]) -> _Value:
        callees = each.callees()
        match each.opcode:
            case "tuple":
                return tuple(operands)
            case "copy":  # of equal arrays, XLA copies all but the first
                return operands[0]
            case "get-tuple-element":
                return _element(operands[0], int(each.attribute("index") or 0))
            case "call" | "fusion":
                return self._marked(self._call(callees[0], operands), each.opcode)
            case "opt-barrier":
                return self._marked(operands[0], each.opcode)
            case "while":
                state, called = operands[0], dict(each.calls)
                for _ in range(_ROUNDS):
                    state = self._call(called["body"][0], [state])
                return self._marked(state, self._call(called["condition"][0], [state]))
            case "conditional":
                branches = zip(callees, operands[1:], strict=True)
                return self._marked(_zipped([self._call(n, [e]) for n, e in branches]), operands[0])
            case "all-gather" | "all-reduce" | "reduce-scatter" if (
                len(operands) > 1
            ):  # XLA joined them
                parts = zip(elements(each.shape), operands, strict=True)
                return tuple(self._of(each._replace(shape=shape), [one]) for shape, one in parts)
        helpers = (
            self._call(name, range(len(self._module.computations[name].parameters())))
            for name in callees
        )
        attributes = tuple(pair for pair in each.attributes if pair[0] != "channel_id")
        made = hash((each.opcode, each.shape, each.literal, attributes, *operands, *helpers))
        self._made[made] += 1
        return made

    def _marked(self, value: _Value, mark: object) -> _Value:
        if isinstance(value, tuple):
            return tuple(self._marked(each, mark) for each in value)
        return hash((value, mark))


def _read(values: dict[str, _Value], operand: str) -> _Value:
    name, *indices = operand.split("#")
    value = values[name]
    for index in indices:
        value = _element(value, int(index))
    return value


def _element(value: _Value, index: int) -> _Value:
    return value[index] if isinstance(value, tuple) else hash((value, index))


def _zipped(values: Sequence[_Value]) -> _Value:
    if all(isinstance(each, tuple) for each in values):
        return tuple(map(_zipped, zip(*values, strict=True)))
    return hash(tuple(values))


def _arrays(value: _Value) -> Iterator[int]:
    if isinstance(value, tuple):
        for each in value:
            yield from _arrays(each)
    else:
        yield value
