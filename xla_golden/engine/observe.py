"""The worker's part of a check: it traces, compiles, runs and compares, and reports the facts."""

import difflib
import functools
import os
from collections.abc import Generator, Iterator

from xla_golden.backends import flags, registry
from xla_golden.backends.base import Backend, CountsDevices, Executable, RunsFirst
from xla_golden.cases.frameworks import Framework
from xla_golden.engine import eager, meshes, outputs, renames, same_as, snapshots, tracing
from xla_golden.engine.frameworks import Event, TracedBy
from xla_golden.engine.task import Recorded, Task
from xla_golden.errors import (
    CaseError,
    MissingGoldenError,
    StaleGoldenError,
    UnsupportedError,
    UsageError,
)
from xla_golden.frontends.base import CPU, Traced
from xla_golden.frontends.structure import has_static_values
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.numerics import compare, data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import measure
from xla_golden.reference.interpreter import Interpreter
from xla_golden.store import pins
from xla_golden.store.folder import FAILED_RECORD
from xla_golden.store.golden import FailedRecord, Golden
from xla_golden.verdict.finding import Advice, Advisory, Fact, Kind
from xla_golden.verdict.observations import (
    Compared,
    Completed,
    Edited,
    Irreproducible,
    NotCompared,
    Note,
    NothingToReplay,
    Observation,
    Owes,
    ProgramSeen,
)
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers import protocol
from xla_golden.workers.protocol import enter_stage

_DIFFERENCES_SHOWN = 5


def observe(task: Task) -> Iterator[Event]:
    """Checks a fresh trace of the model or, if the platform does not trace, the stored module."""
    backend = registry.start(task.setup.platform)
    steps = _check_model if task.setup.platform.traces else _replay
    yield from tracing.reporting_errors(task, steps(task, backend))


def _check_model(task: Task, backend: Backend) -> Iterator[Event]:
    enter_stage(Stage.READING_GOLDEN)
    failed, golden = task.folder.failed_record(), task.folder.golden()
    assert backend.device is not None
    if golden and isinstance(backend, CountsDevices):
        backend.require_devices(golden.lowered)
    # The recorded program is traced and lowered without a fault, where nothing else has changed.
    as_then = (
        golden and golden.toolchain == task.setup.ran_on.toolchain and _is_plain(task, backend)
    )
    yield ProgramSeen(bool(failed or (golden and not as_then)))
    seed, recorded = renames.seed(task, golden), failed.fingerprints if failed else None
    program = yield from tracing.traced(task, backend.device, seed, recorded)
    try:
        if program.framework is not task.setup.platform.framework:
            yield TracedBy(program.framework)
            return
        if task.listing.captured and program.versions["compiler"] != backend.target.compiler:
            raise CaseError(
                f"the command ran {program.versions['compiler']}, and xla-golden has "
                f"{backend.target.compiler}. Install xla-golden in the command's environment"
            )
        if program.program.same_as is not None:
            yield Owes(Check.SAME_AS)
        with renames.followed(task, program, golden) as stored:
            if stored.renamed:
                yield Edited(only_names=True)
                yield Note(
                    f"weights were renamed, {stored.renamed}. To store the new names, run: "
                    f"{task.full_record_command}"
                )
            if failed or task.recorded is Recorded.FAILED:
                yield from _after_failed_record(
                    stored.task, backend, program, stored.golden, failed
                )
            elif stored.golden:
                yield from _compare(stored.task, backend, program, stored.golden)
            else:  # only now: a broken case is the first news
                raise MissingGoldenError("there is no golden")
    finally:
        program.restore()


def _after_failed_record(
    task: Task,
    backend: Backend,
    program: Traced,
    golden: Golden | None,
    failed: FailedRecord | None,
) -> Iterator[Observation]:
    """Goes as far as it can, and meets the fault again. `golden` is from an earlier record."""
    if failed and not failed.fingerprints:
        yield Note(f"an edit of it goes unnoticed until you run: {task.golden_command}")
    try:
        if golden and _still_fits(program, golden):
            lowered = yield from _compare(task, backend, program, golden)
        else:
            lowered = yield from _compile_without_golden(task, backend, program, failed)
        if failed and task.recorded is Recorded.NOT_TRIED:
            yield from _retry_the_interpreter(task, program, lowered, failed)
    except CaseError as error:
        if failed and failed.finding.kind == error.kind and failed.finding.message != str(error):
            # Another version, device or flag may word the same error differently.
            if _is_plain(task, backend) and failed.compiler == program.versions["compiler"]:
                yield ProgramSeen(as_recorded=False)
            message = f"it was refused in other words when recorded: {failed.finding.message}"
            advice, remedy = Advice.REFUSED_IN_OTHER_WORDS, task.record_if_intended
            yield Advisory(error.kind, message, advice, remedy=remedy)
        raise


