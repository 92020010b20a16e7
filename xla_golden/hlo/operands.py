"""Puts a fusion's operands in the order in which its body first reads them.

XLA lists them in the order in which it happened to fuse, which means nothing. Once ordered, the
list follows from the body, and the review form can leave it out.
"""

from collections import Counter
from dataclasses import replace

from xla_golden.hlo.module import Computation, Instruction, Module, postorder

_Fusion = tuple[Instruction, Computation]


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
