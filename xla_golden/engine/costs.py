"""A compiled program's counted costs, and the gate on their growth."""

import contextlib
import re
from collections.abc import Generator

from xla_golden import hlo
from xla_golden.backends.base import Optimized
from xla_golden.engine.events import Task
from xla_golden.errors import XlaGoldenError
from xla_golden.verdict.finding import Finding, Severity
from xla_golden.workers.protocol import Stage

_ANALYSED = {"flops", "bytes-accessed"}
_TRIP_COUNT = re.compile(r"known_trip_count\W+n\W+(\d{1,19})")


def of(optimized: Optimized) -> dict[str, int]:
    costs = dict(optimized.costs)
    if optimized.module is not None:
        # Only with the interpreter's binding at hand: a check must not need a C++ compiler.
        from xla_golden.native import build
        from xla_golden.reference import binding

        if build.library_path(binding.SOURCE).exists():
            with contextlib.suppress(XlaGoldenError):
                costs = binding.cost(optimized.module) | costs
    return costs


def prepare(task: Task, optimized: Optimized) -> Generator[Stage, None, None]:
    """A gate on FLOPs is worth building the binding for, where that is possible."""
    if optimized.module is not None and _ANALYSED & set(task.max_growth):
        from xla_golden.native import build
        from xla_golden.reference import binding

        yield Stage("loading XLA's cost analysis", build.BUILD_SECONDS)
        with contextlib.suppress(XlaGoldenError):
            binding.cost(optimized.module)


def gated(task: Task, name: str, old: hlo.Snapshot, new: hlo.Snapshot) -> list[Finding]:
    """A cost that cannot be counted fails too, unless the HLO is the same."""
    if not task.max_growth:
        return []
    figures, found = hlo.figures(old, new), []
    limits = [(figures[key], percent) for key, percent in task.max_growth.items()]
    if analysed := [percent for key, percent in task.max_growth.items() if key in _ANALYSED]:
        # XLA counts a loop's body once, however often it runs.
        limits.append((hlo.Figure("steps of loops", _steps(old), _steps(new)), min(analysed)))
    for figure, percent in limits:
        _, before, after = figure
        if before is None or after is None:
            if old.body != new.body:
                remedy = (
                    f"Run: {task.record_command}"
                    if after is not None
                    else "On cpu and gpu, counting it needs a C++ compiler. Or drop the limit."
                )
                message = f"the HLO changed, and its limit on growth cannot be checked: {figure}"
                found.append(Finding("cost", message, remedy=remedy))
        elif 100 * (after - before) > percent * before:
            message = f"{figure}: that is over the {percent:g}% allowed beyond {name}"
            remedy = f"If the change is intended, run: {task.record_command}"
            found.append(Finding("cost", message, remedy=remedy))
    return found


def _steps(snapshot: hlo.Snapshot) -> int:
    return sum(map(int, _TRIP_COUNT.findall(snapshot.body)))


def ungated(task: Task, name: str) -> list[Finding]:
    if not task.max_growth:
        return []
    message = f"there is no snapshot {name}, so the limits on growth were not checked"
    severity: Severity = "error" if task.snapshot_required else "warning"
    return [Finding("cost", message, severity, remedy=f"Run: {task.record_command}")]
