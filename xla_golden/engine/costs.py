"""A compiled program's counted costs, and the limits on their growth."""

import contextlib
import math
import re
from collections import Counter

from xla_golden import hlo
from xla_golden.backends.base import Optimized
from xla_golden.engine.task import Task
from xla_golden.errors import XlaGoldenError
from xla_golden.native import build
from xla_golden.reference import binding
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

#: The costs that come from XLA's cost analysis, which counts a loop's body once.
_ANALYSED = {"flops", "bytes-accessed"}
_FREE = {"bitcast", "get-tuple-element", "tuple"}


def of(task: Task, optimized: Optimized) -> dict[str, int]:
    """Counts what it can. The C++ binding is built for this only where a limit needs it."""
    costs = dict(optimized.costs)
    limited = not _ANALYSED.isdisjoint(task.settings.max_growth)
    if optimized.module is not None and (limited or build.library_path(binding.SOURCE).exists()):
        enter_stage(Stage.LOADING_COST_ANALYSIS, build.BUILD_SECONDS)
        with contextlib.suppress(XlaGoldenError):
            costs = binding.cost(optimized.module) | costs
    return costs


def over_limits(task: Task, name: str, old: hlo.Snapshot, new: hlo.Snapshot) -> list[Fact]:
    """Returns an error for each cost that grew too much, or cannot be counted for changed HLO."""
    allowed = task.settings.max_growth
    if not allowed:
        return []
    figures, found = hlo.figures(old, new), []
    no_binding = "On cpu and gpu, counting it needs a C++ compiler. Or drop the limit."
    limits = [(figures[key], allowed[key], no_binding) for key in allowed if key in figures]
    analysed = [percent for key, percent in allowed.items() if key in _ANALYSED]
    if analysed and old.body != new.body:
        (steps, work), (new_steps, new_work) = _in_loops(old), _in_loops(new)
        unknown = f"XLA does not know how often a loop runs. {task.record_if_compiled_as_intended}"
        limits.append((hlo.Figure("steps of loops", steps, new_steps), min(analysed), unknown))
        if work and new_work:
            limits.append(
                (hlo.Figure("elements computed in loops", work, new_work), min(analysed), "")
            )
    for figure, percent, if_uncounted in limits:
        _, before, after = figure
        if before is None or after is None:
            if old.body != new.body:
                message = f"the HLO changed, and its limit on growth cannot be checked: {figure}"
                remedy = if_uncounted if after is None else task.run_record
                found.append(Fact(Kind.COST, message, remedy=remedy))
        elif 100 * (after - before) > percent * before:
            message = f"{figure}: that is over the {percent:g}% allowed beyond {name}"
            found.append(Fact(Kind.COST, message, remedy=task.record_if_compiled_as_intended))
    return found


def _in_loops(snapshot: hlo.Snapshot) -> tuple[int | None, int | None]:
    """Counts the steps of all loops, nested ones too, and the array elements that they compute.

    Both are None if a loop has no known trip count.
    """
    if " while(" not in snapshot.body:
        return 0, 0
    try:
        module = hlo.parse(snapshot.body)
    except hlo.HloSyntaxError:
        return None, None
    runs, in_a_loop = Counter({module.entry: 1}), set[str]()
    steps = elements = 0
    for name, computation in reversed(list(module.computations.items())):  # callers first
        for each in computation.instructions.values():
            times = runs[name]
            if each.opcode == "while":
                if not (count := hlo.TRIP_COUNT.search(each.attribute("backend_config") or "")):
                    return None, None
                times *= int(count[1])
                steps += times
            for callee in each.callees():
                runs[callee] += times
            if name in in_a_loop or each.opcode == "while":
                in_a_loop.update(each.callees())
            if name in in_a_loop and each.operands and not each.calls and each.opcode not in _FREE:
                elements += times * _size(each.shape)
    return steps, elements


def _size(shape: str) -> int:
    return math.prod(map(int, re.findall(r"\d+", shape.partition("[")[2].partition("]")[0])))
