"""Reads the statements of one computation, and spells out the review form's shorthands."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xla_golden.hlo import statements, syntax
from xla_golden.hlo.module import (
    Attributes,
    Computation,
    CycleError,
    HloSyntaxError,
    Instruction,
    postorder,
)
from xla_golden.hlo.operands import by_first_use
from xla_golden.hlo.syntax import excerpt, shape_of

Lines = Iterator[tuple[int, str]]
"""Numbered and stripped, without blank lines and comment lines."""

MAX_REPEATS = 2_000_000
"""How far a short text may unfold."""

_RESULTS = "<results>"  # no text can spell a name in angle brackets


def continued(line: str, lines: Lines) -> str:
    """The line, and those after it up to where its brackets close."""
    parts, depth = [line], syntax.open_brackets(line)
    while depth > 0 and (following := next(lines, None)):
        parts.append(following[1])
        depth += syntax.open_brackets(following[1])
    return "\n".join(parts)


@dataclass
class Found:
    """What the readers of one module share."""

    computations: dict[str, Computation] = field(default_factory=dict)
    repeats: int = 0


class BodyReader:
    def __init__(self, name: str, line: int, lines: Lines, found: Found, fused: bool = False):
        self._name, self._line, self._lines, self._found = name, line, lines, found
        self._fused = fused
        self._instructions: dict[str, Instruction] = {}
        self._earlier: dict[str, Instruction] = {}  # the members of the fusions so far
        self._results: list[tuple[str, str, str]] = []
        self._scalar_operands: list[str] = []
        self._roots: list[str] = []
        self._parameters = 0

    def read(self) -> Computation:
        return self._checked(self._read_statements())

    def _read_statements(self) -> Attributes:
        try:
            for line, text in self._lines:
                self._line = line
                if text[0] == "}":
                    return syntax.attributes(text[1:])
                may_be_result = not self._fused and text.startswith("RESULT ")
                may_be_operand = self._fused and text.startswith("OPERAND ")
                if may_be_result and (result := statements.result(text)):
                    self._results.append(result)
                elif may_be_operand and (name := statements.scalar_operand(text)):
                    self._scalar_operands.append(name)
                else:
                    self._statement(text)
            raise ValueError(f"{excerpt(self._name)} has no '}}'; the text may be cut short")
        except HloSyntaxError:
            raise
        except ValueError as error:
            raise HloSyntaxError(self._line, str(error)) from None

    def _checked(self, attributes: Attributes) -> Computation:
        labels = self._add_results() if self._results else ()
        if not self._instructions or len(self._roots) > 1 or (self._fused and not self._roots):
            raise HloSyntaxError(self._line, f"{excerpt(self._name)} needs exactly one ROOT")
        root = self._roots[0] if self._roots else next(reversed(self._instructions))
        instructions = _operands_first(self._instructions)
        computation = Computation(self._name, instructions, root, attributes, labels)
        for number, each in enumerate(computation.parameters()):
            if int(each.literal) != number:
                raise HloSyntaxError(each.line, f"expected parameter {number}, not {each.literal}")
        return computation

    def _statement(self, text: str) -> None:
        has_body = implied = False
        try:
            each, is_root = statements.instruction(text, self._line, self._parameters)
        except syntax.UnclosedError:
            code = syntax.tidy(text)
            has_body = " fusion(" in code and code.endswith(" {")
            text = code[:-2] if has_body else continued(text, self._lines)
            each, is_root = statements.instruction(text, self._line, self._parameters)
        if each.operands == (statements.IMPLIED,) and has_body:
            each, implied = each._replace(operands=()), True
        if each.operands and " constant(" in text:
            each = each._replace(operands=tuple(map(self._operand, each.operands)))
        if has_body:
            each = self._with_body(each, implied)
        if each.name in self._instructions:
            raise HloSyntaxError(each.line, f"instruction {excerpt(each.name)} is defined twice")
        self._instructions[each.name] = each
        self._parameters += each.opcode == "parameter"
        if is_root:
            self._roots.append(each.name)

    def _operand(self, text: str) -> str:
        """Gives a constant that stands inside its user an instruction. A fusion shares them."""
        for each in statements.nested(text, "" if self._fused else str(len(self._instructions))):
            self._instructions.setdefault(each.name, each._replace(line=self._line))
            text = each.name
        return text

    def _with_body(self, fusion: Instruction, implied: bool) -> Instruction:
        if self._fused:
            raise ValueError("only the outermost fusion's body can be written in place")
        name = f"{self._name}:{fusion.name}"
        reader = BodyReader(name, self._line, self._lines, self._found, fused=True)
        attributes = reader._read_statements()
        members = reader._instructions
        own = {key: each for key, each in members.items() if each.opcode != "parameter"}
        if implied:
            fusion = fusion._replace(operands=self._add_repeats(members))
        self._earlier.update(own)
        if shared := tuple(reader._scalar_operands):
            self._read_from_outside(shared, members)
            if implied:
                fusion = fusion._replace(operands=fusion.operands + shared)
        self._add_parameters(fusion, members)
        body = reader._checked(attributes)
        if implied:
            fusion, body = by_first_use(fusion, body) or (fusion, body)
        self._found.computations[name] = body
        return fusion._replace(calls=(*fusion.calls, ("calls", (name,))))

    def _add_repeats(self, members: dict[str, Instruction]) -> tuple[str, ...]:
        """Adds the ops that a body takes over from earlier fusions. Returns what it then reads."""
        operands: dict[str, None] = {}
        pending = list(members.values())
        for each in pending:  # grows on the way
            for operand, name in zip(each.operands, each.inputs(), strict=True):
                if name in members:
                    continue
                if name in self._instructions:
                    operands[operand] = None
                elif name in self._earlier:
                    members[name] = self._earlier[name]
                    pending.append(members[name])
                    self._found.repeats += 1 + len(members[name].operands)
            if self._found.repeats > MAX_REPEATS:
                raise ValueError(f"fusions repeat more than {MAX_REPEATS:,} ops and operands")
        return tuple(operands)

    def _read_from_outside(self, shared: tuple[str, ...], members: dict[str, Instruction]) -> None:
        """Puts each of these operands in the place of the body's equal constant."""
        names = {}
        for name in shared:
            outer = self._instructions.get(name)
            inner = statements.nested_name(outer.shape, outer.literal) if outer else ""
            if not outer or outer.opcode != "constant" or not members.pop(inner, None):
                raise ValueError(f"{excerpt(name)} must be a constant that the fusion uses")
            names[inner] = name
        _rename_operands(members, names)

    def _add_parameters(self, fusion: Instruction, members: dict[str, Instruction]) -> None:
        """For the operands that have no parameter line, and are read by their own names."""
        written = {each.literal for each in members.values() if each.opcode == "parameter"}
        names = {}
        for number, operand in enumerate(fusion.operands):
            source = operand.partition("#")[0]
            if source not in self._instructions or source in members:
                raise ValueError(
                    f"operand {excerpt(operand)} must be defined once, above its fusion"
                )
            if str(number) not in written:
                shape = shape_of(operand, self._instructions) or "()"
                name = names[operand] = f"<parameter {number}>"
                members[name] = Instruction(
                    name, shape, "parameter", (), str(number), line=self._line
                )
        _rename_operands(members, names)

    def _add_results(self) -> tuple[str, ...]:
        labels, shapes, operands = zip(*self._results, strict=True)
        shape = f"({', '.join(shapes)})"
        self._instructions[_RESULTS] = Instruction(
            _RESULTS, shape, "tuple", operands, line=self._line
        )
        self._roots.append(_RESULTS)
        return labels


def _rename_operands(members: dict[str, Instruction], names: dict[str, str]) -> None:
    for name, each in members.items():
        if not names.keys().isdisjoint(each.operands):
            members[name] = each._replace(operands=tuple([names.get(o, o) for o in each.operands]))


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
