"""Describes the tree in which a program returns its outputs, with all in it that is no array."""

import dataclasses
import enum
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from xla_golden.frontends import names

#: Gives the parts of a framework's own kind of node, by name. None for any other value.
PartsOf = Callable[[Any], Mapping[Any, Any] | None]
_IS = " = "
#: The order of a set's items may follow their addresses.
_IN_A_SET = re.compile(r"(?<=frozenset\(\{)[^{}()]*(?=\}\))")


def describe(returned: Any, is_array: Callable[[Any], bool], parts_of: PartsOf) -> str:
    """Returns a line for each container and each static value, such as `output.unit = 'm'`."""

    def lines(path: tuple[Any, ...], value: Any, inside: set[int]) -> Iterator[str]:
        if is_array(value) or id(value) in inside:  # an object may refer back to its holder
            return
        name = names.output_name(("output", *path))
        parts = _parts(value, parts_of)
        yield name + (_IS + _text(value) if parts is None else f": {type(value).__name__}")
        for key, part in (parts or {}).items():
            yield from lines((*path, key), part, inside | {id(value)})

    return "\n".join(lines((), returned, set()))


def has_static_values(description: str) -> bool:
    return any(_IS in line and not line.endswith("None") for line in description.splitlines())


def _parts(value: Any, parts_of: PartsOf) -> Mapping[Any, Any] | None:
    if type(value) in (list, tuple):
        return dict(enumerate(value))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, Mapping) and (type(value) is dict or parts_of(value) is None):
        return {key: value[key] for key in sorted(value, key=str)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    if (parts := parts_of(value)) is not None:
        return parts
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if repr(value) != object.__repr__(value):
        return None
    state: Any = object.__getstate__(value)  # its attributes, or those and its slots
    attributes = [each or {} for each in (state if isinstance(state, tuple) else [state])]
    return dict(sorted(item for each in attributes for item in each.items()))


def _text(value: Any) -> str:
    """Returns the same text in every process."""
    if isinstance(value, np.ndarray):
        return f"array {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if isinstance(value, np.generic):
        return repr(value.item())
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, enum.Enum | str | bytes):
        return repr(value)
    text = getattr(value, "__name__", None) or re.sub(r" at 0x\w+|\n", "", repr(value))
    return _IN_A_SET.sub(lambda found: ", ".join(sorted(found[0].split(", "))), text)
