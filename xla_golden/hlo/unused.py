"""Reorders the lines of unused instructions, which TensorFlow leaves behind every loop and call.

The review form prints them last, in the order of a hash that any edit above them changes.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xla_golden.hlo.syntax import NAME, NAME_OR_STRING

_MOVABLE = re.compile(rf"  %{NAME} = (?!.* parameter\()")

_Group = list[str]
"""Lines in a row that use each other."""


def sorted_by_content(block: str, titles: Mapping[str, int]) -> str:
    """One text for a computation, in whichever order its unused groups stand.

    `titles` numbers the module's computations.
    """

    def key(head: Sequence[str]) -> Callable[[_Group], str]:
        places = {_names(line)[0]: f"%{n}" for n, line in enumerate(head) if " = " in line}

        def content(group: _Group) -> str:
            own = {_names(line)[0]: f"%-{n}" for n, line in enumerate(group)}
            pieces = NAME_OR_STRING.split("\n".join(group))
            pieces[1::2] = [
                str(titles.get(word) or own.get(word) or places.get(word, word))
                for word in pieces[1::2]
            ]
            return "".join(pieces)

        return content

    return _sorted(block, key)


def sorted_like(block: str, places: Mapping[str, int]) -> str:
    """With the unused groups in the order of `places`, by their last names, and new ones last."""
    return _sorted(block, lambda _: lambda group: places.get(_names(group[-1])[0], len(places)))


def _sorted(block: str, key: Callable[[Sequence[str]], Callable[[_Group], Any]]) -> str:
    if " fusion(" in block:  # a body may refer to earlier ones, and XLA has removed unused ops
        return block
    lines = block.split("\n")
    end = len(lines)
    while end and not lines[end - 1].startswith(("  %", "  ROOT ")):
        end -= 1
    results = {name for line in lines[end:] for name in _names(line)}
    start = end
    while start and _MOVABLE.match(line := lines[start - 1]) and _names(line)[0] not in results:
        start -= 1
    if end - start < 2:
        return block
    groups = sorted(_groups(lines[start:end]), key=key(lines[:start]))
    return "\n".join([*lines[:start], *(line for group in groups for line in group), *lines[end:]])


def _groups(lines: Sequence[str]) -> list[_Group]:
    names = [_names(line) for line in lines]
    last_use = {name: at for at, used in enumerate(names) for name in used}
    groups: list[_Group] = []
    reach = -1
    for at, line in enumerate(lines):
        if at > reach:
            groups.append([])
        groups[-1].append(line)
        reach = max(reach, last_use[names[at][0]])
    return groups


def _names(line: str) -> list[str]:
    """The name that a line defines, then those that it uses."""
    return [word for word in NAME_OR_STRING.findall(line) if word[0] == "%"] or [""]
