"""Checks a freshly built and traced model against its golden."""

import os

from xla_golden.backends.base import Backend
from xla_golden.backends.tensorflow import COMPILER
from xla_golden.engine import compiled, lowering_faults, snapshots, tracing
from xla_golden.engine.events import EAGER_STAGE, Events, Examined, Note, Task
from xla_golden.engine.tracing import Source
from xla_golden.errors import CompileError, MissingGoldenError, NoReferenceError, UsageError
from xla_golden.frontends.tensorflow import lower
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.numerics import compare, data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreter
from xla_golden.store.golden import Golden, Refusal
from xla_golden.verdict.finding import Finding
from xla_golden.workers.protocol import Stage

_DIFFERENCES_SHOWN = 5


def check_traced(task: Task, backend: Backend, source: Source) -> Events:
    yield Stage("reading the golden")
    refusal, golden = task.folder.refusal(), task.folder.golden()
    assert backend.device is not None
    trace = yield from tracing.traced(source, task.case, backend.device)
    try:
        if golden is None and refusal is None:  # only now: a broken case could not be recorded
            raise MissingGoldenError("there is no golden")
        yield from _check(task, backend, trace, golden, refusal)
    except (CompileError, NoReferenceError) as error:
        # Versions word a refusal differently, so this cannot be an error.
        if refusal and refusal.finding.kind == error.kind and refusal.finding.message != str(error):
            message = f"it was refused in other words when recorded: {refusal.finding.message}"
            yield Finding(error.kind, message, "warning", remedy="Limit an xg.Known with match=.")
        raise
    finally:
        trace.restore()


def _check(
    task: Task, backend: Backend, trace: Trace, golden: Golden | None, refusal: Refusal | None
) -> Events:
    arrays = data.overlay(trace.data, golden.data) if golden else trace.data.arrays
    changes = data.differences(trace.data, golden.data) if golden else []
    if changes and not refusal:
        yield _stale(task, changes)
    trace.load(arrays)
    yield Stage("lowering")
    lowered, constants = lower.lower(trace)
    # The same module has the same text, which saves lowering it a second time.
    same = golden is not None and lowered == golden.lowered
    fresh = None if same else tracing.lowered_snapshot(trace, lowered, constants)
    unchanged = golden is not None and (fresh is None or fresh.body == golden.hlo)
    if golden is None or (refusal and (changes or not unchanged)):
        assert refusal is not None
        yield from _try_again(task, backend, trace, lowered, refusal)
        return
    if refusal:
        yield Note(f"replay skips this case until it is recorded again: {task.record_command}")
    elif golden.declarations != task.declarations:
        yield Note(f"replay uses older tags or declarations until you run: {task.record_command}")
    yield from snapshots.check_lowered(task, golden.hlo, fresh)
    yield from compiled.stored_findings(golden, "weak-golden")
    recorded_with = golden.provenance["compiler"], golden.provenance["architecture"]
    same_eager = recorded_with in ((COMPILER, os.uname().machine), (COMPILER, ""))
    disputed = any(finding.kind == "lowering" for finding in golden.findings) or any(
        known.kind == "lowering" for known in task.declarations.known
    )
    # XLA drops asserts, so adding or removing one changes what eager does and not the HLO.
    recorded_asserts = [
        f
        for f in golden.findings
        if f.kind == "lowering" and f.severity == "warning" and not f.output
    ]
    other_asserts = recorded_asserts != lowering_faults.assert_warnings(trace)
    afresh = (disputed and not (unchanged and same_eager)) or (other_asserts and same_eager)
    if not afresh:
        yield from compiled.stored_findings(golden, "lowering")
    program = fresh.body if fresh else golden.hlo
    outputs = yield from compiled.check_compiled(
        task, backend, golden, lowered, program, arrays, trace
    )
    # A changed program that gives the old outputs would otherwise pass on the old eager run.
    limits = golden.budgets.limits["full"]
    unseen = (
        not unchanged
        and same_eager
        and outputs
        and not any(compare.mismatches(outputs, golden.outputs, limits))
    )
    if afresh or (unseen and not changes):
        yield from _lowering_afresh(task, trace, lowered, golden, None if unchanged else outputs)


def _lowering_afresh(
    task: Task, trace: Trace, lowered: Lowered, golden: Golden, outputs: Arrays | None
) -> Events:
    """Without the interpreter: an output is clear if eager agrees with either other answer."""
    yield EAGER_STAGE
    answers = [golden.outputs, *([outputs] if outputs else [])]
    verdict = lowering_faults.examine(trace, lowered, answers, golden.budgets, task.declarations)
    yield from map(compiled.with_remedy, verdict.findings)
    if verdict.eager == "compared":
        yield Examined("lowering")


def _try_again(
    task: Task, backend: Backend, trace: Trace, lowered: Lowered, refusal: Refusal
) -> Events:
    """A program that XLA itself refuses is reported as that, and not as the interpreter's fault."""
    yield Stage("compiling and running")
    backend.compile(lowered, trace).run(trace.data.arrays)
    yield Examined("compile-error")
    yield Stage("loading the interpreter", BUILD_SECONDS)
    try:
        interpreter = Interpreter()
    except UsageError:
        if refusal.finding.kind == "no-reference":
            yield Note("without a C++ compiler, the interpreter was not tried again")
            yield refusal.finding
            return
    else:
        yield reference.first_stage(lowered)
        interpreter.compile(lowered).run(trace.data.arrays)
        for kind in ("no-reference", "crash", "timeout"):
            yield Examined(kind)
    raise MissingGoldenError(
        f"there is no current golden: the last record ended in '{refusal.finding.kind}', "
        "which no longer occurs"
    )


def _stale(task: Task, changes: list[str]) -> Finding:
    lines = [f"  {change}" for change in changes[:_DIFFERENCES_SHOWN]]
    if len(changes) > _DIFFERENCES_SHOWN:
        lines.append(f"  and {len(changes) - _DIFFERENCES_SHOWN} more")
    message = "\n".join(["the inputs or weights are no longer the recorded ones", *lines])
    remedy = f"If the change is intended, run: {task.record_command}"
    return Finding("stale-golden", message, remedy=remedy)
