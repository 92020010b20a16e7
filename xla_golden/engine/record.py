"""Makes a case's golden. No compiled result is ever in reach of this module."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.backends.tensorflow import COMPILER
from xla_golden.cases.program import WeightsInFile
from xla_golden.engine import lowering_faults, snapshots, tracing
from xla_golden.engine.events import EAGER_STAGE, Events, Keep, Task, Write
from xla_golden.engine.tracing import Source
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.frontends.tensorflow import lower
from xla_golden.frontends.tensorflow.trace import CPU, KERAS_VERSION, Trace
from xla_golden.numerics import compare, data
from xla_golden.numerics.compare import PRECISIONS
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Array
from xla_golden.reference import measure as reference
from xla_golden.store import pins
from xla_golden.store.folder import GOLDEN, LOWERED, REFUSAL
from xla_golden.store.golden import Golden
from xla_golden.store.golden_file import stored_fields, write_golden
from xla_golden.workers.protocol import Stage


def record_golden(
    task: Task, source: Source, staging: Path, eager: lowering_faults.Verdict | None = None
) -> Events:
    """Leaves a new golden in `staging`. Given `eager`, does not run eager TensorFlow itself."""
    yield Stage("reading the golden")
    old = None
    with contextlib.suppress(BadGoldenError):
        old = task.folder.golden()
    trace = yield from tracing.traced(source, task.case, CPU)
    try:
        yield from _record(task, trace, old, staging, eager)
    finally:
        trace.restore()


def _record(
    task: Task,
    trace: Trace,
    old: Golden | None,
    staging: Path,
    eager: lowering_faults.Verdict | None,
) -> Events:
    same_data = old is not None and not data.differences(trace.data, old.data)
    used = trace.data
    if old and same_data:
        # Another machine's initializers differ by rounding, which must not look like a change.
        kept = {name: array for name, array in old.data.arrays.items() if name not in used.recipes}
        inputs, weights = (
            {name: kept.get(name, array) for name, array in group.items()}
            for group in (used.inputs, used.weights)
        )
        used = Data(inputs, weights, used.recipes)
    if isinstance(place := trace.program.weights, WeightsInFile):
        yield Stage("finding the weights in the model's file")
        used = replace(used, pins=pins.pins_in(place.path, used.weights))
    trace.load(used.arrays)
    yield Stage("lowering")
    lowered, constants = lower.lower(trace)
    snapshot = tracing.lowered_snapshot(trace, lowered, constants)
    measured = yield from reference.measure(lowered, used)
    if eager is None:
        yield EAGER_STAGE
        eager = lowering_faults.examine(
            trace, lowered, [measured.outputs], measured.budgets, task.declarations
        )
    yield Stage("writing the golden")
    new = Golden(
        used,
        lowered,
        snapshot.body,
        measured.outputs,
        measured.budgets,
        (*eager.findings, *measured.weak),
        task.declarations,
        {
            "architecture": os.uname().machine,
            "compiler": COMPILER,
            "keras": KERAS_VERSION,
            "eager": eager.eager,
        },
    )
    if old and same_data and _same_results(old, new):
        # A new tag or declaration must not bring this machine's rounding in with it.
        same = old.declarations == new.declarations and old.data.pins == used.pins
        new = replace(old, data=used, declarations=new.declarations)
    else:
        same = False
    if same:
        yield Keep(GOLDEN)
    else:
        try:
            write_golden(staging / GOLDEN, new)
        except (OSError, RuntimeError) as error:  # HDF5 raises either
            cause = os.strerror(number) if (number := getattr(error, "errno", None)) else error
            raise UsageError(
                f"Cannot write a golden in the temporary folder: {cause}. No golden was changed "
                "by it. Free some space there, or set TMPDIR."
            ) from error
        yield Write(GOLDEN, staging / GOLDEN)
    yield snapshots.refreshed(task, LOWERED, snapshot)
    yield Write(REFUSAL, None)
    yield from eager.findings


def _same_results(old: Golden, new: Golden) -> bool:
    """Whether the two differ by no more than the reference's own rounding."""
    limits = old.budgets.limits["full"]
    return (
        old.hlo == new.hlo
        and list(map(stored_fields, old.findings)) == list(map(stored_fields, new.findings))
        and old.provenance["eager"] == new.provenance["eager"]
        and old.budgets.signed_zeros == new.budgets.signed_zeros
        and not any(compare.mismatches(new.outputs, old.outputs, limits, old.budgets.signed_zeros))
        and all(
            _similar(old.budgets.limits[precision][name], new.budgets.limits[precision][name])
            for precision in PRECISIONS
            for name in old.outputs
        )
    )


def _similar(old: Array, new: Array) -> bool:
    """Budgets are estimates, so only a shift of most elements is a change."""
    rounded = (old > 0) | (new > 0)
    with np.errstate(over="ignore"):
        apart = (old > 3 * new) | (new > 3 * old)
    return bool(2 * np.count_nonzero(apart) <= np.count_nonzero(rounded))
