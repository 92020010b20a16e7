"""Lets a snapshot keep the names of the one that it replaces, so that one edit is a small diff.

The review form numbers *twins*, the ops that would have the same name, from the top. Remove one,
and all later ones move up. So a new snapshot's twins take the names that they had in the stored
one, and snapshots are compared up to their names.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from xla_golden.hlo import origins, syntax, twins
from xla_golden.hlo.form import ENTRY, STRUCTURE
from xla_golden.hlo.naming import parameter_name
from xla_golden.hlo.normalize import ALIASED
from xla_golden.hlo.snapshot import Snapshot
from xla_golden.hlo.syntax import NAME, NAME_OR_STRING
from xla_golden.hlo.twins import Definition

_TITLE = re.compile(rf"(?:ENTRY )?(%{NAME}) \{{\n")
_DEFINED = re.compile(rf"\n +(?:ROOT )?(%{NAME}) = ")
_OPCODE = re.compile(r" ([\w\-]++)\(")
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
    before, after = _definitions(old), _definitions(new)
    if not any(map(twins.among, after.values())):
        return new
    old_lines = _lines(old)

    def diff_size(candidate: Snapshot) -> int:
        """Git's lines plus ours, which ignore comments."""
        lines = _lines(candidate)
        changed = (lines - old_lines).total() + (old_lines - lines).total()
        return changed - 2 * _SLACK * (candidate is new)

    attempts = (with_names(new, _carried(after, before, key)) for key in twins.KEYS)
    carried = (_with_counters_of(old, _in_the_order_of(old, each)) for each in attempts)
    best = min([new, *carried], key=diff_size)
    # Pairing is a heuristic. This makes sure that no mistake in it can change the program.
    return best if same_program(best.body, new.body) else new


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


def _lines(snapshot: Snapshot) -> Counter[tuple[str, str]]:
    """Every line with its computation's name, once with its comment and once without."""
    blocks = _blocks(snapshot.body) + _blocks(replace(snapshot, notes={}).render())
    return Counter([(title, line) for title, block in blocks for line in block.split("\n")])


def _definitions(snapshot: Snapshot) -> dict[str, list[Definition]]:
    """By computation, callers first, the line that defines each name."""
    blocks = _blocks(snapshot.body)
    commented = replace(snapshot, notes={}).render().split("\n\n")
    contents = {title: hash(_without_names(block)) for title, block in blocks if title}
    found = {}
    for (title, block), with_comments in zip(blocks, commented, strict=True):
        defined: dict[str, Definition] = {}
        for line, full in zip(block.split("\n"), with_comments.split("\n"), strict=True):
            start = _DEFINED.match(f"\n{line}")
            if not start or (start[1] in defined and defined[start[1]].opcode != "fusion"):
                continue
            text = line[start.end() - 1 :]
            opcode = match[1] if (match := _OPCODE.search(text)) else ""
            names = [word for word in NAME_OR_STRING.findall(text) if word[0] == "%"]
            callees = [name for name in names if name in contents]
            defined.pop(start[1], None)  # a fusion has the name of its root, which says more
            defined[start[1]] = Definition(
                start[1],
                opcode,
                (_without_names(text), *[contents[name] for name in callees]),
                origins.uncounted(full[len(line) :]),
                [name for name in names if name not in contents],
                callees if opcode in STRUCTURE else [],
                labelled=' parameter("' in text,
            )
        if title:
            found[title] = list(defined.values())
    return dict(sorted(found.items(), key=lambda item: item[0] != f"%{ENTRY}"))


def _without_names(text: str) -> str:
    return "".join([piece for piece in NAME_OR_STRING.split(text) if piece[:1] != "%"])


def _carried(
    new: Mapping[str, list[Definition]], old: Mapping[str, list[Definition]], key: twins.Key
) -> _Renames:
    """A computation takes the name of the one that its caller's partner calls."""
    called = {name for each in new.values() for line in each for name in line.callees}
    titles = {title: title for title in new if title not in called}
    taken = set(titles)
    renames: _Renames = {"": titles}
    for title, lines in new.items():
        old_lines = old.get(titles.get(title, title), [])
        partners = twins.pair(lines, old_lines, key)
        local = {name: partner.name for name, partner in partners.items()}
        local |= {name: name for name in {line.name for line in lines} - twins.among(lines)}
        _name_the_rest([line.name for line in lines], local, set(local.values()))
        renames[title] = local
        for line in lines:
            if partner := partners.get(line.name):
                for callee, wanted in zip(line.callees, partner.callees, strict=False):
                    if callee not in titles and wanted not in taken:
                        titles[callee] = wanted
                        taken.add(wanted)
        _name_the_rest([name for line in lines for name in line.callees], titles, taken)
    return renames


def _name_the_rest(names: Sequence[str], given: dict[str, str], taken: set[str]) -> None:
    """Each keeps its own name if that is free, and else gets the lowest free counter."""
    counters: dict[str, int] = {}
    for name in names:
        if name not in given:
            stem, free = twins.stem(name), name
            while free in taken:
                counters[stem] = counters.get(stem, 0) + 1
                free = f"{stem}.{counters[stem]}" if counters[stem] > 1 else stem
            given[name] = free
            taken.add(free)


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
