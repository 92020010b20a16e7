"""How changes are put: ops in the model's terms, and like observations in one sentence."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xla_golden.hlo import origins
from xla_golden.hlo.graph import Op
from xla_golden.hlo.syntax import printable

KINDS = (
    "unreadable",
    "interface",
    "donation",
    "precision",
    "replaced",
    "constant",
    "added",
    "removed",
    "operands",
    "attribute",
    "fusion",
    "copies",
    "shape",
    "layout",
    "plumbing",
    "module",
    "other",
)
"""The kinds of change, most important first."""

GLUE = frozenset(
    ("bitcast", "broadcast", "convert", "copy", "copy-done", "copy-start", "reshape", "transpose")
)
"""Ops that pass a value on in another form."""
_HEAVY = frozenset(("dot", "convolution", "custom-call", "while", "sort", "fft", "scatter"))
_NOUN = re.compile(
    "(add|dot|convolution|call|fusion|constant|reduce|sort|slice|cast|convert|reshape|transpose"
    "|tuple|parameter|result|gather)$"
)
_MOST_PLACES = 3


@dataclass(frozen=True)
class Change:
    kind: str
    """One of `KINDS`."""
    text: str
    group: str
    """The sentence without this case's names and counts, so that cases can be grouped by it."""


class Observation(NamedTuple):
    kind: str
    sentence: str
    """Holds `{}` where a count and the noun go, if there is a noun."""
    group: str
    noun: str = ""
    place: str = ""
    heavy: bool = False


def about(kind: str, op: Op, sentence: str, group: str = "", adjective: str = "") -> Observation:
    """An observation that counts ops: `f32 → bf16 in {}`."""
    noun = f"{adjective} {term(op)}".lstrip()
    head, _, tail = (group or sentence).rpartition("{}")
    return Observation(kind, sentence, head + plural(noun) + tail, noun, place(op), is_heavy(op))


def changes(observations: Iterable[Observation]) -> tuple[Change, ...]:
    alike: dict[tuple[str, str, str], list[Observation]] = {}
    for each in observations:
        alike.setdefault((each.kind, each.sentence, each.noun), []).append(each)
    ranked = sorted(alike.values(), key=lambda g: (KINDS.index(g[0].kind), not g[0].heavy, -len(g)))
    return tuple(Change(g[0].kind, printable(_sentence(g)), printable(g[0].group)) for g in ranked)


def _sentence(alike: list[Observation]) -> str:
    first, count = alike[0], len(alike)
    places = _listed([each.place for each in alike if each.place])
    if not first.noun:
        if first.sentence.startswith(" "):  # the places are its subject
            verb = first.sentence.replace(" is ", " are ", 1) if count > 1 else first.sentence
            return places + verb
        return f"{places}: {first.sentence}" if places else first.sentence
    head, _, tail = first.sentence.rpartition("{}")
    text = f"{head}{count} {plural(first.noun) if count > 1 else first.noun}{tail}"
    return f"{text} ({places})" if places else text


def _listed(places: list[str]) -> str:
    names = [f"`{clipped(name, 120)}`" for name in dict.fromkeys(places)]
    if len(names) > _MOST_PLACES:
        return f"{', '.join(names[:_MOST_PLACES])} and {len(names) - _MOST_PLACES} more"
    return ", ".join(names)


def clipped(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def is_heavy(op: Op) -> bool:
    return op.opcode in _HEAVY


def place(op: Op) -> str:
    """The layer; for an op that the compiler made, the layer or weight that it is next to."""
    for each in (op, *op.operands[:1], *(user for _, user in op.users[:1])):
        if each.label is not None:
            return each.label
        if each.origin:
            return origins.layer(each.origin.partition(", ")[0])
    return ""


def source(op: Op) -> Op:
    """The op behind a run of glue."""
    for _ in range(16):
        if op.opcode not in GLUE or len(op.operands) != 1:
            break
        op = op.operands[0]
    return op


def term(op: Op) -> str:
    if op.opcode == "add" and (
        op.origin.endswith("BiasAdd")
        or any((source(each).label or "").endswith("bias") for each in op.operands)
    ):
        return "bias add"
    if op.opcode == "custom-call":
        return clipped(op.attributes.get("custom_call_target", "custom").strip('"')) + " call"
    return "copy" if op.opcode == "copy-start" else clipped(op.opcode)


def indefinite(noun: str) -> str:
    return f"{'an' if noun.startswith(tuple('aeiou')) else 'a'} {noun}"


def plural(noun: str) -> str:
    if noun.endswith("y"):
        return noun[:-1] + "ies"
    return noun + ("s" if _NOUN.search(noun) else " ops")


def described(op: Op, element: str = "") -> str:
    """An op as another's operand."""
    op = source(op)
    if op.label is not None:
        return f"`{clipped(op.label, 120)}`"
    if op.opcode == "constant":
        return f"the constant {clipped(op.literal)}"
    return f"{f'element {element[1:]} of ' if element else ''}the {term(op)}"


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each attribute that differs, with `before → after`. JSON is compared field by field."""
    for key in dict.fromkeys([*old, *new]):
        if old.get(key) != new.get(key):
            before, after = _fields(key, old.get(key)), _fields(key, new.get(key))
            for name in dict.fromkeys([*before, *after]):
                a, b = before.get(name, "unset"), after.get(name, "unset")
                if a != b:
                    yield clipped(name, 100), f"{clipped(a)} → {clipped(b)}"


def _fields(key: str, value: str | None) -> dict[str, str]:
    if value is None or not value.startswith('{"'):
        return {} if value is None else {key: value}
    try:
        pending = [(key, json.loads(value))]
    except ValueError:
        return {key: value}
    fields = {}
    for path, item in pending:  # grows on the way
        if isinstance(item, dict) and item:
            pending += [(f"{path}.{name}", inner) for name, inner in item.items()]
        else:
            fields[path] = json.dumps(item, separators=(",", ":"))
    return fields
