"""Reads HLO text, as XLA's versions and backends print it, and the review form."""

import re
from collections.abc import Iterator

from xla_golden.hlo import statements, syntax
from xla_golden.hlo.module import (
    Attributes,
    Computation,
    CycleError,
    HloSyntaxError,
    Instruction,
    Module,
    postorder,
)
from xla_golden.hlo.syntax import NAME, excerpt

RESULTS = "<results>"
"""The root tuple that the review form's `RESULT` lines stand for. No text can spell this name."""

_MODULE = re.compile(rf"HloModule\s++({NAME})(.*)", re.DOTALL)
_COMPUTATION = re.compile(rf"(ENTRY\s++)?%?({NAME})\s*+(?:\(.*\)\s*+->.*)?\{{")
_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_TABLE_ROW = re.compile(r'\d++ ["{]')

_Lines = Iterator[tuple[int, str]]


def parse(text: str) -> Module:
    """Reads a module and checks that every name in it is defined once, with no cycle."""
    stripped = enumerate(map(str.strip, syntax.lines_of(text)), 1)
    lines = (pair for pair in stripped if pair[1] and not pair[1].startswith("//"))
    name, attributes = _header(lines)
    computations: dict[str, Computation] = {}
    entry, in_table, number = None, False, 1
    for number, line in lines:
        in_table = line in _TABLES or (in_table and bool(_TABLE_ROW.match(line)))
        if in_table:
            continue
        match = _COMPUTATION.fullmatch(syntax.tidy(line)) if "{" in line else None
        if not match:
            raise HloSyntaxError(number, f"expected a computation, found {excerpt(line)}")
        if match[2] in computations:
            raise HloSyntaxError(number, f"computation {excerpt(match[2])} is defined twice")
        if match[1] and entry:
            raise HloSyntaxError(number, "there is a second ENTRY computation")
        entry = match[2] if match[1] else entry
        computations[match[2]] = _computation(match[2], number, lines)
    if not entry:
        raise HloSyntaxError(number, "there is no ENTRY computation; the text may be cut short")
    return Module(name, attributes, _callees_first(computations), entry)


def _header(lines: _Lines) -> tuple[str, Attributes]:
    number, line = next(lines, (1, ""))
    match = _MODULE.fullmatch(_continued(line, lines))
    if not match:
        raise HloSyntaxError(number, f"expected 'HloModule', found {excerpt(line)}")
    try:
        return match[1], syntax.attributes(match[2])
    except ValueError as error:
        raise HloSyntaxError(number, str(error)) from None


def _continued(line: str, lines: _Lines) -> str:
    """The line, and those after it up to where its brackets close."""
    parts, depth = [line], syntax.open_brackets(line)
    while depth > 0 and (following := next(lines, None)):
        parts.append(following[1])
        depth += syntax.open_brackets(following[1])
    return "\n".join(parts)


def _computation(name: str, number: int, lines: _Lines) -> Computation:
    instructions: dict[str, Instruction] = {}
    results: list[tuple[str, str, str]] = []
    roots: list[str] = []
    parameters = 0
    try:
        for number, line in lines:
            if line[0] == "}":
                attributes = syntax.attributes(line[1:])
                break
            if line.startswith("RESULT ") and (result := statements.result(line)):
                results.append(result)
                continue
            try:
                each, is_root = statements.instruction(line, number, parameters)
            except syntax.UnclosedError:
                each, is_root = statements.instruction(_continued(line, lines), number, parameters)
            if each.name in instructions:
                raise ValueError(f"instruction {excerpt(each.name)} is defined twice")
            instructions[each.name] = each
            parameters += each.opcode == "parameter"
            if is_root:
                roots.append(each.name)
        else:
            raise ValueError(f"computation {excerpt(name)} has no '}}'; the text may be cut short")
    except ValueError as error:
        raise HloSyntaxError(number, str(error)) from None
    labels: tuple[str, ...] = ()
    if results:
        labels, shapes, operands = zip(*results, strict=True)
        shape = f"({', '.join(shapes)})"
        instructions[RESULTS] = Instruction(RESULTS, shape, "tuple", operands, line=number)
        roots.append(RESULTS)
    if not instructions or len(roots) > 1:
        raise HloSyntaxError(number, f"computation {excerpt(name)} needs exactly one ROOT")
    root = roots[0] if roots else next(reversed(instructions))
    computation = Computation(name, _operands_first(instructions), root, attributes, labels)
    for position, each in enumerate(computation.parameters()):
        if int(each.literal) != position:
            raise HloSyntaxError(each.line, f"expected parameter {position}, found {each.literal}")
    return computation


def _operands_first(instructions: dict[str, Instruction]) -> dict[str, Instruction]:
    seen: set[str] = set()
    for name, each in instructions.items():
        if not (seen.issuperset(each.operands) or seen.issuperset(each.inputs())):
            break
        if each.after and not seen.issuperset(each.after):
            break
        seen.add(name)
    else:
        return instructions

    def needs(name: str) -> list[str]:
        each = instructions[name]
        names = [*each.inputs(), *each.after]
        for other in names:
            if other not in instructions:
                raise HloSyntaxError(each.line, f"operand {excerpt(other)} is not defined")
        return names

    try:
        return {name: instructions[name] for name in postorder(instructions, needs)}
    except CycleError as error:
        each = instructions[error.args[0]]
        raise HloSyntaxError(each.line, f"{excerpt(each.name)} depends on itself") from None


def _callees_first(computations: dict[str, Computation]) -> dict[str, Computation]:
    def needs(name: str) -> Iterator[str]:
        for each in computations[name].instructions.values():
            for callee in each.callees() if each.calls else ():
                if callee not in computations:
                    raise HloSyntaxError(each.line, f"computation {excerpt(callee)} is not defined")
                yield callee

    try:
        return {name: computations[name] for name in postorder(computations, needs)}
    except CycleError as error:
        cyclic = computations[error.args[0]]
        line = cyclic.instructions[cyclic.root].line
        raise HloSyntaxError(line, f"computation {excerpt(cyclic.name)} calls itself") from None
