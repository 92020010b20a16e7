"""Says in the user's terms why one footprint is larger than another."""

from collections import Counter
from collections.abc import Sequence

from xla_golden.hlo.footprint import REUSED, Part, Row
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
    others = (each for each in _pairs(old, new, Part.MEMORY) if each[1].name != "peak")
    moved = [f"{now.name} {_sizes(was, now)}" for was, now in others if was != now]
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
    """Of arguments that were renamed too, it is only known how many of each type were lost."""
    pairs, after = _pairs(old, new, Part.ARGUMENTS), _rows(new, Part.ARGUMENTS)
    gone = (each for name, each in _rows(old, Part.ARGUMENTS).items() if name not in after)
    owed = Counter(_form(each)[0] for each in gone if _is_reused(each))
    owed -= Counter(_form(now)[0] for was, now in pairs if not was and _is_reused(now))
    lost = []
    for was, now in pairs:
        if not _is_reused(now) and (_is_reused(was) if was else owed[_form(now)[0]] > 0):
            owed[_form(now)[0]] -= not was
            lost.append(now)
    lost.sort(key=lambda each: -each.bytes)
    return _few([f"`{each.name}` ({in_words(each.bytes)}) {_why_lost(each)}" for each in lost])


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

    def growth(pair: tuple[Row | None, Row]) -> int:
        return pair[1].bytes - (pair[0].bytes if pair[0] else 0)

    after = _rows(new, part)
    gone = {(e.bytes, e.remark) for name, e in _rows(old, part).items() if name not in after}
    pairs = (
        (was, now)
        for was, now in _pairs(old, new, part)
        if was or (now.bytes, now.remark) not in gone
    )
    return sorted((each for each in pairs if growth(each) > 0), key=growth, reverse=True)


def _sizes(was: Row | None, now: Row) -> str:
    same = was is None or was.bytes == now.bytes
    return (
        in_words(now.bytes) if same or not was else f"{in_words(was.bytes)} → {in_words(now.bytes)}"
    )


def _form(row: Row) -> list[str]:
    """Returns an array's type and, on several devices, how it is split."""
    return row.remark.partition(", donated")[0].split(", ", 1)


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
