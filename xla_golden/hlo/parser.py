"""Reads HLO text, as XLA's versions and backends print it, and the review form."""

import re
from collections.abc import Iterator

from xla_golden.hlo import syntax
from xla_golden.hlo.body import BodyReader, Found, Lines, continued
from xla_golden.hlo.module import (
    Attributes,
    Computation,
    CycleError,
    HloSyntaxError,
    Module,
    postorder,
)
from xla_golden.hlo.syntax import NAME, excerpt

_MODULE = re.compile(rf"HloModule\s++({NAME})(.*)", re.DOTALL)
_COMPUTATION = re.compile(rf"(ENTRY\s++)?%?({NAME})\s*+(?:\(.*\)\s*+->.*)?\{{")
_TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_TABLE_ROW = re.compile(r'\d++ ["{]')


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
