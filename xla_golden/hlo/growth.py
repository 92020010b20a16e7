"""Says in the user's terms why one footprint is larger than another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from xla_golden.hlo.footprint import ON_THE_HOST, REUSED, Part, Row
from xla_golden.hlo.mesh_axes import REPLICATED
from xla_golden.hlo.snapshot import Snapshot

_NAMED = 3
#: JAX puts this into the name of each op that it computes again for a gradient.
_REMAT = "rematted_computation"


def in_words(size: int) -> str:
    """Such as "1.5 GiB"."""
    power = min(max(abs(size).bit_length() - 1, 0) // 10, 4)
    number = float(f"{size / 1024**power:.3g}")
    return f"{number:g} {' KMGT'[power]}iB" if power else f"{size} bytes"


def of_memory(old: Snapshot, new: Snapshot) -> list[str]:
    parts = _grown(old, new, Part.MEMORY)
    if not parts:
        return []
    # What has moved by less than a hundredth of the growth is beside the point.
    least = _growth(parts[0]) / 100
    parts = [each for each in parts if _growth(each) >= least]
    others = (each for each in _pairs(old, new, Part.MEMORY) if abs(_growth(each)) >= least)
    moved = [f"{now.name} {_sizes(was, now)}" for was, now in others if now.name != "peak"]
    found = ["; ".join(moved)] if moved else []
    found += _few([_of_array("argument", *pair) for pair in _grown(old, new, Part.ARGUMENTS)])
    if any(now.name == "results" for _, now in parts) and not found[1:]:
        found += _few([_of_array("result", *pair) for pair in _grown(old, new, Part.RESULTS)])
    if any(now.name == "temporaries" for _, now in parts):
        if _recomputes(old) and not _recomputes(new):
            found.append("nothing is computed again for the gradient any more: a remat was lost")
        live = _grown(old, new, Part.LIVE)[:_NAMED]
        found += [f"live at the peak: {_of_op(was, now)}" for was, now in live]
    return found


def of_collectives(old: Snapshot, new: Snapshot) -> list[str]:
    grown = _grown(old, new, Part.COLLECTIVES)
    resharded = (
        _of_array(noun, was, now)
        for noun, part in (("argument", Part.ARGUMENTS), ("result", Part.RESULTS))
        for was, now in _pairs(old, new, part)
        if was and _form(was)[1:] != _form(now)[1:]
    )
    named = [f"{'more' if was else 'a new'} {_of_op(was, now)}" for was, now in grown]
    return [*_few(named), *_few(list(resharded))] if grown else []


def lost_donations(old: Snapshot, new: Snapshot) -> list[str]:
    """Names each argument whose buffer a result no longer takes, if that result is still there.

    Arguments can be renamed and reordered, so it counts how many of each type are reused.
    """
    if not new.footprint:
        return []
    before, after = (
        [each for each in side.footprint.get(Part.ARGUMENTS, ()) if _is_reused(each)]
        for side in (old, new)
    )
    owed = _types(before) - _types(after)
    # The results that have a buffer of their own.
    then, own = (
        _types(_rows(side, Part.RESULTS).values()) - _types(reused)
        for side, reused in ((old, before), (new, after))
    )
    changed = (
        was for was, now in _pairs(old, new, Part.RESULTS) if was and _form(now)[0] in own - then
    )
    needed = {*(own - then), *_types(changed)}
    if len(after) < len(before) and own.total() > then.total():  # also with new names and shapes
        needed |= owed.keys()
    owed = Counter({kind: count for kind, count in owed.items() if kind in needed})
    # Another argument of its type may have been donated in its place.
    owed |= own & _types(
        now
        for was, now in _pairs(old, new, Part.ARGUMENTS)
        if was and was in before and now not in after and _form(was)[0] == _form(now)[0]
    )
    now, still, lost = _rows(new, Part.ARGUMENTS), {each.name for each in after}, []
    renamed = [e for name, e in now.items() if name not in {*still, *_rows(old, Part.ARGUMENTS)}]
    for was in sorted(before, key=lambda each: (each.name in still, -each.bytes)):
        if owed[kind := _form(was)[0]] > 0:
            owed[kind] -= 1
            twin = next((each for each in renamed if _form(each)[0] == kind), None)
            renamed = [each for each in renamed if each is not twin or was.name in now]
            row = now.get(was.name) or twin or replace(was, remark="")
            lost.append(f"`{row.name}` ({in_words(row.bytes)}) {_why_lost(row)}")
    return _few(lost)


def back_on_the_device(old: Snapshot, new: Snapshot) -> list[str]:
    """Names the arrays that have left the host's memory. A CPU's figures do not show that."""
    found = []
    for part in (Part.ARGUMENTS, Part.RESULTS):
        before, after = (
            [each for each in side.footprint.get(part, ()) if ON_THE_HOST in each.remark]
            for side in (old, new)
        )
        if sum(each.bytes for each in after) < sum(each.bytes for each in before):
            kinds = {_form(each)[0] for each in before}
            rows = [
                e for e in new.footprint.get(part, ()) if e not in after and _form(e)[0] in kinds
            ]
            named = [each for each in rows if any(each.name == was.name for was in before)]
            found += [f"`{each.name}` ({in_words(each.bytes)})" for each in named or rows]
    return _few(found)


def at_the_peak(snapshot: Snapshot) -> list[str]:
    """Says what fills the memory."""
    memory = (e for e in snapshot.footprint.get(Part.MEMORY, ()) if e.name != "peak")
    parts = ", ".join(f"{each.name} {in_words(each.bytes)}" for each in memory)
    arguments = sorted(snapshot.footprint.get(Part.ARGUMENTS, ()), key=lambda each: -each.bytes)
    return [
        *([parts] if parts else []),
        *(f"argument `{e.name}`: {e.remark}, {in_words(e.bytes)}" for e in arguments[:_NAMED]),
        *(
            f"live at the peak: {_of_op(e, e)}"
            for e in snapshot.footprint.get(Part.LIVE, ())[:_NAMED]
        ),
    ]


def _rows(snapshot: Snapshot, part: Part) -> dict[str, Row]:
    return {each.name: each for each in snapshot.footprint.get(part, ())}


def _pairs(old: Snapshot, new: Snapshot, part: Part) -> list[tuple[Row | None, Row]]:
    before = _rows(old, part)
    return [(before.get(name), now) for name, now in _rows(new, part).items()]


def _grown(old: Snapshot, new: Snapshot, part: Part) -> list[tuple[Row | None, Row]]:
    """Those that grew most come first. What has only another name is not among them."""
    after = _rows(new, part)
    gone = {(e.bytes, e.remark) for name, e in _rows(old, part).items() if name not in after}
    pairs = (
        (was, now)
        for was, now in _pairs(old, new, part)
        if was or (now.bytes, now.remark) not in gone
    )
    return sorted((each for each in pairs if _growth(each) > 0), key=_growth, reverse=True)


def _growth(pair: tuple[Row | None, Row]) -> int:
    return pair[1].bytes - (pair[0].bytes if pair[0] else 0)


def _sizes(was: Row | None, now: Row) -> str:
    same = was is None or was.bytes == now.bytes
    return (
        in_words(now.bytes) if same or not was else f"{in_words(was.bytes)} → {in_words(now.bytes)}"
    )


def _form(row: Row) -> list[str]:
    """Returns an array's type and, on several devices, how it is split."""
    return row.remark.partition(", donated")[0].split(", ", 1)


