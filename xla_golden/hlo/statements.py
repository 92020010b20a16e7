"""Reads one instruction. Regular expressions take the common forms; a scanner takes the rest."""

import re
from functools import lru_cache

from xla_golden.hlo import syntax
from xla_golden.hlo.module import Attributes, Instruction
from xla_golden.hlo.syntax import NAME, STRING, excerpt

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


def instruction(text: str, line: int, parameters: int) -> tuple[Instruction, bool]:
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


def result(text: str) -> tuple[str, str, str] | None:
    """The label, shape and operand of one of the review form's `RESULT` lines."""
    match = _RESULT.fullmatch(syntax.tidy(text))
    return (syntax.unquote(match[1]), syntax.shape(match[2]), match[3]) if match else None


def scalar_operand(text: str) -> str | None:
    """The constant that one of the review form's `OPERAND` lines names."""
    match = _SCALAR_OPERAND.fullmatch(syntax.tidy(text))
    return match[1] if match else None


def nested(operand: str, scope: str) -> list[Instruction]:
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
