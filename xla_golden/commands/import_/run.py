"""Tries every module, and decides which become cases."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xla_golden.cases.settings import Settings
from xla_golden.commands.import_ import sources, trial
from xla_golden.commands.import_.sources import Left, Source
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress, in_parallel
from xla_golden.errors import UsageError


@dataclass(frozen=True)
class Taken:
    source: Source
    #: The argument that it was found under.
    path: Path
    identity: str
    #: What its case must say for `optimized=`, if anything, and what happened without that.
    optimized: bool | None = None
    failure: str = ""
    #: Whether it has shardings that its case drops.
    unsharded: bool = False


def sort_out(
    settings: Settings, paths: Sequence[Path], jobs: int | None, progress: Progress
) -> tuple[list[Taken], list[Left]]:
    """Only the interpreter decides. A module that XLA compiles wrongly is a case worth having."""
    for path in paths:
        if not path.exists():
            raise UsageError(f"There is nothing at {path}. Check the path.")
    listed = [(path, each) for path in paths for each in sources.under(path.absolute())]
    left = [each for _, each in listed if isinstance(each, Left)]
    found = [(path, each) for path, each in listed if isinstance(each, Source)]
    if not found:
        return [], left
    with Runner(settings) as runner:
        progress("Loading the interpreter (its first use builds it)", 0, 0)
        runner.require_interpreter()
        work = [functools.partial(_tried, runner, source, path) for path, source in found]
        outcomes = in_parallel(runner, work, jobs, "Trying modules", progress)
    taken: dict[str, Taken] = {}
    for each in outcomes:
        if isinstance(each, Left):
            left.append(each)
        elif (first := taken.setdefault(each.identity, each)) is not each:
            reason = f"the same program as {os.path.relpath(first.source.file)}"
            left.append(Left(each.source.file, reason, each.source.module))
    return list(taken.values()), left


def _tried(runner: Runner, source: Source, path: Path) -> Taken | Left:
    """A half-optimized module may compile only with XLA's passes, or only without."""
    outcome = runner.run_in_reference(functools.partial(trial.interpret, source))
    answer = outcome.death.message if outcome.death else outcome.events[0]
    if isinstance(answer, str):
        return Left(source.file, answer, source.module)

    def failure(optimized: bool | None) -> str:
        done = runner.run_in_reference(functools.partial(trial.compile_for_cpu, source, optimized))
        return done.death.message if done.death else "".join(done.events)

    if answer.sharded:
        return Taken(source, path, answer.identity, unsharded=True)
    in_doubt = answer.optimized or answer.has_fusions
    if in_doubt and (cause := failure(None)):
        for optimized in (False,) if answer.optimized else (True, False):
            if not failure(optimized):
                return Taken(source, path, answer.identity, optimized, cause)
    return Taken(source, path, answer.identity)
