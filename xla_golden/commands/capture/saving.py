"""Saves a capture's command in the settings, which are committed."""

import contextlib
import os
import re
import shutil
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from xla_golden.capturing import places
from xla_golden.cases.captures import Capture
from xla_golden.commands import _output as output
from xla_golden.engine.captures import OWN_PROGRAMS
from xla_golden.errors import UsageError

#: Ends the name of an option or a variable that holds a secret.
_SECRET = r"(?:secret(?:[-_]value)?|passw(?:or)?d|credentials?|(?:api|access|private)[-_]?keys?)"
#: The same for a name that may hold something else, as `--pad-token` does.
_PERHAPS_SECRET = r"(?:token|key|pass|pwd|auth(?:orization)?|bearer|sig(?:nature)?)"
#: A name, and after it a value that is no variable and no further option.
_NAMED = re.compile(
    rf"""(?i)([\w.-]*?(?:({_SECRET})|{_PERHAPS_SECRET}))(["']?\s*[=:]\s*|\s+)["']?(?=((?:(?<==)-|[^\s"'$&-]|\$(?![{{A-Z]))[^\s"'&]*))"""
)
#: A password or a token in an address, a password after a user's name, or a service's token.
_SECRET_VALUE = re.compile(
    rf"://(?:[^/\s]*:[^/\s$]+|[\w-]{{16,}})@|(?:^| )(?:-u|--user)[ =]\w+:[^\s$:]|{places.TOKEN}"
)
#: These name a token of a vocabulary, or a column.
_HARMLESS = re.compile(
    r"(?i)(?:pad|[be]os|unk|mask|sep|cls|stop|sort|label|text)[-_]?(?:token|key)$"
)
_PATH = re.compile(
    r"""(?:(?:(?<![\w.~}/*-])|(?<= -\w))(?:///+|/)(?!dev/(?:null|std)|(?:usr/)?bin/)[\w.]"""
    r"""|/(?:home|Users)/|(?<![^ =])~\w+/)[^\s,'")\]]*"""
)
_SHORTEST_SECRET = 6
_REMEDY = "Put it in an environment variable, and write '${NAME}', in those quotes, in its place."
_DEFAULTS = {"folder": ".", "keep-data": False}


def to_commit(words: Sequence[str], root: Path) -> tuple[str, ...]:
    """Returns the command with no secret and no path of this machine, or else refuses it."""
    first, search = Path(words[0]), os.pathsep.join([OWN_PROGRAMS, os.environ.get("PATH", "")])
    is_plain = str(first.absolute()) == shutil.which(first.name, path=search)
    in_project = re.compile(rf"""(?<![^\s=:'"]){re.escape(str(root))}(?![^/\s:'"])""")
    kept = [first.name if is_plain else words[0], *words[1:]]
    kept = [in_project.sub(os.path.relpath(root), word) for word in kept]
    for variable, value in sorted(os.environ.items()):
        is_secret = re.search(rf"(?i)({_SECRET}|{_PERHAPS_SECRET})$", variable)
        if is_secret and len(value) > _SHORTEST_SECRET:
            kept = [word.replace(value, f"${{{variable}}}") for word in kept]
    line, start = " ".join(kept), "The command would be committed, and"
    if named := [each[1] for each in _NAMED.finditer(line) if _is_secret(*each.groups())]:
        raise UsageError(f"{start} the value of {named[0]} looks like a secret. {_REMEDY}")
    if _SECRET_VALUE.search(line):
        raise UsageError(f"{start} one of its words looks like a secret. {_REMEDY}")
    if path := _PATH.search(line):
        raise UsageError(f"{start} {path[0]} is outside the project. {_REMEDY}")
    return tuple(kept)


def _is_secret(name: str, surely: str | None, between: str, value: str) -> bool:
    takes_value = bool(between.strip()) or name.startswith("-") or name.lower() == "bearer"
    is_a_file = os.path.exists(value.partition("::")[0])  # noqa: PTH110 (pathlib raises for a long one)
    is_telling = surely or (len(value) >= _SHORTEST_SECRET and "::" not in between + value)
    if not surely and _HARMLESS.search(name):
        return False
    return bool(takes_value and is_telling and not is_a_file and value.lower() != "bearer")


def with_capture(path: Path, capture: Capture) -> bytes | None:
    """Returns the settings file's new content; None if it needs none. All else in it stays."""
    before = output.read(path) if path.exists() else b""
    wanted = {
        "command": list(capture.command),
        "folder": capture.folder,
        "keep-data": capture.keep_data,
    }
    keys = "tool", "xla-golden", "captures", capture.name
    header = f"[{'.'.join(keys)}]\n"
    with contextlib.suppress(ValueError, TypeError):
        settings = tomllib.loads(text := before.decode("utf-8-sig"))
        has_table = "xla-golden" in settings.get("tool", {})
        table = _table(settings, keys)
        if not (
            changes := {k: v for k, v in wanted.items() if table.get(k, _DEFAULTS.get(k)) != v}
        ):
            return None
        if table:
            _table(document := tomlkit.parse(text), keys).update(changes)
            text = tomlkit.dumps(document)
        else:
            added = "[tool.xla-golden]\n\n" * (not has_table) + header + tomlkit.dumps(changes)
            text += "\n" * (bool(text) + (text[-1:] not in "\n")) + added
        table.update(changes)
        if tomllib.loads(text) == settings:
            return (re.sub(r"\r?\n", "\r\n", text) if b"\r\n" in before else text).encode()
    raise UsageError(
        f"{path} cannot be extended as it is written. Give it this table yourself, and run "
        f"`xla-golden record`:\n{header}{tomlkit.dumps(wanted)}"
    )


def _table(settings: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        settings = settings.setdefault(key, {})
    return settings
