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
        found |= {"peak_bytes": memory.peak, "argument_bytes": memory.arguments}
    return {key: str(number) for key, number in {**optimized.costs, **found}.items()}


def footprint_of(
    task: Task, optimized: Optimized, lowered: Lowered, source: str
) -> footprint.Footprint:
    """`source` is the lowered program in review form."""
    memory = (
        {"peak": optimized.memory.peak, **optimized.memory._asdict()} if optimized.memory else {}
    )
    names, text = (lowered.parameters, lowered.results), optimized.hlo.text
    return footprint.of(source, text, names, optimized.shardings, memory, task.settings.root)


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
    if lost := growth.lost_donations(old, new):
        yield _listed("a donation was lost, so a result needs a buffer of its own", lost)


def against_capacity(task: Task, fresh: hlo.Snapshot) -> Compared | NotCompared:
    capacity = task.owed.declarations.capacity_on(task.owed.platform, task.owed.config)
    assert capacity is not None
    if (peak := hlo.costs(fresh, with_ops=False).get("peak-bytes")) is None:
        return NotCompared(Check.CAPACITY, "the platform does not say what memory it needs")
    if peak <= capacity.bytes:
        return Compared(Check.CAPACITY, remark=f"it fills {peak / capacity.bytes:.0%}")
    needed, there = map(growth.in_words, (peak, capacity.bytes))
    message = f"it does not fit: it needs {needed} on each device, and the capacity is {there}"
    remedy = "Make it smaller, or raise the case's capacity=. Recording does not help."
    return Compared(
        Check.CAPACITY,
        (Fact(Kind.COST, _listed(message, growth.at_the_peak(fresh)), remedy=remedy),),
    )


def _listed(message: str, causes: Sequence[str]) -> str:
    return "\n- ".join([message, *causes])
