"""Reads the statements of one computation, and spells out the review form's shorthands."""

from collections.abc import Iterator

from xla_golden.hlo import statements, syntax
from xla_golden.hlo.module import (
    Computation,
    CycleError,
    HloSyntaxError,
    Instruction,
    postorder,
)
from xla_golden.hlo.syntax import excerpt, shape_of

Lines = Iterator[tuple[int, str]]
"""Numbered and stripped, without blank lines and comment lines."""

_RESULTS = "<results>"  # no text can spell a name in angle brackets


def continued(line: str, lines: Lines) -> str:
    """The line, and those after it up to where its brackets close."""
    parts, depth = [line], syntax.open_brackets(line)
    while depth > 0 and (following := next(lines, None)):
        parts.append(following[1])
        depth += syntax.open_brackets(following[1])
    return "\n".join(parts)


class BodyReader:
    def __init__(self, name: str, line: int, lines: Lines, found: dict[str, Computation]) -> None:
        """The bodies of fusions that are written in place go into `found`."""
        self._name, self._line, self._lines, self._found = name, line, lines, found
        self._instructions: dict[str, Instruction] = {}
        self._results: list[tuple[str, str, str]] = []
        self._roots: list[str] = []
        self._parameters = 0
        self._outer: dict[str, str] | None = None  # in a fusion: operand → its parameter

    def read(self) -> Computation:
        try:
            for line, text in self._lines:
                self._line = line
                if text[0] == "}":
                    attributes = syntax.attributes(text[1:])
                    break
                may_be_result = self._outer is None and text.startswith("RESULT ")
                if may_be_result and (result := statements.result(text)):
                    self._results.append(result)
                else:
                    self._statement(text)
            else:
                raise ValueError(f"{excerpt(self._name)} has no '}}'; the text may be cut short")
        except HloSyntaxError:
            raise
        except ValueError as error:
            raise HloSyntaxError(self._line, str(error)) from None
        labels = self._add_results() if self._results else ()
        if not self._instructions or len(self._roots) > 1:
            raise HloSyntaxError(self._line, f"{excerpt(self._name)} needs exactly one ROOT")
        root = self._roots[0] if self._roots else next(reversed(self._instructions))
        instructions = _operands_first(self._instructions)
        computation = Computation(self._name, instructions, root, attributes, labels)
        for number, each in enumerate(computation.parameters()):
            if int(each.literal) != number:
                raise HloSyntaxError(each.line, f"expected parameter {number}, not {each.literal}")
        return computation

    def _statement(self, text: str) -> None:
        has_body = False
        try:
            each, is_root = statements.instruction(text, self._line, self._parameters)
        except syntax.UnclosedError:
            code = syntax.tidy(text)
            has_body = " fusion(" in code and code.endswith(" {")
            text = code[:-2] if has_body else continued(text, self._lines)
            each, is_root = statements.instruction(text, self._line, self._parameters)
        if self._outer:
            each = each._replace(operands=tuple([self._outer.get(o, o) for o in each.operands]))
            if each.opcode == "parameter":
                self._instructions.pop(f"<parameter {each.literal}>", None)
        if each.operands and " constant(" in text:
            each = each._replace(operands=tuple(map(self._operand, each.operands)))
        if has_body:
            each = self._with_body(each)
        if each.name in self._instructions or (self._outer and each.name in self._outer):
            raise HloSyntaxError(each.line, f"instruction {excerpt(each.name)} is defined twice")
        self._instructions[each.name] = each
        self._parameters += each.opcode == "parameter"
        if is_root:
            self._roots.append(each.name)

    def _operand(self, text: str) -> str:
        """Gives a constant that stands inside its user an instruction of its own."""
        for each in statements.nested(text, f"<{self._line}.{len(self._instructions)}>"):
            self._instructions[each.name] = each._replace(line=self._line)
            text = each.name
        return text

    def _with_body(self, fusion: Instruction) -> Instruction:
        if self._outer is not None:
            raise ValueError("only the outermost fusion's body can be written in place")
        name = f"{self._name}:{fusion.name}"
        reader = BodyReader(name, self._line, self._lines, self._found)
        reader._outer = {}
        for number, operand in enumerate(fusion.operands):
            if operand.partition("#")[0] not in self._instructions:
                raise ValueError(f"operand {excerpt(operand)} is not defined above its fusion")
            # A parameter that has a line of its own replaces this one.
            shape = shape_of(operand, self._instructions) or "()"
            parameter = Instruction(
                f"<parameter {number}>", shape, "parameter", (), str(number), line=self._line
            )
            reader._instructions[parameter.name] = parameter
            reader._outer[operand] = parameter.name
        self._found[name] = reader.read()
        return fusion._replace(calls=(*fusion.calls, ("calls", (name,))))

    def _add_results(self) -> tuple[str, ...]:
        labels, shapes, operands = zip(*self._results, strict=True)
        shape = f"({', '.join(shapes)})"
        self._instructions[_RESULTS] = Instruction(
            _RESULTS, shape, "tuple", operands, line=self._line
        )
        self._roots.append(_RESULTS)
        return labels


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
