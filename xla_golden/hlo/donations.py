"""Reads from a module's first line which parameters' buffers it may take over."""

import re

_ALIAS = re.compile(r"\{(\d*)\}: \((\d+), \{\}, \w+-alias\)")
_DONORS = re.compile(r"buffer_donor=\{(.*?\)) \}")


def donations(text: str) -> tuple[dict[int, int], list[int]]:
    """Returns the parameter that each result aliases, and those that XLA may use as it likes."""
    header = text.partition("\n")[0]
    aliases = {int(result or 0): int(parameter) for result, parameter in _ALIAS.findall(header)}
    listed = _DONORS.search(header)
    return aliases, [int(number) for number in re.findall(r"\((\d+),", listed[1] if listed else "")]
