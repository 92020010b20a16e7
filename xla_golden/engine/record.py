"""Makes a case's golden. No compiled result is ever in reach of this module."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xla_golden import hlo
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import WeightsInFile
from xla_golden.engine import eager, renames, snapshots, tracing
from xla_golden.engine.frameworks import TracedBy
from xla_golden.engine.task import Keep, Task, Write
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.frontends.base import CPU, Traced
from xla_golden.numerics import data
from xla_golden.numerics.data import Data
from xla_golden.protos import canonical, proto
from xla_golden.reference import measure
from xla_golden.reference.interpreter import Interpreter
from xla_golden.store import pins, revising
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, LOWERED
from xla_golden.store.golden import EAGER_COMPARED, Golden
from xla_golden.store.golden_file import write_golden
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.observations import Observation
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def record(
    task: Task, staging: Path, eager_dies: bool = False
) -> Iterator[Observation | Write | Keep | TracedBy]:
    """Leaves a new golden in `staging`. With `eager_dies`, stores that fault and skips eager."""
    warned: list[Finding] = []
    yield from tracing.reporting_errors(task, _record(task, staging, eager_dies, warned))
    yield from warned


def _record(
    task: Task, staging: Path, eager_dies: bool, warned: list[Finding]
) -> Iterator[Write | Keep]:
    enter_stage(Stage.READING_GOLDEN)
    task.folder.require_known_format()
    old = None
    with contextlib.suppress(BadGoldenError):
        old = task.folder.golden()
    seed = renames.former_id(task, old) or renames.seed(task, old)
    with (
        tracing.traced(task, CPU, seed, warned) as program,
        renames.followed(task, program, old) as stored,
    ):
        old = stored.golden
        # Another machine's initializers differ by rounding, which must not look like a change.
        if old and data.differences(program.data, old.data):
            old = None
        used = _with_stored_values(program.data, old.data) if old else program.data
        new, snapshot = _interpreted(task, program, used, old)
        if not _fresh_data_give_the_same(program, new):
            old, (new, snapshot) = None, _interpreted(task, program, program.data, None)
        if eager_dies:
            new = replace(new, findings=(eager.died(program.framework), *new.findings))
        else:
            third = eager.compare(
                program, new.lowered, new, new.data.arrays, task.owed.declarations
            )
            provenance = {**new.provenance, "eager": third.provenance}
            new = replace(new, findings=(*third.findings, *new.findings), provenance=provenance)
        enter_stage(Stage.WRITING_GOLDEN)
        lowered_file = snapshots.refreshed(stored.task, LOWERED, snapshot)

    if not old or not revising.same_results(old, new):
        yield _staged(replace(new, seed=seed), staging)
    elif (
        stored.renamed
        or renames.seed(task, old) != seed
        or (old.declarations, old.data.pins) != (new.declarations, new.data.pins)
    ):
        # A new name, tag or declaration must not bring this machine's rounding in with it.
        lowered = new.lowered if stored.renamed else old.lowered
        kept = replace(old, data=new.data, lowered=lowered, declarations=new.declarations)
        yield _staged(replace(kept, seed=seed), staging)
    else:
        yield Keep(GOLDEN)
    yield from (Write(name, text) for name, text in stored.files.items())
    yield lowered_file
    yield Write(FAILED_RECORD, None)


def _with_stored_values(fresh: Data, stored: Data) -> Data:
    kept = {name: array for name, array in stored.arrays.items() if name not in fresh.recipes}
    inputs, weights = (
        {name: kept.get(name, array) for name, array in group.items()}
        for group in (fresh.inputs, fresh.weights)
    )
    return Data(inputs, weights, fresh.recipes)


def _interpreted(
    task: Task, program: Traced, used: Data, old: Golden | None
) -> tuple[Golden, hlo.Snapshot]:
    """Returns the golden for these data, as yet without eager's findings, and `lowered.hlo`."""
    if isinstance(place := program.program.weights, WeightsInFile):
        enter_stage(Stage.PINNING)
        used = replace(used, pins=pins.pins_in(place.path, used.weights))
    program.load(used.arrays)
    enter_stage(Stage.LOWERING)
    lowered = program.lower()
    snapshot = tracing.lowered_snapshot(program, lowered)
    if program.framework is Framework.JAX:  # not left to its front end, as it needs TensorFlow
        canonical.canonicalize(module := proto.load(lowered.module), str)
        lowered = replace(lowered, module=proto.dump(module))
    measured = measure.measure(lowered, used)
    provenance = {"architecture": os.uname().machine, **program.versions, "eager": EAGER_COMPARED}
    golden = Golden(
        used,
        lowered,
        snapshot.body,
        measured.outputs,
        measured.budgets,
        measured.weak,
        task.owed.declarations,
        provenance,
        notes=measured.notes,
    )
    return revising.as_stored(golden, old), snapshot


def _fresh_data_give_the_same(program: Traced, golden: Golden) -> bool:
    """Whether the interpreter gives the golden's outputs on the data as they were built."""
    if not data.rounded(program.data, golden.data):
        return True
    program.load(program.data.arrays)
    enter_stage(Stage.LOWERING)
    lowered = program.lower()  # TensorFlow bakes some inputs into the module
    program.load(golden.data.arrays)
    measure.start_interpreting(lowered)
    got = golden.run(Interpreter().compile(lowered).run, lowered, program.data.arrays)
    return not data.moved_outputs(got, golden.expected(), program.data, golden.data)


def _staged(golden: Golden, staging: Path) -> Write:
    try:
        write_golden(staging / GOLDEN, golden)
    except (OSError, RuntimeError) as error:  # HDF5 raises either
        cause = os.strerror(number) if (number := getattr(error, "errno", None)) else error
        raise UsageError(
            f"Cannot write a golden in the temporary folder: {cause}. No golden was changed "
            "by it. Free some space there, or set TMPDIR."
        ) from error
    return Write(GOLDEN, staging / GOLDEN)
