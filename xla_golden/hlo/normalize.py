"""Brings a module to one spelling, whichever printer, machine or run it came from."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from math import prod

from xla_golden.hlo import syntax, tuning
from xla_golden.hlo.module import Computation, HloSyntaxError, Instruction, Module
from xla_golden.hlo.syntax import shape_of

LARGE = 10
"""A constant with more elements becomes a digest. XLA elides from the same size."""
DIGEST = "digest:"
_HEX = re.compile(r"[0-9a-fA-F]+")
_SIZE = re.compile(r"\d{1,18}")


def normalize(module: Module, constants: Mapping[str, str]) -> Module:
    computations = {}
    wrappers: set[str] = set()
    for name, computation in module.computations.items():
        instructions = {}
        for each in computation.instructions.values():
            if each.opcode == "call" and len(callees := each.callees()) == 1:
                inner = tuning.unwrapped(each, module.computations[callees[0]])
                if inner:
                    each = inner
                    wrappers.add(callees[0])
            instructions[each.name] = _instruction(each, constants)
        folded = _fold_tuple_elements(instructions, computation)
        computations[name] = replace(computation, instructions=folded)
    if wrappers:
        called = {name for each in computations.values() for name in each.callees()}
        for name in wrappers - called - {module.entry}:
            del computations[name]
    return replace(module, computations=computations, attributes=tuning.untuned(module.attributes))


def _instruction(each: Instruction, constants: Mapping[str, str]) -> Instruction:
    if each.attributes and (attributes := tuning.untuned(each.attributes)) != each.attributes:
        each = each._replace(attributes=attributes)
    if each.opcode == "constant" and "{" in each.literal:
        each = each._replace(literal=_literal(each, constants))
    elif each.opcode in ("dot", "scaled-dot"):
        each = each._replace(attributes=tuning.without_tile(each.attributes))
    elif each.opcode == "custom-call":
        attributes = tuple(
            (key, _given_digest(each, constants) if key == "literal" and "..." in value else value)
            for key, value in each.attributes
        )
        each = each._replace(shape=tuning.without_scratch(each), attributes=attributes)
    return each


def _literal(each: Instruction, constants: Mapping[str, str]) -> str:
    if "..." in each.literal:
        return _given_digest(each, constants)
    sizes = _SIZE.findall(syntax.dimensions(each.shape))[:64]
    if prod(map(int, sizes)) <= LARGE and len(each.literal) < 1000:
        return each.literal
    if each.name in constants:
        return _given_digest(each, constants)
    return DIGEST + hashlib.sha256(each.literal.encode(errors="replace")).hexdigest()[:32]


def _given_digest(each: Instruction, constants: Mapping[str, str]) -> str:
    if not _HEX.fullmatch(constants.get(each.name, "")):
        raise HloSyntaxError(
            each.line,
            f"the value of {syntax.excerpt(each.name)} is not in the text, so a change to it would"
            " go unseen; pass its hex digest in `constants`, or print large constants in full",
        )
    return DIGEST + constants[each.name]


def _fold_tuple_elements(
    instructions: dict[str, Instruction], computation: Computation
) -> dict[str, Instruction]:
    """Writes a plain `get-tuple-element` as `%x#2` where it is used, as newer printers do."""
    original = computation.instructions
    if not any(each.opcode == "get-tuple-element" for each in original.values()):
        return instructions
    used = {name for each in instructions.values() for name in each.inputs()}
    pinned = {computation.root, *(name for each in instructions.values() for name in each.after)}
    spelled: dict[str, str] = {}
    kept = {}
    for name, each in instructions.items():
        if any(source in spelled for source in each.inputs()):
            parts = (operand.partition("#") for operand in each.operands)
            each = each._replace(operands=tuple(spelled.get(a, a) + b + c for a, b, c in parts))
        if name in used and name not in pinned and _is_plain_element(original[name], original):
            spelled[name] = f"{each.operands[0]}#{each.attributes[0][1]}"
        else:
            kept[name] = each
    return kept


def _is_plain_element(each: Instruction, instructions: Mapping[str, Instruction]) -> bool:
    if each.opcode != "get-tuple-element" or each.after or each.calls:
        return False
    if len(each.operands) != 1 or len(each.attributes) != 1:
        return False
    key, index = each.attributes[0]
    element = f"{each.operands[0]}#{index}"
    return key == "index" and "#" not in index and shape_of(element, instructions) == each.shape
