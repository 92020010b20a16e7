"""Orders instructions and a fusion's operands by their graph alone, and digests computations.

XLA lists a fusion's operands in the order in which it happened to fuse. In the order of first use,
the list follows from the body, and the review form can leave it out.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from xla_golden.hlo.module import Computation, Instruction, Module, postorder

_REFINEMENTS = 3
_Fusion = tuple[Instruction, Computation]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def ordered(computation: Computation, digests: Mapping[str, str]) -> list[Instruction]:
    """Parameters by number, then depth first from the root, then what the root does not need.

    `digests` identifies the computations that this one calls.
    """
    instructions = computation.instructions
    needs = _needs(instructions)
    starts = [each.name for each in computation.parameters()] + [computation.root]
    order = postorder(starts, needs.__getitem__)
    if len(order) < len(instructions) or any(each.after for each in instructions.values()):
        # Neither unused instructions nor control predecessors come in an order of their own.
        colours = _colours(instructions, order, digests)
        for name, each in instructions.items():
            needs[name] += sorted(each.after, key=colours.__getitem__)
        needed = {name for names in needs.values() for name in names}
        islands = [sorted(names, key=colours.__getitem__) for names in _islands(needs, set(order))]
        islands.sort(key=lambda names: [colours[name] for name in names])
        ends = [name for names in islands for name in names if name not in needed]
        order = postorder(starts + ends, needs.__getitem__)
    return [instructions[name] for name in order]


def _needs(instructions: Mapping[str, Instruction]) -> dict[str, list[str]]:
    """Operands, with constants and lone weights last, so that they land just above their user."""
    needs = {}
    source: dict[str, str] = {}  # the one parameter that a value depends on; "" none, "*" several
    rank: dict[str, int] = {}
    for name, each in instructions.items():
        inputs = each.inputs()
        found = name if each.opcode == "parameter" else ""
        for operand in inputs:
            other = source[operand]
            if other and other != found:
                found = "*" if found else other
        source[name] = found
        rank[name] = 0 if found == "*" else 1 if found else 2
        if len(inputs) > 1 and each.opcode != "tuple":
            inputs.sort(key=rank.__getitem__)
        needs[name] = inputs
    return needs


def _islands(needs: Mapping[str, list[str]], placed: set[str]) -> Iterator[list[str]]:
    """Connected groups of the rest. Kept together, equal groups print alike in either order."""
    near = defaultdict(list)
    for name in needs.keys() - placed:
        for other in needs[name]:
            near[name].append(other)
            near[other].append(name)
    for name in needs:
        if name not in placed:
            placed.add(name)
            island = [name]
            for member in island:  # grows on the way
                found = set(near[member]) - placed
                placed |= found
                island += found
            yield island


def _colours(
    instructions: Mapping[str, Instruction], placed: list[str], digests: Mapping[str, str]
) -> dict[str, str]:
    """Tells the instructions that have no place yet apart, by what they use and what uses them."""
    colours = {name: f"{position:09}" for position, name in enumerate(placed)}
    loose = [each for each in instructions.values() if each.name not in colours]
    users = defaultdict(list)
    for each in instructions.values():
        for position, name in enumerate(each.inputs()):
            users[name].append((position, each.name))
        for name in each.after:
            users[name].append((-1, each.name))
    for _ in range(_REFINEMENTS):
        for each in loose:
            colours[each.name] = digest((colours.get(each.name), _content(each, colours, digests)))
        if len({colours[each.name] for each in loose}) == len(loose):
            break
        for each in reversed(loose):
            uses = sorted((position, colours[user]) for position, user in users[each.name])
            colours[each.name] = digest((colours[each.name], uses))
    return colours


def _content(each: Instruction, ids: Mapping[str, str], digests: Mapping[str, str]) -> object:
    operands = [(ids[a], b) for a, _, b in (name.partition("#") for name in each.operands)]
    calls = [(key, [digests[name] for name in names]) for key, names in each.calls]
    after = sorted(ids[name] for name in each.after)
    return each.opcode, each.shape, each.literal, each.attributes, operands, calls, after


def computation_digest(
    computation: Computation, order: list[Instruction], digests: Mapping[str, str]
) -> str:
    ids = {each.name: str(position) for position, each in enumerate(order)}
    contents = [_content(each, ids, digests) for each in order]
    return digest((contents, ids[computation.root], computation.attributes))


def by_first_use(fusion: Instruction, body: Computation) -> _Fusion | None:
    """None if the order may matter: to a custom emitter, or to an attribute with indices."""
    if fusion.attribute("kind") not in ("kLoop", "kInput") or any(
        key not in ("kind", "frontend_attributes", "backend_config") or "operand" in value
        for key, value in fusion.attributes
    ):
        return None
    members = dict(body.instructions)
    order = postorder([body.root], lambda name: members[name].inputs())
    read = [members[name] for name in order if members[name].opcode == "parameter"]
    if not len(read) == len(fusion.operands) == len(body.parameters()):
        return None
    for number, each in enumerate(read):
        members[each.name] = each._replace(literal=str(number))
    operands = tuple([fusion.operands[int(each.literal)] for each in read])
    return fusion._replace(operands=operands), replace(body, instructions=members)


def with_ordered_operands(module: Module) -> tuple[Module, set[str]]:
    """Also names the computations whose parameters are now in that order."""
    callers = Counter(name for each in module.computations.values() for name in each.callees())
    computations, ordered = dict(module.computations), set()
    for name, computation in module.computations.items():
        fusions = {}
        for each in computation.instructions.values():
            if each.opcode == "fusion" and len(callees := each.callees()) == 1:
                found = callers[callees[0]] == 1 and by_first_use(each, computations[callees[0]])
                if found:
                    fusions[each.name], computations[callees[0]] = found
                    ordered.add(callees[0])
        if fusions:
            instructions = {**computation.instructions, **fusions}
            computations[name] = replace(computation, instructions=instructions)
    return replace(module, computations=computations), ordered