def _is_plain(task: Task, backend: Backend) -> bool:
    """Whether the check runs as a record does: on the CPU, with no flag that affects code."""
    return backend.device == CPU and not flags.affecting_code(task.setup.environment["XLA_FLAGS"])


def _compare(
    task: Task, backend: Backend, program: Traced, golden: Golden
) -> Generator[Observation, None, Lowered]:
    """Makes every comparison that a traced model owes. The run uses the golden's data."""
    if program.data.shapes_only or not golden.has_data:
        return (yield from _only_compile(task, backend, program, golden))
    if program.framework is not golden.framework:
        yield _other_framework(program, golden)
    if changed_data := data.differences(program.data, golden.data):
        yield from _stale(task, changed_data)
        if former := renames.former_id(task, golden):
            yield Note(f"its golden has moved from {former}. One record keeps its numbers")
    arrays = data.overlay(program.data, golden.data)
    program.load(arrays)
    yield from _compare_structure(task, program, golden)

    lowered, executable = _run_first(task, backend, program, arrays) or (None, None)
    if lowered is None or lowered != golden.lowered:
        enter_stage(Stage.LOWERING)
        lowered = program.lower()
    # The same module has the same text, which saves lowering it a second time.
    fresh = None if lowered == golden.lowered else tracing.lowered_snapshot(program, lowered)
    changed = fresh is not None and (fresh.body, lowered.steps) != (
        golden.hlo,
        golden.lowered.steps,
    )
    same_toolchain = backend.device == CPU and _has_the_recorded_toolchain(program, golden)
    changed |= data.changed_settings(program.data, golden.data)
    changed |= not set(lowered.results) <= set(golden.lowered.results)  # a lone one has no label
    yield ProgramSeen(as_recorded=not (changed and same_toolchain))
    if changed and same_toolchain and task.recorded is Recorded.SUCCEEDED:
        yield from (Irreproducible(), _irreproducible("it gives other HLO"))
    if changed:
        is_renamed = fresh and lowered.steps == golden.lowered.steps and fresh.body != golden.hlo
        yield Edited(
            bool(is_renamed and fresh and renames.only_names_changed(lowered, fresh.body, golden))
        )
    with_lines = functools.partial(
        tracing.snapshot_with_lines, program, lowered, task.settings.root
    )
    yield from snapshots.compare_lowered(task, golden.hlo, fresh, with_lines)
    if golden.declarations != task.owed.declarations:
        yield Note(
            f"replay uses older tags or declarations until you run: {task.full_record_command}"
        )

    enter_stage(Stage.COMPILING)
    executable = executable or backend.compile(lowered, program.function)
    got = None
    if backend.target.runs:
        enter_stage(Stage.COMPILING_AND_RUNNING)
        got = outputs.run(executable, golden, lowered, arrays)
        yield from outputs.compare(task, golden, got, changed)
    yield Completed(Stage.COMPILING)
    source = fresh.body if fresh else golden.hlo
    yield from snapshots.compare_optimized(
        task, executable, lowered, source, golden.hlo, program.rename
    )

    if not changed_data:
        yield from _compare_rounded_data(task, executable, program, lowered, golden, got)
    is_outdated = bool(changed and got and outputs.differ(task, golden, got))
    fails = source != golden.hlo and task.owed.hlo == "strict"
    if same_toolchain and not changed and eager.stored_match_holds(program, golden):
        yield eager.stored(golden)
    elif same_toolchain and is_outdated:
        yield eager.OF_ANOTHER_PROGRAM
    elif same_toolchain and fails and program.framework is Framework.JAX:  # where it takes longest
        yield NotCompared(Check.EAGER, "the program has changed, and its record will compare that")
    else:
        yield from eager.compare_again(
            task, program, lowered, golden, arrays, got if changed else None
        )
    if program.program.same_as is not None:
        if is_outdated or changed_data:
            yield NotCompared(
                Check.SAME_AS, "the golden is outdated, and its record will compare that"
            )
        else:
            yield from same_as.compare(task, program, lowered, golden, arrays)
    return lowered


