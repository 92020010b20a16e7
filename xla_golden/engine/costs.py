"""A compiled program's counted costs, and the limits on them."""

from collections.abc import Iterator, Sequence

from xla_golden import hlo
from xla_golden.backends.base import Optimized
from xla_golden.engine.task import Task
from xla_golden.hlo import footprint, growth, work
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.observations import Compared, NotCompared
from xla_golden.verdict.owed import Check

_OF_LOOPS = ("flops", "bytes-accessed")
_CAUSES = {
    **dict.fromkeys(("peak-bytes", "temp-bytes", "argument-bytes"), growth.of_memory),
    **dict.fromkeys(("collective-bytes", "collectives"), growth.of_collectives),
}


def notes(optimized: Optimized, body: str) -> dict[str, str]:
    """Returns those that a snapshot's first line shows."""
    counted = hlo.costs(hlo.Snapshot(body))
    found = {key.replace("-", "_"): counted[key] for key in _OF_LOOPS if key in counted}
    if memory := optimized.memory:
        found |= {
            "peak_bytes": memory.peak + footprint.constant_bytes(body),
            "argument_bytes": memory.arguments,
        }
    return {key: str(number) for key, number in {**optimized.costs, **found}.items()}


def footprint_of(
    task: Task, optimized: Optimized, lowered: Lowered, source: str, body: str
) -> footprint.Footprint:
    """`source` is the lowered program in review form, and `body` the optimized one."""
    names, text, memory = (lowered.parameters, lowered.results), optimized.hlo.text, {}
    if optimized.memory:
        tables = footprint.constant_bytes(body)
        memory = {"peak": optimized.memory.peak + tables, **optimized.memory._asdict()}
        memory |= {"constants": tables} if tables else {}
    hosted = [key for key, own in lowered.formats.items() if "pinned_host" in own.values()]
    given, returned = (
        {key.removeprefix(side) for key in hosted if key.startswith(side)}
        for side in ("parameter ", "result ")
    )
    root = task.settings.root
    return footprint.of(source, text, names, optimized.shardings, memory, (given, returned), root)


def over_limits(task: Task, name: str, old: hlo.Snapshot, new: hlo.Snapshot) -> list[Fact]:
    """Returns an error for each cost that grew too much, or cannot be counted for changed HLO."""
    remedy = task.record_if_compiled_as_intended
    return [Fact(Kind.COST, each, remedy=remedy) for each in _excesses(task, name, old, new)]


def _excesses(task: Task, name: str, old: hlo.Snapshot, new: hlo.Snapshot) -> Iterator[str]:
    allowed, changed = task.max_growth, old.body != new.body
    figures = hlo.figures(old, new, allowed) if allowed else {}
    endless = any(work.has_loop_of_unknown_length(each.body) for each in (old, new))
    told: set[object] = set()
    for key in (each for each in allowed if each in figures):
        _, before, after = figure = figures[key]
        if (
            before is not None
            and after is not None
            and 100 * (after - before) > allowed[key] * before
        ):
            causes = _CAUSES[key](old, new) if _CAUSES.get(key) not in {None, *told} else []
            told.add(_CAUSES.get(key))
            yield _listed(
                f"{figure}: that is over the {allowed[key]:g}% allowed beyond {name}", causes
            )
        elif changed and (before is None or after is None):
            yield f"the HLO changed, and its limit on growth cannot be checked: {figure}"
        elif changed and endless and key in _OF_LOOPS:
            yield (
                f"the HLO changed, and its limit on {figure.name} cannot be checked: XLA does not "
                "know how often a loop runs"
            )
        elif (
            changed
            and endless
            and key == "collective-bytes"
            and _grows_in_loops(old, new, allowed[key])
        ):
            message = "the bytes in collectives grow with each trip of a loop of unknown length"
            yield _listed(message, growth.of_collectives(old, new))
    if back := growth.back_on_the_device(old, new):
        yield _listed("what was in the host's memory is now in the device's", back)
    if lost := growth.lost_donations(old, new):
        yield _listed("a donation was lost, so a result needs a buffer of its own", lost)


def _grows_in_loops(old: hlo.Snapshot, new: hlo.Snapshot, percent: float) -> bool:
    before, after = (hlo.traffic(each.body, unknown_trips=10**9) for each in (old, new))
    return bool(
        before and after and after.bytes.total() > (1 + percent / 100) * before.bytes.total()
    )


def against_capacity(task: Task, fresh: hlo.Snapshot) -> Compared | NotCompared:
    capacity = task.owed.declarations.capacity_on(task.owed.platform, task.owed.config)
    assert capacity is not None
    if (peak := hlo.costs(fresh, with_ops=False).get("peak-bytes")) is None:
        return NotCompared(Check.CAPACITY, "the platform does not say what memory it needs")
    if peak <= capacity.bytes:
        return Compared(Check.CAPACITY, remark=f"it fills {peak / capacity.bytes:.0%}")
    needed, over = map(growth.in_words, (peak, peak - capacity.bytes))
    there = capacity.size if isinstance(capacity.size, str) else growth.in_words(capacity.bytes)
    message = f"it does not fit: it needs {needed} on each device, {over} more than {there}"
    remedy = "Make it smaller, or raise the case's capacity=. Recording does not help."
    return Compared(
        Check.CAPACITY,
        (Fact(Kind.COST, _listed(message, growth.at_the_peak(fresh)), remedy=remedy),),
    )


def _listed(message: str, causes: Sequence[str]) -> str:
    return "\n- ".join([message, *causes])
