"""The steps that `record` and `check` share: from a case to a traced program."""

import contextlib
import errno
import functools
import importlib
import re
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from xla_golden import frontends, hlo
from xla_golden.backends import flags
from xla_golden.cases import importing
from xla_golden.cases.case import Case, Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.engine import fingerprints, python_warnings, snapshots
from xla_golden.engine.task import Task
from xla_golden.errors import (
    CaseError,
    MissingGoldenError,
    NoReferenceError,
    UnsupportedError,
    UsageError,
    XlaGoldenError,
)
from xla_golden.frontends import captured
from xla_golden.frontends.base import CPU, Traced
from xla_golden.frontends.keras_variables import private as keras_variables
from xla_golden.frontends.seeding import seed_globals
from xla_golden.hlo import source_lines
from xla_golden.protos import proto
from xla_golden.protos.dataflow import MOVES
from xla_golden.protos.lowered import Lowered
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import FATAL_KINDS, Fact, Kind
from xla_golden.verdict.observations import Declined, Observation, ProgramSeen
from xla_golden.verdict.stages import Stage
from xla_golden.workers.imports import after_import
from xla_golden.workers.protocol import enter_stage, is_ctrl_c, set_timeout

T = TypeVar("T")
_HOST_MESHES = "xla_golden.backends.pjrt.host_meshes"
#: Comes before the source line in a finding. No file stores that, since any edit moves it.
AT_LINE = "\n  at "


def trace(
    settings: Settings,
    listing: Listing,
    device: str = CPU,
    build: Callable[[], Program] | None = None,
    seed: str = "",
) -> Traced:
    """Builds the case, from its file or with `build`, and traces it.

    `seed` is the id that seeds its data; by default, the one in its golden.
    """
    seed = seed or Folder(settings.goldens / listing.id).seed() or listing.id
    return _traced(settings, _built(settings, listing, build, seed)[0], seed, device)


def traced(
    task: Task, device: str, seed: str, recorded: Mapping[str, str] | None
) -> Generator[Observation, None, Traced]:
    """Does as `trace` for a task. The caller gives the program's variables their values back.

    Yields Python's warnings, also if the case then raises. Those of a program that was built in the
    user's own process are left to that process, as to pytest's filters and summary.
    With the `recorded` fingerprints, says after each step whether the program still has them.
    """
    settings, file, warned = task.settings, task.listing.file, list[Fact]()
    collecting = python_warnings.collected(settings.root, warned)
    fresh: dict[str, str] = {}
    try:
        with contextlib.nullcontext() if task.build else collecting:
            built, case = _built(settings, task.listing, task.build, seed)
            if recorded is not None:
                if file and case:
                    fresh = fingerprints.of_case(settings.root, settings.models / file, case)
                elif task.test:
                    fresh = fingerprints.of_test(settings.root, task.test)
                yield ProgramSeen(fingerprints.agree(fresh, recorded), fresh)
            program = _traced(settings, built, seed, device)
    finally:
        yield from warned
    if recorded is not None and device == CPU:
        fresh = fresh | fingerprints.of_traced(program)
        yield ProgramSeen(fingerprints.agree(fresh, recorded), fresh)
    return program


def _built(
    settings: Settings, listing: Listing, build: Callable[[], Program] | None, seed: str
) -> tuple[Program, Case | None]:
    enter_stage(Stage.BUILDING)
    if listing.captured:
        return Program(captured.read(listing.captured)), None
    with users_code("the builder", settings.root):
        return (build(), None) if build else _built_from_its_file(settings, listing, seed)


def _traced(settings: Settings, program: Program, seed: str, device: str) -> Traced:
    enter_stage(Stage.TRACING)
    with users_code("tracing the program", settings.root):
        return frontends.trace(program, seed, device)


def lowered_snapshot(program: Traced, lowered: Lowered) -> hlo.Snapshot:
    review = snapshots.review(program.lowered_text(), lowered, program.rename)
    notes = {
        "program": snapshots.program_digest(review.text),
        "compiler": program.versions["compiler"],
    }
    notes |= {"data": "none"} if program.data.shapes_only else {}
    return hlo.Snapshot(review.text, notes, review.origins)


