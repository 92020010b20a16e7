"""Keeps a CI system from taking what we print for its own commands.

GitHub Actions obeys a line that starts with `::`, and `##[` anywhere. Azure Pipelines and TeamCity
obey `##vso[` and `##teamcity[`. A name or a message from a model can hold any of them, so all that
is printed passes through here, as a whole.
"""

import re

from rich.text import Text

#: Matches up to the character that completes a command's opening.
_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##\w*(?=\[)", re.MULTILINE)
#: How a format spells a character so that its readers still get that character.
_SPELLINGS = {"json": "\\u{code:04x}", "junit": "&#{code};", "html": "&#{code};"}


def escaped(text: str, format_name: str = "text") -> str:
    """Breaks each command's opening with a backslash, or with the format's own escape."""
    spelling = _SPELLINGS.get(format_name, "\\{character}")
    pieces, start = [], 0
    for found in _COMMAND.finditer(text):
        character = text[found.end()]
        pieces += [
            text[start : found.end()],
            spelling.format(character=character, code=ord(character)),
        ]
        start = found.end() + 1
    return "".join([*pieces, text[start:]])


def escaped_with_styles(text: Text) -> Text:
    return Text("\\").join(text.divide(found.end() for found in _COMMAND.finditer(text.plain)))
