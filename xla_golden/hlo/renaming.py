"""Lets a snapshot keep the names of the one that it replaces, so that one edit is a small diff.

The review form numbers *twins*, the ops that would have the same name, from the top. Remove one,
and all later ones move up. So a new snapshot's twins take the names that they had in the stored
one, and snapshots are compared up to their names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from xla_golden.hlo import origins, syntax
from xla_golden.hlo.form import ENTRY
from xla_golden.hlo.matching import Matching, graph
from xla_golden.hlo.module import HloSyntaxError
from xla_golden.hlo.naming import parameter_name
from xla_golden.hlo.normalize import ALIASED
from xla_golden.hlo.snapshot import Snapshot
from xla_golden.hlo.syntax import NAME, NAME_OR_STRING

_TITLE = re.compile(rf"(?:ENTRY )?(%{NAME}) \{{\n")
_DEFINED = re.compile(rf"\n +(?:ROOT )?(%{NAME}) = ")
_HASHED = re.compile(r"(%[\w\-]+\.[0-9a-f]{5})(?:\.\d+)*")
_SLACK = 4
"""The review form's own names are kept where they cost at most this many more lines of diff."""

_Renames = dict[str, dict[str, str]]
"""By computation, the new name for each name that it defines. Under "", those of computations."""
_MOVABLE = re.compile(rf"  %{NAME} = (?!.* parameter\()")

_Group = list[str]
"""Lines in a row that use each other."""
_PARAMETER = re.compile(rf"^  (%{syntax.NAME}) = \S+ parameter\(({syntax.STRING})\)", re.MULTILINE)
_LABEL = re.compile(rf"( parameter\(|  RESULT |{ALIASED}=\{{)({syntax.STRING})")


def same_program(old: str, new: str) -> bool:
    """Whether two review forms are equal but for their names and the order of unused ops."""
    return old == new or (
        old.count("\n") == new.count("\n")
        and all(a == b for a, b in zip(_numbered(old), _numbered(new), strict=True))
    )


@lru_cache(maxsize=1)  # one failure asks several times
def named_after(new: Snapshot, old: Snapshot) -> Snapshot:
    """`new` with names from `old`. The bodies are then equal exactly if the programs are."""
    if same_program(old.body, new.body):
        renamed = new if new.body == old.body else with_names(new, _by_position(new.body, old.body))
        return _with_counters_of(old, replace(renamed, body=old.body))
    twins = {title: _twins(block) for title, block in _blocks(new.body) if title}
    if not any(twins.values()):
        return new
    try:
        renames = _from_partners(Matching(graph(old), graph(new)), new, twins)
    except HloSyntaxError:
        return new
    kept = _with_counters_of(old, _in_the_order_of(old, with_names(new, renames)))
    if _changed_lines(old, new) <= _changed_lines(old, kept) + 2 * _SLACK:
        return new
    # Pairing is a heuristic. This makes sure that no mistake in it can change the program.
    return kept if same_program(kept.body, new.body) else new


def _blocks(body: str) -> list[tuple[str, str]]:
    """The header and the computations, each with its name if it has one."""
    return [(m[1] if (m := _TITLE.match(block)) else "", block) for block in body.split("\n\n")]


def _defined(block: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(_DEFINED.findall(block))}


def _sorted_blocks(body: str) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """A negative number for each computation, and the blocks with their unused ops sorted."""
    blocks = _blocks(body)
    titles = {title: -number for number, (title, _) in enumerate(blocks, 1) if title}
    return titles, [(title, sorted_by_content(block, titles)) for title, block in blocks]


def _numbered(body: str) -> Iterator[Sequence[str | int]]:
    """Each block in pieces, with the place of a name's definition instead of the name."""
    titles, blocks = _sorted_blocks(body)
    yield [len(blocks)]
    for _, block in blocks:
        local = _defined(block)
        pieces: list[str | int] = list(words := NAME_OR_STRING.split(block))
        pieces[1::2] = [titles.get(word) or local.get(word, word) for word in words[1::2]]
        yield pieces


def _by_position(new: str, old: str) -> _Renames:
    renames: _Renames = {"": {}}
    pairs = zip(_sorted_blocks(new)[1], _sorted_blocks(old)[1], strict=True)
    for (title, block), (old_title, old_block) in pairs:
        if title:
            renames[""][title] = old_title
            renames[title] = dict(zip(_defined(block), _defined(old_block), strict=True))
    return renames


def with_names(snapshot: Snapshot, renames: _Renames) -> Snapshot:
    """Renames instructions and computations, also in the keys of the origins."""
    titles, blocks = renames[""], []
    for title, block in _blocks(snapshot.body):
        local, pieces = renames.get(title, {}), NAME_OR_STRING.split(block)
        pieces[1::2] = [titles.get(word) or local.get(word, word) for word in pieces[1::2]]
        blocks.append("".join(pieces))

    def renamed_key(key: str) -> str:
        parts = [f"%{part}" for part in key.split(":")]
        local = renames.get(parts[0] if len(parts) > 1 else f"%{ENTRY}", {})
        return ":".join([(titles.get(part) or local.get(part, part))[1:] for part in parts])

    found = {renamed_key(key): origin for key, origin in snapshot.origins.items()}
    return replace(snapshot, body="\n\n".join(blocks), origins=found)


