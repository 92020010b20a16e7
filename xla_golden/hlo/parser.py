"""Reads HLO text, as XLA's versions and backends print it, and the review form with its shorthands.

Regular expressions take the common forms of an instruction, and a scanner takes the rest.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from xla_golden.hlo import syntax
from xla_golden.hlo.module import (
    Attributes,
    Computation,
    CycleError,
    HloSyntaxError,
    Instruction,
    Module,
    postorder,
)
from xla_golden.hlo.order import by_first_use
from xla_golden.hlo.syntax import NAME, STRING, excerpt, shape_of

CALLS_ONE = frozenset(
    (
        "to_apply",
        "calls",
        "condition",
        "body",
        "select",
        "scatter",
        "true_computation",
        "false_computation",
    )
)
CALLS_MANY = frozenset(("branch_computations", "called_computations"))
IMPLIED = "*"
"""In the review form, the operands of a fusion whose body tells them."""
SPLAT = (("dimensions", "{}"),)
"""The attributes of a scalar's broadcast."""
# Both say where an instruction came from, not what it does.
_PROVENANCE = ("metadata", "origin")

_HEAD = re.compile(
    rf"(ROOT\s++)?%?({NAME})\s*+=\s*+(\(.*?\)|[^\s(]\S*+)\s++([\w\-]++)\((?:([^()\"/]*+)\))?",
    re.DOTALL,
)
_RESULT = re.compile(rf"RESULT ({STRING}) = (.+) %({NAME}(?:#\d{{1,9}})*+)")
_SCALAR_OPERAND = re.compile(rf"OPERAND %({NAME})")
_METADATA = re.compile(rf', metadata=\{{((?:[^{{}}"]++|{STRING})*+)\}}')
_OP_NAME = re.compile(rf"op_name=({STRING})")
_OPERAND = re.compile(rf"%?({NAME}(?:#\d{{1,9}})*+)")
_REFERENCES = re.compile(rf"%{NAME}|\{{ ?%{NAME}(?:, ?%{NAME})*+ ?\}}")
_NESTED = re.compile(r"(?:(\S++) broadcast\()?(\S++) constant\((.*)\)(?(1)\))", re.DOTALL)
_NAME = re.compile(NAME)
_NOT_BRACKETS = re.compile(r"[^()\[\]{}]+")
_NUMBER = re.compile(r"[0-9]{1,9}")
_STRING = re.compile(STRING)
_C_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.DOTALL)
_CONTROL = {b"n": b"\n", b"t": b"\t", b"r": b"\r"}

_Tail = tuple[Attributes, tuple[tuple[str, tuple[str, ...]], ...], tuple[str, ...]]
Lines = Iterator[tuple[int, str]]
"""Numbered and stripped, without blank lines and comment lines."""

MAX_REPEATS = 2_000_000
"""How far a short text may unfold."""

_RESULTS = "<results>"  # no text can spell a name in angle brackets
_MODULE = re.compile(rf"HloModule\s++({NAME})(.*)", re.DOTALL)
_COMPUTATION = re.compile(rf"(ENTRY\s++)?%?({NAME})\s*+(?:\(.*\)\s*+->.*)?\{{")
_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_TABLE_ROW = re.compile(r'\d++ ["{]')


def _read_instruction(text: str, line: int, parameters: int) -> tuple[Instruction, bool]:
    """The instruction, and whether it is the root. `parameters` counts those before it."""
    head = _HEAD.match(text)
    if not head:
        raise ValueError(f"expected an instruction or '}}', found {excerpt(text)}")
    root, name, shape, opcode, inside = head.groups()
    end = head.end()
    if inside is None:
        close = syntax.closing_parenthesis(text, end)
        inside, end = syntax.tidy(text[end:close]), close + 1
    operands: tuple[str, ...] = ()
    literal, label = "", None
    if opcode == "constant":
        literal = _literal(inside)
    elif opcode == "fusion" and inside == IMPLIED:
        operands = (IMPLIED,)
    elif opcode != "parameter":
        operands = _operands(inside)
    elif _NUMBER.fullmatch(inside):
        literal = str(int(inside))
    elif _STRING.fullmatch(inside):
        literal, label = str(parameters), syntax.unquote(inside)
    else:
        raise ValueError(f"{excerpt(inside)} is not a parameter number")
    (attributes, calls, after), origin = _tail_and_origin(text[end:])
    shape = syntax.shape(shape)
    return Instruction(
        name, shape, opcode, operands, literal, attributes, calls, after, origin, label, line
    ), bool(root)


def _read_result(text: str) -> tuple[str, str, str] | None:
    """The label, shape and operand of one of the review form's `RESULT` lines."""
    match = _RESULT.fullmatch(syntax.tidy(text))
    return (syntax.unquote(match[1]), syntax.shape(match[2]), match[3]) if match else None


def scalar_operand(text: str) -> str | None:
    """The constant that one of the review form's `OPERAND` lines names."""
    match = _SCALAR_OPERAND.fullmatch(syntax.tidy(text))
    return match[1] if match else None


def _nested_instructions(operand: str, scope: str) -> list[Instruction]:
    """The instructions that stand in an operand's place, named by `scope` and their content."""
    match = _NESTED.fullmatch(operand)
    if not match:
        return []
    shape, literal = syntax.shape(match[2]), _literal(match[3])
    name = nested_name(shape, literal, scope)
    constant = Instruction(name, shape, "constant", (), literal)
    if not match[1]:
        return [constant]
    shape = syntax.shape(match[1])
    outer = f"{name} {shape}".replace("#", "")
    return [constant, Instruction(outer, shape, "broadcast", (name,), "", SPLAT)]


