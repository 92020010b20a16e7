"""Makes a case's golden. No compiled result is ever in reach of this module."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from xla_golden import hlo
from xla_golden.cases.captures import KEPT_DATA
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import WeightsInFile
from xla_golden.engine import eager, known, renames, snapshots, tracing
from xla_golden.engine.frameworks import Event
from xla_golden.engine.task import Task
from xla_golden.errors import BadGoldenError
from xla_golden.frontends.base import CPU, Traced, UsesStoredData
from xla_golden.numerics import data
from xla_golden.numerics.compare import PRECISIONS, Budgets
from xla_golden.numerics.data import Data
from xla_golden.protos import canonical, proto
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import effect, measure
from xla_golden.reference.interpreter import Interpreter
from xla_golden.store import pins, revising
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, LOWERED
from xla_golden.store.golden import EAGER_COMPARED, Golden
from xla_golden.verdict.finding import Advice, Advisory, Kind, rated
from xla_golden.verdict.observations import Observation, RanOn
from xla_golden.verdict.owed import Toolchain
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def write_golden(task: Task, eager_dies: bool = False) -> Iterator[Event]:
    """Writes into the task's draft. With `eager_dies`, stores that fault and skips eager."""
    yield from tracing.reporting_errors(task, _write_golden(task, eager_dies))


def _write_golden(task: Task, eager_dies: bool) -> Iterator[Observation]:
    enter_stage(Stage.READING_GOLDEN)
    assert task.draft is not None
    task.folder.require_known_format()
    old = None
    with contextlib.suppress(BadGoldenError):
        old = task.folder.golden()
    if old and (KEPT_DATA in old.declarations.tags) != (KEPT_DATA in task.owed.declarations.tags):
        old = None  # its data are real where they should be generated, or the reverse
    seed = renames.former_id(task, old) or renames.seed(task, old)
    program = yield from tracing.traced(task, CPU, seed, recorded={})
    yield RanOn(Toolchain(program.versions["compiler"], os.uname().machine))
    if program.data.shapes_only:
        _write_without_data(task, program, old)
        return
    old = old if old and old.has_data else None
    try:
        renamed = old and renames.adopt(program, old)
        if old and renamed:
            for name, text in renames.files_with_new_names(task.folder, old, renamed).items():
                task.draft.write(name, text)
            old = renamed.golden
        # Another machine's initializers differ by rounding, which must not look like a change.
        if old and data.differences(program.data, old.data):
            old = None
        used = _with_stored_values(program.data, old.data) if old else program.data
        new, snapshot = _interpreted(task, program, used, old)
        if isinstance(program, UsesStoredData) and new.lowered.more and new.findings:
            program.drop_second_run()  # inputs of our own making must never fail a case
            new, snapshot = _interpreted(task, program, program.data, old := None)
        if not _fresh_data_give_the_same(program, new):
            old, (new, snapshot) = None, _interpreted(task, program, program.data, None)
        new = replace(_with_eagers_findings(task, program, new, eager_dies), seed=seed)
    finally:
        program.restore()

    if not task.listing.capture and not any(e.kind == Kind.WEAK_GOLDEN for e in new.findings):
        for message in effect.hidden_parts(new.lowered, new.data.arrays, new.outputs):
            yield Advisory(Kind.WEAK_GOLDEN, message, Advice.HIDDEN_PART)
    enter_stage(Stage.WRITING_GOLDEN)
    if not old or not revising.same_results(old, new):
        task.draft.write(GOLDEN, new)
    elif renamed or _says_less(task, old, new):
        # A new name, tag or declaration must not bring this machine's rounding in with it.
        kept = replace(old, data=new.data, declarations=new.declarations, seed=seed)
        lowered = new.lowered if renamed else replace(old.lowered, formats=new.lowered.formats)
        task.draft.write(GOLDEN, replace(kept, structure=new.structure, lowered=lowered))
    snapshots.refresh(task, LOWERED, snapshot)
    task.draft.write(FAILED_RECORD, None)


def _write_without_data(task: Task, program: Traced, old: Golden | None) -> None:
    """The golden has only the module, for replays."""
    assert task.draft is not None
    enter_stage(Stage.LOWERING)
    snapshot = tracing.lowered_snapshot(program, lowered := program.lower())
    provenance = {**_provenance(program), "eager": "not available: it has no data"}
    budgets = Budgets({precision: {} for precision in PRECISIONS}, (), "none: it has no data")
    data, lowered = (
        Data({}, {}, shapes_only=True),
        _canonical(program, replace(lowered, steps=1, more=0)),
    )
    new = Golden(data, lowered, snapshot.body, {}, budgets, (), task.owed.declarations, provenance)
    if not old or old.has_data or (old.hlo, old.declarations) != (new.hlo, new.declarations):
        task.draft.write(GOLDEN, new)
    snapshots.refresh(task, LOWERED, snapshot)
    task.draft.write(FAILED_RECORD, None)


def _provenance(program: Traced) -> dict[str, str]:
    return {"architecture": os.uname().machine, **program.versions, "eager": EAGER_COMPARED}


def _canonical(program: Traced, lowered: Lowered) -> Lowered:
    """JAX's front end leaves this undone, as it needs TensorFlow."""
    if program.framework is not Framework.JAX:
        return lowered
    canonical.canonicalize(module := proto.load(lowered.module), str)
    return replace(lowered, module=proto.dump(module))


def _with_eagers_findings(task: Task, program: Traced, golden: Golden, dies: bool) -> Golden:
    if dies:
        return replace(golden, findings=(rated(eager.died(program.framework)), *golden.findings))
    arrays, declared = golden.data.arrays, task.owed.declarations
    third = eager.compare(program, golden.lowered, golden, arrays, declared)
    provenance = {**golden.provenance, "eager": third.provenance}
    return replace(golden, findings=(*third.findings, *golden.findings), provenance=provenance)


def _says_less(task: Task, old: Golden, new: Golden) -> bool:
    """Whether a golden with the right numbers lacks something else that the new one holds."""
    return (
        (old.declarations, old.data.pins) != (new.declarations, new.data.pins)
        or renames.seed(task, old) != new.seed
        or (old.structure, old.lowered.formats) != (new.structure, new.lowered.formats)
        or any(known.covers_whole_outputs(old, kind) for kind in (Kind.OUTPUTS, Kind.LOWERING))
    )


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
    with tracing.naming_the_line(program, lowered, task.settings.root):
        lowered = _canonical(program, measure.to_store(program, lowered, used.arrays))
        measured = measure.measure(lowered, used, advises=not task.listing.capture)
    golden = Golden(
        used,
        lowered,
        snapshot.body,
        measured.outputs,
        measured.budgets,
        measured.weak,
        task.owed.declarations,
        _provenance(program),
        notes=measured.notes,
        structure=program.structure,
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
    lowered = measure.to_store(program, lowered, program.data.arrays)
    measure.start_interpreting(lowered)
    got = golden.run(Interpreter().compile(lowered).run, lowered, program.data.arrays)
    return not data.moved_outputs(got, golden.expected(), program.data, golden.data)