def snapshot_with_lines(program: Traced, lowered: Lowered, root: Path) -> hlo.Snapshot:
    """Returns `lowered_snapshot` with the user's lines as the origins of its ops."""

    @functools.cache
    def line_of(op_name: str, op_type: str) -> str:
        return program.line_of(program.rename(op_name), op_type, root)

    text, by_name = program.lowered_text(), program.framework is Framework.TENSORFLOW
    lines = source_lines.as_origins(text.text, root, line_of if by_name else None)
    review = snapshots.review(replace(text, text=lines), lowered)
    return hlo.Snapshot(review.text, {}, review.origins)


@contextlib.contextmanager
def naming_the_line(program: Traced, lowered: Lowered, root: Path) -> Iterator[None]:
    """Adds, to the interpreter's refusal, the user's line that made the op which it names."""
    try:
        yield
    except NoReferenceError as error:
        words = set(re.findall(r"[\w.$-]*\w", str(error)))
        for each in proto.instructions(proto.load(lowered.module)):
            name, op_type = each.metadata.op_name, each.metadata.op_type
            own = name.rpartition("/")[2] if each.custom_call_target else each.opcode
            if each.opcode not in MOVES and words & {each.custom_call_target, own}:
                error.line = error.line or program.line_of(name, op_type, root)
        raise


def reporting_errors(task: Task, events: Iterable[T]) -> Iterator[T | Fact | Declined]:
    """Passes a job's events on, and turns an error that ends the case into the last one."""
    try:
        yield from events
    except UnsupportedError as error:
        yield Declined(str(error))
    except MissingGoldenError as error:
        yield Fact(error.kind, str(error), remedy=f"Run: {task.golden_command}")
    except CaseError as error:
        if error.kind in FATAL_KINDS:
            remedy = f'Change the program, or declare it with xg.Known("{error.kind}", ...).'
            if table := task.declarations_table:
                remedy = f'Under {table}, write known = {{kind="{error.kind}", reason="why"}}.'
            # `explain` searches the compiler, and it is the interpreter that gives no reference.
            explain = "" if error.kind == Kind.NO_REFERENCE else task.run_explain
            message = f"{error}{AT_LINE}{error.line}" if error.line else str(error)
            yield Fact(error.kind, message, remedy=remedy + explain)
        else:
            cause = error.__cause__ if type(error) is CaseError else None
            detail = "".join(traceback.format_exception(cause)) if cause else ""
            yield Fact(error.kind, str(error), detail=detail)


@functools.cache
def prepare_for_case_files() -> None:
    """Lets them make meshes and models of any size. Call it in a worker."""
    flags.provide_host_devices()
    after_import("jax", lambda: importlib.import_module(_HOST_MESHES).provide())
    after_import("keras", keras_variables.defer)


def _built_from_its_file(settings: Settings, listing: Listing, seed: str) -> tuple[Program, Case]:
    assert listing.file is not None
    prepare_for_case_files()
    python_warnings.show_deprecations()
    seed_globals(importing.file_of(seed))  # for models that are built while the file is imported
    case = importing.cases_in(settings, listing.file)[listing.id]
    if case.timeout:
        set_timeout(case.timeout)
    seed_globals(seed)
    program = case.build()
    if not isinstance(program, Program):
        raise CaseError(
            f"the builder returned {type(program).__name__}; return xg.Program(fn, inputs)"
        )
    keras_variables.settle(program)
    return program, case


@contextlib.contextmanager
def users_code(what: str, root: Path) -> Iterator[None]:
    """Turns whatever is raised inside into a `CaseError`."""
    try:
        yield
    except XlaGoldenError:
        raise
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UsageError(
                f"A file cannot be written: {error}. Free some space, or set TMPDIR."
            ) from error
        raise CaseError(f"{what} raised {importing.describe(error, root)}") from error