def nested_name(shape: str, literal: str, scope: str = "") -> str:
    return f"<{scope} {shape} {literal}>".replace("#", "")


def _literal(text: str) -> str:
    if not text.strip():
        raise ValueError("the constant has no value")
    text = syntax.tidy(text)
    syntax.split(_NOT_BRACKETS.sub(" ", text) if '"' not in text else text)
    return text


def _operands(text: str) -> tuple[str, ...]:
    names = []
    # Only a tuple's shape holds a comma and a space.
    quick = text and "(" not in text and ",%" not in text and "%" in text
    for item in text.split(", ") if quick else syntax.split(text):
        if item.endswith(")") and _NESTED.fullmatch(item):
            names.append(item)  # for the caller to pass to `nested`
            continue
        shape, _, name = item.strip().rpartition(" ")
        match = _OPERAND.fullmatch(name)
        if not match:
            raise ValueError(f"{excerpt(item)} is not an operand")
        if shape:
            syntax.shape(shape)
        names.append(match[1])
    return tuple(names)


def _tail_and_origin(text: str) -> tuple[_Tail, str]:
    """Metadata differs in every line. With it cut out, the rest is nearly always cached."""
    if not text:
        return ((), (), ()), ""
    start = text.find(", metadata={")
    match = _METADATA.match(text, start) if start >= 0 else None
    if match:
        try:
            syntax.attributes(text[:start])  # raises if the match lies in a string or a bracket
            return _tail(text[:start] + text[match.end() :]), _origin(match[1])
        except ValueError:
            pass
    return _tail(text), _origin(dict(syntax.attributes(text)).get("metadata", ""))


@lru_cache(maxsize=4096)
def _tail(text: str) -> _Tail:
    plain, calls = [], []
    after: list[str] = []
    for key, value in syntax.attributes(text):
        if key == "control-predecessors":
            after += _NAME.findall(value)
        elif key in CALLS_ONE or key in CALLS_MANY or _REFERENCES.fullmatch(value):
            calls.append((key, tuple(_NAME.findall(value))))
        elif key not in _PROVENANCE:
            plain.append((key, value))
    plain.sort(key=lambda pair: (pair[0] == "backend_config", pair[0]))
    return tuple(plain), tuple(sorted(calls, key=lambda pair: pair[0])), tuple(after)


def _origin(metadata: str) -> str:
    match = _OP_NAME.search(metadata)
    if not match:
        return ""
    name = match[1][1:-1]
    if "\\" not in name:
        return name
    return _C_ESCAPE.sub(_unescape, name.encode(errors="replace")).decode(errors="replace")


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8)]) if len(code) == 3 else _CONTROL.get(code, code)


def continued(line: str, lines: Lines) -> str:
    """The line, and those after it up to where its brackets close."""
    parts, depth = [line], syntax.open_brackets(line)
    while depth > 0 and (next_line := next(lines, None)):
        parts.append(next_line[1])
        depth += syntax.open_brackets(next_line[1])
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
                if may_be_result and (result := _read_result(text)):
                    self._results.append(result)
                elif may_be_operand and (name := scalar_operand(text)):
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
            each, is_root = _read_instruction(text, self._line, self._parameters)
        except syntax.UnclosedError:
            code = syntax.tidy(text)
            has_body = " fusion(" in code and code.endswith(" {")
            text = code[:-2] if has_body else continued(text, self._lines)
            each, is_root = _read_instruction(text, self._line, self._parameters)
        if each.operands == (IMPLIED,) and has_body:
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
        for each in _nested_instructions(text, "" if self._fused else str(len(self._instructions))):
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
            inner = nested_name(outer.shape, outer.literal) if outer else ""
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


def parse(text: str) -> Module:
    """Reads a module and checks that every name in it is defined once, with no cycle."""
    stripped = enumerate(map(str.strip, syntax.lines_of(text)), 1)
    lines = (pair for pair in stripped if pair[1] and not pair[1].startswith("//"))
    name, attributes = _header(lines)
    found = Found()
    computations = found.computations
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
        computations[match[2]] = BodyReader(match[2], number, lines, found).read()
        if computations[match[2]].results and not match[1]:
            raise HloSyntaxError(number, "only the ENTRY computation has RESULT lines")
    if not entry:
        raise HloSyntaxError(number, "there is no ENTRY computation; the text may be cut short")
    return Module(name, attributes, _callees_first(computations, entry), entry)


def _header(lines: Lines) -> tuple[str, Attributes]:
    number, line = next(lines, (1, ""))
    match = _MODULE.fullmatch(continued(line, lines))
    if not match:
        raise HloSyntaxError(number, f"expected 'HloModule', found {excerpt(line)}")
    try:
        return match[1], syntax.attributes(match[2])
    except ValueError as error:
        raise HloSyntaxError(number, str(error)) from None


def _callees_first(computations: dict[str, Computation], entry: str) -> dict[str, Computation]:
    def needs(name: str) -> Iterator[str]:
        for each in computations[name].instructions.values():
            for callee in each.callees() if each.calls else ():
                if callee not in computations:
                    raise HloSyntaxError(each.line, f"computation {excerpt(callee)} is not defined")
                if callee == entry:
                    raise HloSyntaxError(each.line, "the ENTRY computation cannot be called")
                yield callee

    try:
        return {name: computations[name] for name in postorder(computations, needs)}
    except CycleError as error:
        cyclic = computations[error.args[0]]
        line = cyclic.instructions[cyclic.root].line
        raise HloSyntaxError(line, f"computation {excerpt(cyclic.name)} calls itself") from None