def _in_the_order_of(old: Snapshot, new: Snapshot) -> Snapshot:
    before = dict(_blocks(old.body))
    blocks = (
        sorted_like(block, _defined(before[title])) if title in before else block
        for title, block in _blocks(new.body)
    )
    return replace(new, body="\n\n".join(blocks))


def _with_counters_of(old: Snapshot, new: Snapshot) -> Snapshot:
    """Keeps the comments in which only TensorFlow's op counter moved."""
    kept = {
        key: was
        for key, now in new.origins.items()
        if (was := old.origins.get(key, now)) != now
        and origins.uncounted(was) == origins.uncounted(now)
    }
    return replace(new, origins={**new.origins, **kept})


def _changed_lines(old: Snapshot, new: Snapshot) -> int:
    """Counts those of git's diff plus those of ours, which ignores comments."""

    def lines(snapshot: Snapshot) -> Counter[tuple[str, str]]:
        blocks = _blocks(snapshot.body) + _blocks(replace(snapshot, notes={}).render())
        return Counter([(title, line) for title, block in blocks for line in block.split("\n")])

    before, after = lines(old), lines(new)
    return (before - after).total() + (after - before).total()


def _stem(name: str) -> str:
    """`%add.3f2a1` for `%add.3f2a1.7`."""
    return match[1] if (match := _HASHED.fullmatch(name)) else name


def _twins(block: str) -> set[str]:
    """Returns the names that only a counter tells from another."""
    names = _defined(block).keys() - dict(_PARAMETER.findall(block)).keys()
    counts = Counter(map(_stem, names))
    return {name for name in names if counts[_stem(name)] > 1}


def _from_partners(matching: Matching, new: Snapshot, twins: Mapping[str, set[str]]) -> _Renames:
    """A twin takes its partner's name, and a computation that of its caller's partner's callee."""
    pairs = [(a, b) for a, b in matching.pairs() if a.opcode == b.opcode]
    called = {f"%{name}" for op in matching.new.ops for name in op.callees}
    callees = (each for a, b in pairs for each in zip(a.callees, b.callees, strict=False))
    titles = _assigned(twins, called, callees)
    wishes = defaultdict(list)
    for a, b in pairs:
        # A constant that stands inside its user has no name in the text.
        if titles.get(f"%{b.computation}") == f"%{a.computation}" and a.name[0] != "<":
            wishes[f"%{b.computation}"].append((a.name, b.name))
    blocks = (each for each in _blocks(new.body) if each[0])
    return {"": titles} | {t: _assigned(_defined(b), twins[t], wishes[t]) for t, b in blocks}


def _assigned(
    names: Collection[str], changeable: set[str], wishes: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Gives each name another, and none twice. A wish is an old name and a new one, without `%`.

    A name without a wish stays if it is free, and else gets the lowest free counter.
    """
    given = {name: name for name in names if name not in changeable}
    taken, counters = set(given), Counter[str]()
    for old, new in wishes:
        if f"%{new}" in changeable and f"%{new}" not in given and f"%{old}" not in taken:
            given[f"%{new}"] = f"%{old}"
            taken.add(f"%{old}")
    for name in (each for each in names if each not in given):
        stem, free = _stem(name), name
        while free in taken:
            counters[stem] += 1
            free = f"{stem}.{counters[stem]}" if counters[stem] > 1 else stem
        given[name] = free
        taken.add(free)
    return given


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


def parameters_by_use(body: str) -> list[str]:
    """Returns the labels of the parameters that the program uses, in the order of first use."""
    entry = body.partition("\nENTRY ")[2]
    labels = {name: syntax.unquote(label) for name, label in _PARAMETER.findall(entry)}
    words = syntax.NAME_OR_STRING.findall(_PARAMETER.sub("", entry))
    return [labels[word] for word in dict.fromkeys(words) if word in labels]


def relabelled(snapshot: Snapshot, labels: Mapping[str, str]) -> Snapshot:
    """Returns the same program with other labels. `labels` gives the new one for an old one."""
    quoted = {syntax.quote(old): syntax.quote(new) for old, new in labels.items()}
    body = _LABEL.sub(lambda found: found[1] + quoted.get(found[2], found[2]), snapshot.body)
    plain = replace(snapshot, body=body)
    names = {
        name: f"%{parameter_name(syntax.unquote(quoted[label]))}"
        for name, label in _PARAMETER.findall(snapshot.body)
        if label in quoted
    }
    # A parameter is named after its label, unless another instruction has that name.
    named = with_names(plain, {"": {}, f"%{ENTRY}": names})
    return named if same_program(named.body, body) else plain
