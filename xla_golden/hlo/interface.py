"""Moves what the module's header says about each parameter and result to that one's own line.

The header refers to them by number, so one new weight would rewrite all of it. Whatever is not
understood here stays in the header as it was.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from xla_golden.hlo import syntax
from xla_golden.hlo.module import Computation, Instruction, Module

ALIASED = "aliased_to"
DONATED = "donated"
_INDEX = r"\{[\d, ]*\}"
_ALIAS = re.compile(rf"({_INDEX}): \((\d{{1,9}}), ({_INDEX})(?:, ([\w-]+))?\)")
_DONOR = re.compile(rf"\((\d{{1,9}}), ({_INDEX})\)")

_Moved = list[tuple[int, str, str]]
"""A parameter's number, and the key and value of an attribute for it."""


def with_interface(module: Module, parameters: Sequence[str], results: Sequence[str]) -> Module:
    entry = _with_results(module.computations[module.entry], results)
    given = entry.parameters()
    if len(parameters) > len(given):
        raise ValueError(f"{len(parameters)} names were given for {len(given)} parameters")
    header, moved = [], []
    for key, value in module.attributes:
        found = None
        if value[0] == "{" and value[-1] == "}":
            found = _move(key, value[1:-1], entry, given)
        if found is None or any(number >= len(given) for number, _, _ in found):
            header.append((key, value))
        else:
            moved += found
    for number, label in enumerate(parameters):
        given[number] = given[number]._replace(label=label)
    if any(each.after for each in given):  # then their lines may not be in order: keep the numbers
        given = [each._replace(label=None) for each in given]
    for number, key, value in moved:
        attributes = sorted([*given[number].attributes, (key, value)], key=lambda pair: pair[0])
        given[number] = given[number]._replace(attributes=tuple(attributes))
    entry = replace(entry, instructions={**entry.instructions, **{p.name: p for p in given}})
    computations = {**module.computations, module.entry: entry}
    return replace(module, attributes=tuple(sorted(header)), computations=computations)


def _move(key: str, text: str, entry: Computation, given: list[Instruction]) -> _Moved | None:
    try:
        items = syntax.split(text)
        if key == "entry_computation_layout":
            return _layouts(text, entry, given)
    except ValueError:
        return None
    if key == "input_output_alias" and all(aliases := [_ALIAS.fullmatch(i) for i in items]):
        labels = {f"{{{n}}}": syntax.quote(label) for n, label in enumerate(entry.results)}
        return [
            (int(m[2]), ALIASED, _braced(labels.get(m[1], m[1]), m[3], m[4] or "may-alias"))
            for m in aliases
            if m
        ]
    if key == "buffer_donor" and all(donors := [_DONOR.fullmatch(item) for item in items]):
        return [(int(m[1]), DONATED, "true" if m[2] == "{}" else m[2]) for m in donors if m]
    return None


def _braced(result: str, part: str, kind: str) -> str:
    return f"{{{result}, {kind}}}" if part == "{}" else f"{{{result}, {kind}, from {part}}}"


def _layouts(text: str, entry: Computation, given: list[Instruction]) -> _Moved | None:
    """Nearly always a repetition of the shapes of the parameters and the root."""
    inputs, _, output = text.partition("->")
    shapes = syntax.elements(syntax.shape(inputs))
    if len(shapes) != len(given) or syntax.shape(output) != entry.instructions[entry.root].shape:
        return None
    return [(n, "entry_layout", shape) for n, shape in enumerate(shapes) if shape != given[n].shape]


def _with_results(entry: Computation, names: Sequence[str]) -> Computation:
    """Labels the elements of the root, if it is a plain tuple."""
    root = entry.instructions[entry.root]
    if not _is_plain_tuple(root) or any(
        entry.root in each.inputs() or entry.root in each.after
        for each in entry.instructions.values()
    ):
        return replace(entry, results=())
    labels: dict[str, None] = {}
    names = names or entry.results
    for number in range(len(root.operands)):
        label = names[number] if number < len(names) else f"result.{number}"
        while label in labels:
            label += f" ({number})"
        labels[label] = None
    return _without_repacking(replace(entry, results=tuple(labels)))


def _is_plain_tuple(each: Instruction) -> bool:
    return (
        each.opcode == "tuple"
        and not (each.attributes or each.after or each.calls)
        and len(syntax.elements(each.shape)) == len(each.operands) > 0
    )


def _without_repacking(entry: Computation) -> Computation:
    """TensorFlow packs the results in a tuple only to unpack it, in order, into the root."""
    root = entry.instructions[entry.root]
    packed = entry.instructions[root.inputs()[0]]
    count = len(packed.operands)
    if (
        not _is_plain_tuple(packed)
        or root.operands[:count] != tuple(f"{packed.name}#{n}" for n in range(count))
        or syntax.elements(root.shape)[:count] != syntax.elements(packed.shape)
    ):
        return entry
    instructions = dict(entry.instructions)
    instructions[entry.root] = root._replace(operands=packed.operands + root.operands[count:])
    del instructions[packed.name]
    if any(packed.name in (*each.inputs(), *each.after) for each in instructions.values()):
        return entry
    return replace(entry, instructions=instructions)