def _only_compile(
    task: Task, backend: Backend, program: Traced, golden: Golden
) -> Generator[Observation, None, Lowered]:
    """Makes the comparisons that a program with no data owes."""
    if program.program.same_as is not None and program.data.shapes_only:
        raise CaseError(
            "same_as= compares numbers, and the program has no data. Give it a small twin"
        )
    if program.data.shapes_only == golden.has_data:
        now, then = ("no data", "them") if golden.has_data else ("data", "none")
        raise StaleGoldenError(
            f"it has {now} now, and its golden has {then}. {task.record_if_intended}"
        )
    enter_stage(Stage.LOWERING)
    fresh = tracing.lowered_snapshot(program, lowered := program.lower())
    if renamed := renames.only_names_changed(lowered, fresh.body, golden):
        yield Note(
            f"arguments or results were renamed. To store that, run: {task.full_record_command}"
        )
    changed = fresh.body != golden.hlo and not renamed
    same_toolchain = backend.device == CPU and _has_the_recorded_toolchain(program, golden)
    yield ProgramSeen(as_recorded=not (changed and same_toolchain))
    if changed and same_toolchain and task.recorded is Recorded.SUCCEEDED:
        yield from (Irreproducible(), _irreproducible("it gives other HLO"))
    with_lines = functools.partial(
        tracing.snapshot_with_lines, program, lowered, task.settings.root
    )
    yield from snapshots.compare_lowered(task, golden.hlo, fresh if changed else None, with_lines)
    enter_stage(Stage.COMPILING)
    (
        executable := backend.compile(lowered, program.function)
    ).optimized()  # TensorFlow waits for it
    yield Completed(Stage.COMPILING)
    yield from snapshots.compare_optimized(
        task, executable, lowered, fresh.body, golden.hlo, program.rename
    )
    return lowered


def _compare_structure(task: Task, program: Traced, golden: Golden) -> Iterator[Observation]:
    """Holds the tree of the outputs, with its static fields, against the recorded one."""
    if not golden.structure and has_static_values(program.structure):
        yield Note(f"its static fields are not compared until you run: {task.golden_command}")
    elif golden.structure and _lines(golden.structure) != _lines(program.structure):
        changes = difflib.ndiff(golden.structure.splitlines(), program.structure.splitlines())
        lines = [f"  {each}" for each in changes if each[0] in "+-"][: 2 * _DIFFERENCES_SHOWN]
        message = "\n".join(["the structure of the outputs is no longer the recorded one", *lines])
        if task.recorded is Recorded.SUCCEEDED:
            yield from (Irreproducible(), _irreproducible(message))
        else:
            yield Fact(Kind.OUTPUTS, message, remedy=task.record_if_intended, declarable=False)


def _lines(structure: str) -> list[str]:
    """Each has its whole path, so their order is no part of it. A new key can change that."""
    return sorted(structure.splitlines())


def _other_framework(program: Traced, golden: Golden) -> Fact:
    message = (
        f"{golden.framework} traced its golden, and now {program.framework} does. Its outputs are "
        "compared on the golden's data, but its HLO and its initial weights will differ"
    )
    remedy = (
        'To compare only outputs, use weights="generated" and --hlo off. Or give KERAS_BACKEND '
        "its earlier value, or record the case again."
    )
    return Advisory(Kind.STALE_GOLDEN, message, Advice.OTHER_FRAMEWORK, remedy=remedy)


def _run_first(
    task: Task, backend: Backend, program: Traced, arrays: Arrays
) -> tuple[Lowered, Executable] | None:
    """Runs the program before it is lowered, which is quicker where it has not changed.

    If XLA then died, nobody would know whether it had. So a retry lowers it first, and so
    does a case with declared faults, which hold only for the recorded program.
    """
    if not isinstance(backend, RunsFirst) or task.owed.declarations.known or protocol.is_retry:
        return None
    enter_stage(Stage.COMPILING_AND_RUNNING)
    return backend.run_first(program, arrays)


def _replay(task: Task, backend: Backend) -> Iterator[Event]:
    """Checks the golden's stored module. Needs no TensorFlow."""
    enter_stage(Stage.READING_GOLDEN)
    if failed := task.folder.failed_record():
        yield NothingToReplay(failed.finding)
        return
    if (golden := task.folder.golden()) is None:
        raise MissingGoldenError("there is no golden")
    if golden.data.pins and backend.target.runs:
        golden = pins.with_pinned_weights(golden, task.settings.root)
        files = ", ".join(sorted({pin.file for pin in golden.data.pins.values()}))
        yield Note(f"its weights were read from the model's own file, {files}")
    if not task.traced_afresh:
        yield Note("the model was not traced: this replays the golden's stored module")
    yield eager.stored(golden)
    yield from snapshots.compare_lowered(task, golden.hlo, None)

    if not golden.has_data and backend.target.name is None:
        raise UnsupportedError("it has no data, and the platform compiles nothing")
    enter_stage(Stage.COMPILING)
    if task.setup.config.devices > 1:
        executable = yield from meshes.compare_splits(task, backend, golden)
    else:
        executable = backend.compile(golden.lowered, None)
        if backend.target.runs and golden.has_data:
            enter_stage(Stage.RUNNING)
            got = outputs.run(executable, golden, golden.lowered, golden.data.arrays)
            yield from outputs.compare(task, golden, got, changed=False)
    yield Completed(Stage.COMPILING)
    yield from snapshots.compare_optimized(task, executable, golden.lowered, golden.hlo, golden.hlo)


