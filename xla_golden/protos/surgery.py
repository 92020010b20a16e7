"""Cuts that make a module smaller. Positions count the entry computation's instructions."""

from collections.abc import Iterator, Sequence

from xla_golden.protos import proto, rounding
from xla_golden.protos.proto import Editor, Instruction


def size(module: proto.Module) -> int:
    return sum(len(computation.instructions) for computation in module.computations)


def is_static_array(shape: proto.Shape) -> bool:
    return proto.type_name(shape) not in ("TUPLE", "TOKEN") and not any(shape.is_dynamic_dimension)


def with_results(module: proto.Module, ids: Sequence[int]) -> proto.Module:
    """Gives these instructions' values, with tuples spread out."""

    def arrays(editor: Editor, value: Instruction) -> Iterator[Instruction]:
        if proto.type_name(value.shape) not in ("TUPLE", "TOKEN"):
            yield value
        for index, shape in enumerate(value.shape.tuple_shapes):
            yield from arrays(
                editor, editor.add("get-tuple-element", shape, [value], tuple_index=index)
            )

    def root(editor: Editor) -> Instruction:
        return editor.tuple(
            [a for number in ids for a in arrays(editor, editor.replacement(number))]
        )

    return proto.rewritten(module, lambda editor, each: None, root)


def frontier(module: proto.Module, count: int) -> list[int]:
    """The computed values among the first `count` instructions that later ones need."""
    entry = proto.entry(module)
    needed = {entry.root_id, *(i for each in entry.instructions[count:] for i in each.operand_ids)}
    return [
        each.id for each in entry.instructions[:count] if each.id in needed and each.operand_ids
    ]


def replaceable(module: proto.Module, count: int) -> list[int]:
    """Those of the frontier that can become parameters. Constants stay: passes reason with them."""
    varying: set[int] = set()
    for each in proto.entry(module).instructions:
        if each.opcode == "parameter" or not varying.isdisjoint(each.operand_ids):
            varying.add(each.id)
    by_id = {each.id: each for each in proto.entry(module).instructions}
    found: dict[int, None] = {}
    pending = frontier(module, count)
    while pending:
        each = by_id[pending.pop()]
        if each.id in varying and each.opcode != "parameter" and each.id not in found:
            if is_static_array(each.shape):
                found[each.id] = None
            else:
                varying.discard(each.id)
                pending += each.operand_ids
    return sorted(found)


def with_parameters(module: proto.Module, ids: Sequence[int]) -> proto.Module:
    """These instructions become further parameters, in this order."""
    numbers = {i: n for n, i in enumerate(ids, len(module.host_program_shape.parameters))}

    def visit(editor: Editor, each: Instruction) -> Instruction | None:
        if each.id not in numbers:
            return None
        made = editor.add("parameter", each.shape, [], parameter_number=numbers[each.id])
        made.shape.layout.minor_to_major[:] = reversed(range(len(made.shape.dimensions)))
        return made

    return proto.resigned(proto.rewritten(module, visit))


def without_unused_parameters(module: proto.Module) -> list[int]:
    """Edits the module, and gives the old numbers of the parameters that are left."""
    entry = proto.entry(module)
    used = {entry.root_id, *(i for each in entry.instructions for i in each.operand_ids)}
    for position in reversed(range(len(entry.instructions))):
        if (
            entry.instructions[position].opcode == "parameter"
            and entry.instructions[position].id not in used
        ):
            del entry.instructions[position]
    parameters = proto.parameters(entry)
    kept = [each.parameter_number for each in parameters]
    for number, each in enumerate(parameters):
        each.parameter_number = number
    proto.resigned(module)
    return kept


def with_bypass(module: proto.Module, number: int, operand: int) -> proto.Module:
    """An instruction gives way to one of its operands."""
    return proto.rewritten(
        module, lambda editor, each: editor.operands(each)[operand] if each.id == number else None
    )


def without_copies(module: proto.Module) -> proto.Module:
    """StableHLO has no copy. It changes no value, and XLA inserts the ones that it needs."""
    return proto.rewritten(
        module, lambda editor, each: editor.operands(each)[0] if each.opcode == "copy" else None
    )


def opened(module: proto.Module, number: int, choice: int) -> proto.Module:
    """A loop becomes `choice` runs of its body, and a conditional the branch of that number."""

    def visit(editor: Editor, each: Instruction) -> Instruction | None:
        if each.id != number:
            return None
        branch, runs = (0, choice) if each.opcode == "while" else (choice, 1)
        value = editor.operands(each)[0 if each.opcode == "while" else 1 + branch]
        for _ in range(runs):
            called = [each.called_computation_ids[branch]]
            value = editor.add("call", each.shape, [value], called_computation_ids=called)
        return value

    return proto.rewritten(module, visit)


def small_cuts(module: proto.Module) -> Iterator[tuple[str, int, int]]:
    """(kind, instruction, choice) for each single cut, those nearest the results first."""
    steps = rounding.control_flow_computations(module)
    by_id = {each.id: each for each in proto.instructions(module)}
    entry = proto.entry(module)
    results = {entry.root_id, *by_id[entry.root_id].operand_ids}
    for each in reversed(entry.instructions):
        if each.operand_ids and is_static_array(each.shape) and each.id not in results:
            yield "parameter", each.id, 0
    for computation in reversed([c for c in module.computations if c.id in steps]):
        for each in reversed(computation.instructions):
            choices = {"while": (1, 4, 32), "conditional": range(len(each.called_computation_ids))}
            for choice in choices.get(each.opcode, ()):
                yield "open", each.id, choice
            for index, operand in enumerate(each.operand_ids):
                a, b = by_id[operand].shape, each.shape
                if is_static_array(b) and (a.element_type, a.dimensions) == (
                    b.element_type,
                    b.dimensions,
                ):
                    yield "bypass", each.id, index
