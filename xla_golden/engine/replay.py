"""Checks a golden's stored module on a platform that does not trace. Needs no TensorFlow."""

from pathlib import Path

from xla_golden.backends.base import Backend, Observed
from xla_golden.engine import compiled, snapshots
from xla_golden.engine.events import Events, Note, Skip, Task
from xla_golden.errors import MissingGoldenError
from xla_golden.store import pins
from xla_golden.workers.protocol import Stage


def check_stored(task: Task, backend: Backend, root: Path) -> Events:
    yield Stage("reading the golden")
    if refusal := task.folder.refusal():
        finding = refusal.finding
        yield Skip(f"it has no reference: its last record ended in '{finding.kind}'")
        return
    golden = task.folder.golden()
    if golden is None:
        raise MissingGoldenError("there is no golden")
    if golden.data.pins and backend.target.runs:
        golden = pins.with_pinned_weights(golden, root)
        files = ", ".join(sorted({pin.file for pin in golden.data.pins.values()}))
        yield Note(f"its weights were read from the model's own file, {files}")
    yield Note("the model was not traced: this replays the golden's stored module")
    yield from compiled.stored_findings(golden, "lowering")
    yield from compiled.stored_findings(golden, "weak-golden")
    yield from snapshots.check_lowered(task, golden.hlo, None)
    outputs = yield from compiled.check_compiled(
        task, backend, golden, golden.lowered, golden.hlo, golden.data.arrays
    )
    if isinstance(outputs, Observed):
        yield from outputs.faults