def _compare_rounded_data(
    task: Task,
    executable: Executable,
    program: Traced,
    lowered: Lowered,
    golden: Golden,
    got: Arrays | None,
) -> Iterator[Observation]:
    """Accepts data that differ only by rounding, if the program gives the same outputs on them."""
    if not (rounded := data.rounded(program.data, golden.data)):
        yield Compared(Check.DATA)
    elif got is not None:
        enter_stage(Stage.COMPILING_AND_RUNNING)
        on_fresh_data = outputs.run(executable, golden, lowered, program.data.arrays)
        before = compare.centred_on(
            got, golden.expected(task.setup.target.precision, task.owed.declarations)
        )
        if moved := data.moved_outputs(on_fresh_data, before, program.data, golden.data):
            yield from _stale(
                task,
                [f"'{name}' differs a little, and output '{moved[0]}' moves" for name in rounded],
            )
        else:
            yield Compared(Check.DATA, remark="they differ by rounding, and give the same outputs")


def _still_fits(program: Traced, golden: Golden) -> bool:
    """Whether the golden that a failed record left behind is for this program and these data."""
    if program.data.shapes_only or data.differences(program.data, golden.data):
        return False
    program.load(data.overlay(program.data, golden.data))
    enter_stage(Stage.LOWERING)
    return tracing.lowered_snapshot(program, program.lower()).body == golden.hlo


def _compile_without_golden(
    task: Task, backend: Backend, program: Traced, failed: FailedRecord | None
) -> Generator[Observation, None, Lowered]:
    """Lets XLA try first, so that a program which it refuses is not blamed on the interpreter.

    A program that is declared to have no reference still has its HLO kept and compared.
    """
    if runs := not program.data.shapes_only:
        program.load(program.data.arrays)
    enter_stage(Stage.LOWERING)
    lowered = program.lower()
    enter_stage(Stage.COMPILING_AND_RUNNING)
    executable = backend.compile(lowered, program.function)
    _ = executable.run(program.data.arrays) if runs else executable.optimized()
    yield Completed(Stage.COMPILING)
    declared = any(each.kind == Kind.NO_REFERENCE for each in task.owed.declarations.known)
    if declared and failed and failed.fingerprints and failed.finding.kind == Kind.NO_REFERENCE:
        fresh = tracing.lowered_snapshot(program, lowered)
        yield from snapshots.compare_lowered_alone(task, fresh)
        yield from snapshots.compare_optimized(
            task, executable, lowered, fresh.body, None, program.rename
        )
    return lowered


def _retry_the_interpreter(
    task: Task, program: Traced, lowered: Lowered, failed: FailedRecord
) -> Iterator[Observation]:
    """Meets the last record's fault again, or else fails: replays would skip the case for ever."""
    enter_stage(Stage.LOADING_INTERPRETER, BUILD_SECONDS)
    try:
        interpreter = Interpreter()
    except (UsageError, ImportError):
        if failed.finding.kind == Kind.NO_REFERENCE:
            yield Note("without TensorFlow and a C++ compiler, the interpreter was not tried again")
            yield failed.finding
            return
        interpreter = None
    if interpreter and not program.data.shapes_only:
        with tracing.naming_the_line(program, lowered, task.settings.root):
            lowered = measure.to_store(program, lowered, program.data.arrays)
            measure.start_interpreting(lowered)
            interpreter.compile(lowered).measure(program.data.arrays)
        yield Completed(Stage.INTERPRETING)
    raise MissingGoldenError(
        f"there is no current golden: {FAILED_RECORD} says that the last record ended in "
        f"'{failed.finding.kind}', which no longer occurs"
    )


def _has_the_recorded_toolchain(program: Traced, golden: Golden) -> bool:
    now = {**program.versions, "architecture": os.uname().machine}
    return all(golden.provenance.get(key) in (value, "") for key, value in now.items())


def _stale(task: Task, changes: list[str]) -> Iterator[Observation]:
    lines = [f"  {change}" for change in changes[:_DIFFERENCES_SHOWN]]
    if len(changes) > _DIFFERENCES_SHOWN:
        lines.append(f"  and {len(changes) - _DIFFERENCES_SHOWN} more")
    message = "\n".join(["the inputs or weights are no longer the recorded ones", *lines])
    if task.recorded is Recorded.SUCCEEDED:
        yield from (Irreproducible(), Compared(Check.DATA, (_irreproducible(message),)))
    else:
        remedy = task.record_if_constants_should_change
        yield Compared(Check.DATA, (Fact(Kind.STALE_GOLDEN, message, remedy=remedy),))


def _irreproducible(difference: str) -> Fact:
    remedy = "Seed every random generator that the case makes, and use no clock or process id."
    message = f"the case cannot be reproduced: built again, {difference}"
    return Fact(Kind.BAD_CASE, message, remedy=remedy)