def _types(rows: Iterable[Row]) -> Counter[str]:
    return Counter(_form(each)[0] for each in rows)


def _of_array(noun: str, was: Row | None, now: Row) -> str:
    if was is None:
        return f"{noun} `{now.name}` is new: {now.remark}, {_sizes(was, now)}"
    before, after = ([*_form(each), REPLICATED][:2] for each in (was, now))
    changes = [f"{b} (it was {a})" for a, b in zip(before, after, strict=True) if a != b]
    return f"{noun} `{now.name}` is now {' and '.join(changes) or 'larger'}: {_sizes(was, now)}"


def _of_op(was: Row | None, now: Row) -> str:
    return f"{now.name}, {_sizes(was, now)}: {now.remark}" + (now.line and f", at {now.line}")


def _is_reused(row: Row) -> bool:
    return row.remark.endswith(REUSED)


def _why_lost(row: Row) -> str:
    if ", donated" in row.remark:
        return "is still donated, but no result has its shape, type and sharding"
    return "is no longer donated, or no result fits it"


def _recomputes(snapshot: Snapshot) -> bool:
    return any(_REMAT in origin for origin in snapshot.origins.values())


def _few(lines: Sequence[str]) -> list[str]:
    return [*lines[:_NAMED], *[f"and {len(lines) - _NAMED} more"] * (len(lines) > _NAMED)]
