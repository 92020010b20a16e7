"""The steps that `record` and `check` share: from a case to a traced program."""

import contextlib
import errno
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from xla_golden import frontends, hlo
from xla_golden.backends import flags
from xla_golden.cases import importing
from xla_golden.cases.case import Listing
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Settings
from xla_golden.engine import snapshots
from xla_golden.engine.frameworks import OtherFrameworkError, TracedBy
from xla_golden.engine.task import Task
from xla_golden.errors import (
    CaseError,
    MissingGoldenError,
    UnsupportedError,
    UsageError,
    XlaGoldenError,
)
from xla_golden.frontends.base import CPU, Traced
from xla_golden.frontends.seeding import seed_globals
from xla_golden.numerics import data
from xla_golden.protos.lowered import Lowered
from xla_golden.store.golden import Golden
from xla_golden.verdict.finding import FATAL_KINDS, Finding
from xla_golden.verdict.observations import Declined
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage, is_ctrl_c, set_timeout

T = TypeVar("T")


def trace(
    settings: Settings,
    listing: Listing,
    device: str = CPU,
    build: Callable[[], Program] | None = None,
) -> Traced:
    """Builds the case, from its file or with `build`, and traces it."""
    enter_stage(Stage.BUILDING)
    with _users_code("the builder", settings.root):
        program = build() if build else _built_from_its_file(settings, listing)
    enter_stage(Stage.TRACING)
    with _users_code("tracing the program", settings.root):
        return frontends.trace(program, listing.id, device)


@contextlib.contextmanager
def traced(task: Task, device: str, golden: Golden | None) -> Iterator[Traced]:
    """Traces the task's case, and gives its variables their values back afterwards."""
    program = trace(task.settings, task.listing, device, task.build)
    if task.setup.platform.traces and program.framework is not task.setup.platform.framework:
        program.restore()
        if task.rerouted:
            raise CaseError("it is a JAX program in one build, and TensorFlow's in the next")
        raise OtherFrameworkError(program.framework)
    if golden:
        program.data = data.with_recorded_recipes(program.data, golden.data)
    try:
        yield program
    finally:
        program.restore()


def lowered_snapshot(program: Traced, lowered: Lowered) -> hlo.Snapshot:
    review = snapshots.review(program.lowered_text(), lowered, program.rename)
    notes = {
        "program": snapshots.program_digest(review.text),
        "compiler": program.versions["compiler"],
    }
    return hlo.Snapshot(review.text, notes, review.origins)


def reporting_errors(
    task: Task, events: Iterable[T]
) -> Iterator[T | Finding | Declined | TracedBy]:
    """Passes a job's events on, and turns an error that ends the case into the last one."""
    try:
        yield from events
    except OtherFrameworkError as error:
        yield TracedBy(error.framework)
    except UnsupportedError as error:
        yield Declined(str(error))
    except MissingGoldenError as error:
        yield Finding(error.kind, str(error), remedy=task.run_record)
    except CaseError as error:
        if error.kind in FATAL_KINDS:
            remedy = f'Change the program, or declare it with xg.Known("{error.kind}", ...).'
            yield Finding(error.kind, str(error), remedy=remedy + task.run_explain)
        else:
            cause = error.__cause__ if type(error) is CaseError else None
            detail = "".join(traceback.format_exception(cause)) if cause else ""
            yield Finding(error.kind, str(error), detail=detail)


def _built_from_its_file(settings: Settings, listing: Listing) -> Program:
    assert listing.file is not None
    flags.provide_host_devices()
    seed_globals(listing.file)  # for models that are built while the file is imported
    case = importing.cases_in(settings, listing.file)[listing.id]
    if case.timeout:
        set_timeout(case.timeout)
    seed_globals(listing.id)
    program = case.build()
    if not isinstance(program, Program):
        raise CaseError(
            f"the builder returned {type(program).__name__}; return xg.Program(fn, inputs)"
        )
    return program


@contextlib.contextmanager
def _users_code(what: str, root: Path) -> Iterator[None]:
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
