"""Checks a stored module under `mesh-N`: partitioning must not change its answer."""

from collections.abc import Generator
from dataclasses import replace

from xla_golden import hlo
from xla_golden.backends.base import Backend, Executable, Observed, Partitions
from xla_golden.engine import outputs
from xla_golden.engine.task import Task
from xla_golden.errors import CompileError, UnsupportedError
from xla_golden.store.golden import Golden
from xla_golden.verdict.observations import Note, Observation
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def compare_splits(
    task: Task, backend: Backend, golden: Golden
) -> Generator[Observation, None, Executable]:
    """Compiles and runs each way of splitting the data. Returns the first, for the snapshot."""
    assert isinstance(backend, Partitions)
    partitioned: dict[str, Executable] = {}
    runs: dict[str, Observed] = {}
    refusal = None
    for name, split in backend.splits(golden.lowered, task.setup.config.devices).items():
        try:
            enter_stage(f"{Stage.COMPILING} {name}".strip())
            executable = backend.compile(split, None)
            if not name or _has_collectives(executable):
                partitioned[name] = executable
            # Also without a collective, whose absence may be the fault.
            if backend.target.runs and golden.has_data:
                enter_stage(f"{Stage.RUNNING} {name}".strip())
                runs[name] = outputs.run(executable, golden, split, golden.data.arrays)
                # At once, and with the earlier runs, since the next split may kill this process.
                yield from outputs.compare_runs(replace(task, draft=None), golden, runs, False)
        except CompileError as error:  # the other splits may still show a wrong answer
            refusal = refusal or CompileError(f"with {name}, {error}" if name else str(error))
    if task.draft and runs:  # stores the elements that a declared fault makes wrong in any of them
        yield from outputs.compare_runs(task, golden, runs, changed=False)
    if refusal:
        raise refusal
    if not partitioned:
        raise UnsupportedError(
            "it has nothing to split: no output depends on an input or weight of several elements"
        )
    tried = ", ".join(name.partition(" (")[0] for name in partitioned)
    yield Note(f"it was partitioned with {tried}" if tried else "it keeps its own shardings")
    return next(iter(partitioned.values()))


def _has_collectives(executable: Executable) -> bool:
    """Every device ends with whole results, so a program that uses split data needs one."""
    optimized = executable.optimized()
    return optimized is None or hlo.has_collectives(optimized.hlo.text)
