"""The user's lines behind the instructions of a module, from the text that XLA printed."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from xla_golden.hlo.module import Instruction
from xla_golden.hlo.parser import parse
from xla_golden.hlo.syntax import lines_of, quote

_FILE = re.compile(r'^(\d+) "(.*)"$', re.M)
_OP_NAME = re.compile(r'op_name="(?:[^"\\]|\\.)*"')
_PLACE = re.compile(r"^(\d+) \{file_name_id=(\d+) function_name_id=\d+ line=(\d+)", re.M)
_FRAME = re.compile(r"^(\d+) \{file_location_id=(\d+) parent_frame_id=(\d+)", re.M)


class SourceLines:
    def __init__(self, text: str, root: Path) -> None:
        self._lines, self._root = lines_of(text), root
        files = dict(_FILE.findall(text.partition("\nFunctionNames\n")[0]))
        places = {n: (files.get(file, ""), line) for n, file, line in _PLACE.findall(text)}
        frames = _FRAME.findall(text)
        shift = int(frames[0][2]) if frames else 0  # some versions print each parent's id plus 1
        self._frames = {int(n): (places[at], int(parent) - shift) for n, at, parent in frames}

    def of(self, instruction: Instruction) -> str:
        """Returns the innermost "file:line" that is in the project; empty if there is none."""
        for file, line in self._stack(self._lines[instruction.line - 1]):
            if Path(file).is_relative_to(self._root) and "site-packages" not in file:
                return f"{Path(file).relative_to(self._root)}:{line}"
        return ""

    def names_of(self, instruction: Instruction) -> tuple[str, str]:
        """Returns the name and the type of the framework's op, by which it can find the line."""
        text = self._lines[instruction.line - 1]
        name, kind = (re.search(f'{key}="(.*?)"', text) for key in ("op_name", "op_type"))
        return name[1] if name else "", kind[1] if kind else ""

    def _stack(self, text: str) -> Iterator[tuple[str, str]]:
        number = int(found[1]) if (found := re.search(r"stack_frame_id=(\d+)", text)) else 0
        while number in self._frames:
            place, parent = self._frames[number]
            yield place
            number = parent if parent < number else 0
        yield from re.findall(r'source_file="(.*?)" source_line=(\d+)', text)


def of_op(text: str, op_name: str, root: Path) -> str:
    """Returns the line that made the op of this name; empty if several did."""
    lines, computations = SourceLines(text, root), parse(text).computations.values()
    named = (e for each in computations for e in each.instructions.values() if e.origin == op_name)
    return found.pop() if len(found := set(map(lines.of, named))) == 1 else ""


def as_origins(text: str, root: Path, line_of: Callable[[str, str], str] | None) -> str:
    """Returns the module with each op's line as its name. `line_of` takes a name and a type."""
    lines, found = lines_of(text), SourceLines(text, root)
    for computation in parse(text).computations.values():
        for each in (each for each in computation.instructions.values() if each.origin):
            place = line_of(*found.names_of(each)) if line_of else found.of(each)
            named = functools.partial(lambda name, _: f"op_name={name}", quote(place))
            lines[each.line - 1] = _OP_NAME.sub(named, lines[each.line - 1], 1)
    return "\n".join(lines)
