"""Brings a module to one spelling, whichever printer, machine or run it came from.

It takes out what follows the host's core count or a GPU's autotuner, and moves what the header says
about each parameter to that one's own line, since one new weight would rewrite the whole header.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod

from xla_golden.hlo import syntax
from xla_golden.hlo.module import Attributes, Computation, HloSyntaxError, Instruction, Module
from xla_golden.hlo.syntax import shape_of

LARGE = 10
"""A constant with more elements becomes a digest. XLA elides from the same size."""
DIGEST = "digest:"
_HEX = re.compile(r"[0-9a-fA-F]+")
_SIZE = re.compile(r"\d{1,18}")
_PARTITIONS = "outer_dimension_partitions"
_GEMM = ("selected_algorithm", "autotune_workspace_size")
_TUNED = {
    (): (_PARTITIONS,),
    ("fusion_backend_config",): ("triton_gemm_config", "block_level_fusion_config"),
    ("fusion_backend_config", "cudnn_fusion_config"): ("plan_id",),
    ("native_emitter_backend_config",): ("unroll_factor",),
    ("gemm_backend_config",): _GEMM,
    ("grouped_gemm_backend_config", "gemm_backend_config"): _GEMM,
    ("cudnn_conv_backend_config",): ("algorithm",),
    ("cudnn_fmha_backend_config",): ("algorithm",),
    ("cudnn_norm_backend_config",): ("algorithm",),
}
_SCRATCH = re.compile(r", ([us]8)\[\d+\](\{0\})?\)$")
_TILE = re.compile(r'\{"sizes":\[["\d,]*\]\}')
_LIBRARIES = ('"__cublas$', '"__cudnn$')
ALIASED = "aliased_to"
DONATED = "donated"
_INDEX = r"\{[\d, ]*\}"
_ALIAS = re.compile(rf"({_INDEX}): \((\d{{1,9}}), ({_INDEX})(?:, ([\w-]+))?\)")
_DONOR = re.compile(rf"\((\d{{1,9}}), ({_INDEX})\)")

_Moved = list[tuple[int, str, str]]
"""A parameter's number, and the key and value of an attribute for it."""


def normalize(module: Module, constants: Mapping[str, str]) -> Module:
    computations = {}
    wrappers: set[str] = set()
    for name, computation in module.computations.items():
        instructions = {}
        for each in computation.instructions.values():
            if each.opcode == "call" and len(callees := each.callees()) == 1:
                inner = unwrapped(each, module.computations[callees[0]])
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
    return replace(module, computations=computations, attributes=untuned(module.attributes))


def _instruction(each: Instruction, constants: Mapping[str, str]) -> Instruction:
    if each.attributes and (attributes := untuned(each.attributes)) != each.attributes:
        each = each._replace(attributes=attributes)
    if each.opcode == "constant" and "{" in each.literal:
        each = each._replace(literal=_literal(each, constants))
    elif each.opcode in ("dot", "scaled-dot"):
        each = each._replace(attributes=without_tile(each.attributes))
    elif each.opcode == "custom-call":
        attributes = tuple(
            (key, _given_digest(each, constants) if key == "literal" and "..." in value else value)
            for key, value in each.attributes
        )
        each = each._replace(shape=without_scratch(each), attributes=attributes)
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


@lru_cache(maxsize=4096)
def untuned(attributes: Attributes) -> Attributes:
    """An instruction's or a module's attributes."""
    kept = []
    for key, value in attributes:
        if key == "backend_config":
            value = _backend_config(value)
        elif key == "frontend_attributes" and value[0] == "{" and value[-1] == "}":
            value = _frontend_attributes(value)
        if value:
            kept.append((key, value))
    return tuple(kept)


def _frontend_attributes(text: str) -> str:
    try:
        items = sorted(syntax.split(text[1:-1]))
    except ValueError:
        return text
    items = [item for item in items if not item.startswith("fingerprint_before_lhs=")]
    return "{" + ",".join(items) + "}" if items else ""


def _backend_config(text: str) -> str:
    try:
        # Older versions print the JSON as a string.
        source = syntax.unquote(text) if text.startswith('"{') else text
        syntax.split(source)  # refuses deep nesting
        config = json.loads(source, parse_int=lambda s: -0.0 if s == "-0" else int(s))
    except ValueError:
        return text
    if not isinstance(config, dict):
        return text
    for path, keys in _TUNED.items():
        section: object = config
        for name in path:
            section = section.get(name) if isinstance(section, dict) else None
        if isinstance(section, dict):
            for key in keys:
                section.pop(key, None)
    return json.dumps(config, sort_keys=True, separators=(",", ":")) if config else ""


def without_tile(attributes: Attributes) -> Attributes:
    """A dot's attributes. In a Triton fusion, its whole backend config is a tile size."""
    return tuple(p for p in attributes if p[0] != "backend_config" or not _TILE.fullmatch(p[1]))


def without_scratch(each: Instruction) -> str:
    """A custom call's shape. The size of cuBLAS's and cuDNN's workspace follows the algorithm."""
    if (each.attribute("custom_call_target") or "").startswith(_LIBRARIES):
        return _SCRATCH.sub(r", \1[?]\2)", each.shape)
    return each.shape


def unwrapped(call: Instruction, callee: Computation) -> Instruction | None:
    """The op in a call that exists only to spread it over cores, as older CPU backends add."""
    root = callee.instructions[callee.root]
    if f'"{_PARTITIONS}":["' not in (root.attribute("backend_config") or ""):
        return None
    parameters = [each.name for each in callee.parameters()]
    if (
        len(callee.instructions) != len(parameters) + 1
        or len(parameters) != len(call.operands)
        or set(parameters) != set(root.operands)
        or root.shape != call.shape
        or root.after
        or any(pair not in root.attributes for pair in untuned(call.attributes))
    ):
        return None
    outer = dict(zip(parameters, call.operands, strict=True))
    operands = tuple(outer[name] for name in root.operands)
    origin = root.origin or call.origin
    return root._replace(name=call.name, operands=operands, after=call.after, origin=origin)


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
