"""What differs between two matched graphs, in the model's terms; like facts make one sentence."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from xla_golden.hlo import origins
from xla_golden.hlo.matching import LONE_RESULT, Matching, Op
from xla_golden.hlo.normalize import ALIASED, DIGEST, DONATED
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
_ARRAY = re.compile(r"\b(\w++)(\[[^\[\]]*+\])(\{[^{}]*+\})?")
_PLUMBING = GLUE | {"tuple", "get-tuple-element", "parameter"}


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


def summarized(observations: Iterable[Observation]) -> tuple[Change, ...]:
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


_Found = Iterator[Observation]


def observe(matching: Matching) -> _Found:
    yield from _interface(matching)
    yield from _came_and_went(matching)
    for old, new in matching.pairs():
        if old.history != new.history:
            yield from _op(old, new)
            yield from _operands(old, new, matching.partner)
    yield from _fusions(matching)
    header = (dict(side.module.attributes) for side in (matching.old, matching.new))
    for key, change in differences(*header):
        yield Observation("module", f"the module's {key}: {change}", f"the module's {key} changed")


def _named(kind: str, op: Op, predicate: str, what: str) -> Observation:
    return Observation(kind, f" {predicate}", what, place=op.label or "unnamed")


def _interface(matching: Matching) -> _Found:
    old, new, partner = matching.old, matching.new, matching.partner
    for noun, before, after in (
        ("parameter", old.parameters, new.parameters),
        ("result", old.results, new.results),
    ):
        for op in after.values():
            if op not in partner:
                yield _named("interface", op, f"is new among the {noun}s", f"new {noun}s")
        for op in before.values():
            if op not in partner:
                yield _named("interface", op, f"is gone from the {noun}s", f"{noun}s removed")
            elif op.label != (label := partner[op].label or "") and LONE_RESULT not in (
                op.label,
                label,
            ):
                predicate = f"is now called `{clipped(label, 120)}`"
                yield _named("interface", op, predicate, f"{noun}s renamed")
        kept = [partner[op] for op in before.values() if op in partner]
        if kept != [op for op in after.values() if op in partner]:
            sentence = f"the {noun}s are in another order"
            yield Observation("interface", sentence, sentence)


def _came_and_went(matching: Matching) -> _Found:
    for side, is_new in ((matching.new, True), (matching.old, False)):
        computed = {op.history: op.fusion for op in side.ops if op in matching.partner}
        for op in matching.unpaired(side):
            if op.label is not None or op.opcode == "copy-done":
                continue
            is_plumbing = op.constant or (op.opcode in _PLUMBING and not _changes_type(op))
            is_repeat = op.fusion and computed.setdefault(op.history, op.fusion) is not op.fusion
            if term(op) == "copy":
                kind = "copies"
            elif op.constant and any(user not in matching.partner for _, user in op.users):
                continue  # it came or went with its user
            elif is_repeat:
                if not is_plumbing:
                    when = "now" if is_new else "no longer"
                    sentence = f"the {term(op)} is {when} repeated in other fusions"
                    yield Observation("fusion", sentence, sentence, place=place(op))
                continue
            else:
                kind = "plumbing" if is_plumbing else "added" if is_new else "removed"
            yield (
                about(kind, op, "{}", adjective="new") if is_new else about(kind, op, "{} removed")
            )


def _changes_type(op: Op) -> bool:
    return op.opcode == "convert" and any(
        op.shape.partition("[")[0] != each.shape.partition("[")[0] for each in op.operands
    )


def _op(old: Op, new: Op) -> _Found:
    if old.opcode != new.opcode:
        sentence = f"the {term(old)} became {indefinite(term(new))}"
        yield Observation("replaced", sentence, sentence, "", place(new), is_heavy(old))
        return
    if old.shape != new.shape:
        yield from _shape(old, new)
    elif old.opcode == "constant" and old.literal != new.literal:
        sentence = f"the constant {clipped(old.literal)} is now {clipped(new.literal)}"
        if old.literal.startswith(DIGEST) or new.literal.startswith(DIGEST):
            sentence = f"a constant {clipped(new.shape.partition('{')[0])} has other values"
        yield Observation("constant", sentence, "a constant changed", place=place(new))
    before, after = (ALIASED in op.attributes or DONATED in op.attributes for op in (old, new))
    if before != after:
        predicate = f"is {'now' if after else 'no longer'} donated"
        yield _named("donation", new, predicate, f"a parameter {predicate}")
    for key, change in differences(old.attributes, new.attributes):
        if key not in (ALIASED, DONATED):
            yield about("attribute", new, f"{key} {change} in {{}}", f"{key} changed in {{}}")
        elif before == after:
            yield Observation("donation", f"{key} {change}", "aliasing changed", place=place(new))


def _shape(old: Op, new: Op) -> _Found:
    before, after = _ARRAY.findall(old.shape), _ARRAY.findall(new.shape)
    parts = [(a, b) for a, b in zip(before, after, strict=False) if a != b]
    if len(before) != len(after) or not parts:
        yield about("shape", new, "other tuple elements in {}")
        return
    (old_type, old_size, old_layout), (new_type, new_size, new_layout) = parts[0]
    if new.label is not None and (old_type, old_size) != (new_type, new_size):
        predicate = f"went from {clipped(old_type + old_size)} to {clipped(new_type + new_size)}"
        yield _named("interface", new, predicate, f"a {new.opcode} has another type or shape")
    elif old_type != new_type:
        kind = "plumbing" if new.opcode in _PLUMBING else "precision"
        yield about(kind, new, f"{clipped(old_type)} → {clipped(new_type)} in {{}}")
    elif old_size != new_size:
        sentence = f"shape {clipped(old_size)} → {clipped(new_size)} in {{}}"
        yield about("shape", new, sentence, "other shapes in {}")
    else:
        sentence = f"layout {clipped(old_layout or 'unset')} → {clipped(new_layout or 'unset')}"
        yield about("layout", new, sentence + " in {}", "other layouts in {}")


def _operands(old: Op, new: Op, partner: dict[Op, Op]) -> _Found:
    """Rewiring. An operand that itself came, went or changed has been reported there."""
    if len(old.operands) != len(new.operands):
        kind = "plumbing" if new.opcode == "tuple" else "operands"
        sentence = f"{len(old.operands)} → {len(new.operands)} operands in {{}}"
        yield about(kind, new, sentence, "another number of operands in {}")
        return
    before = list(zip(old.operands, old.elements, strict=True))
    after = list(zip(new.operands, new.elements, strict=True))
    moved = [
        ((a, i), (b, j))
        for (a, i), (b, j) in zip(before, after, strict=True)
        if i != j or not (partner.get(a) is b or a.history == b.history or _is_twin(a, b))
    ]
    if len(moved) > 1 and {(partner.get(a), i) for (a, i), _ in moved} == {b for _, b in moved}:
        yield about("operands", new, "operands swapped in {}")
        return
    for (a, i), (b, j) in moved:
        if (a in partner and b in partner) or source(a).opcode == source(b).opcode == "constant":
            was, now = described(a, i), described(b, j)
            reads = f"{now} instead of {was}" if was != now else "another value"
            if was == now and source(a).history == source(b).history:
                continue
            yield Observation(
                "operands",
                f"the {term(new)} now reads {reads}",
                f"{indefinite(term(new))} reads another value",
                place=place(new),
            )


def _is_twin(old: Op, new: Op) -> bool:
    """The compiler repeats cheap ops in each fusion that needs them; any one will do."""
    return (
        bool(old.origin and (old.fusion or new.fusion))
        and not old.constant
        and (old.opcode, old.shape, old.origin) == (new.opcode, new.shape, new.origin)
    )


def _fusions(matching: Matching) -> _Found:
    partner = matching.partner
    fusions: dict[Op, Op] = {}
    for old, new in matching.pairs():
        if old.constant or old.opcode in _PLUMBING:
            continue
        if old.fusion and new.fusion and (is_heavy(old) or old.fusion not in fusions):
            fusions[old.fusion] = new.fusion
        for a, b in zip(map(source, old.operands), map(source, new.operands), strict=False):
            was, now = _together(a, old), _together(b, new)
            if was != now and not a.constant and (partner.get(a) is b or _is_twin(a, b)):
                other = f"{'its' if place(b) == place(new) else 'the next'} {term(new)}"
                sentence = f"the {term(b)} is {'now' if now else 'no longer'} fused with {other}"
                heavy = is_heavy(b) or is_heavy(new)
                yield Observation("fusion", sentence, sentence, "", place(b), heavy)
    reported = set()
    for old, new in fusions.items():
        if new not in reported:
            reported.add(new)
            for key, change in differences(old.attributes, new.attributes):
                yield about("fusion", new, f"{key} {change} in {{}}", f"{key} changed in {{}}")
    if more := len(matching.new.fusions) - len(matching.old.fusions):
        word = "more" if more > 0 else "fewer"
        sentence = f"{abs(more)} {word} fusion{'s' if abs(more) > 1 else ''}"
        yield Observation("plumbing", sentence, f"{word} fusions")


def _together(producer: Op, consumer: Op) -> bool:
    return consumer.fusion is not None and producer.fusion is consumer.fusion


def changed_ops(matching: Matching) -> Iterator[Op]:
    """Yields the new graph's ops that are new, or differ in themselves from their partners."""
    for op in matching.new.ops:
        old = matching.partner.get(op)
        differs = old is None or any(chain(_op(old, op), _operands(old, op, matching.partner)))
        if differs and op.label is None and op.opcode not in _PLUMBING:
            yield op
