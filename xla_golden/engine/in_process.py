"""Records and checks a `Program` in the caller's own process, without crash isolation."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from xla_golden.backends import flags
from xla_golden.backends.tensorflow import TensorFlowBackend, cpu_target
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.engine import results
from xla_golden.engine.check import check_traced
from xla_golden.engine.entry import reported
from xla_golden.engine.events import Task
from xla_golden.engine.record import record_golden
from xla_golden.engine.tracing import Source
from xla_golden.frontends.tensorflow.trace import CPU
from xla_golden.store.folder import Folder
from xla_golden.verdict.result import Result


def verify(
    program: Program,
    name: str,
    folder: Path,
    settings: Settings,
    update: bool = False,
    record_command: str = "pytest --snapshot-update",
    declarations: Declarations | None = None,
) -> Result:
    """Checks on `cpu`. With `update`, records first, exactly as `xla-golden record` does."""
    backend = TensorFlowBackend(CPU, cpu_target())
    declarations = declarations or Declarations()
    task = Task(
        name,
        Folder(folder),
        declarations,
        record_command,
        hlo=settings.hlo,
        snapshot_required=settings.requires(backend.target.name or "", declarations.tags),
        update=update,
        max_growth=settings.max_growth,
        flags=tuple(flags.affecting_code(flags.user_flags())),
    )
    source, recorded = Source(lambda: program, settings.root), None
    if update:
        with tempfile.TemporaryDirectory() as staging:
            events: list[Any] = list(reported(task, record_golden(task, source, Path(staging))))
            recorded = results.finish_record(task, events)

    def check(task: Task) -> list[Any]:
        return list(reported(task, check_traced(task, backend, source)))

    result = results.checked(task, "cpu", backend.target, check, recorded)
    return replace(result, files={**(recorded.files if recorded else {}), **result.files})
