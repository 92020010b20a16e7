"""The functions that jobs name. Each imports only the compiler that it needs."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from xla_golden.backends import registry
from xla_golden.backends.base import Platform, Target
from xla_golden.cases import importing as cases
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.engine import replay
from xla_golden.engine.events import Events, Skip, Task
from xla_golden.errors import CaseError, MissingGoldenError, UnsupportedError
from xla_golden.verdict.finding import DECLARABLE_KINDS, Finding
from xla_golden.workers.protocol import Stage

if TYPE_CHECKING:
    from xla_golden.engine.tracing import Source

#: The first start of the interpreter builds its binding.
_START_SECONDS = 900.0


def probe(platform: Platform) -> Iterator[Stage | Target]:
    """Raises `UsageError` if the platform is absent, and dies if XLA refuses its flags."""
    yield Stage(f"starting platform '{platform.name}'", _START_SECONDS)
    backend = registry.start(platform)
    backend.self_test()
    yield backend.target


def check(task: Task, platform: Platform, settings: Settings, listing: Listing) -> Events:
    backend = registry.start(platform)
    if not platform.traces:
        return reported(task, replay.check_stored(task, backend, settings.root))
    from xla_golden.engine.check import check_traced

    return reported(task, check_traced(task, backend, source_of(settings, listing)))


def record(
    task: Task, settings: Settings, listing: Listing, staging: Path, eager_death: str = ""
) -> Events:
    """`eager_death` is how an earlier try ended, if eager TensorFlow killed it."""
    from xla_golden.engine.lowering_faults import Verdict
    from xla_golden.engine.record import record_golden

    eager = Verdict((Finding("lowering", eager_death),)) if eager_death else None
    return reported(task, record_golden(task, source_of(settings, listing), staging, eager))


def reported(task: Task, events: Events) -> Events:
    """Turns the errors that end a case into its last event."""
    try:
        yield from events
    except UnsupportedError as error:
        yield Skip(str(error))
    except MissingGoldenError as error:
        yield Finding(error.kind, str(error), remedy=f"Run: {task.record_command}")
    except CaseError as error:
        cause = error.__cause__ if error.kind == "bad-case" else None
        detail = cases.user_traceback(cause) if cause else ""
        declare = f'Change the program, or declare it with xg.Known("{error.kind}", ...).'
        remedy = declare + task.explain_advice if error.kind in DECLARABLE_KINDS else ""
        yield Finding(error.kind, str(error), remedy=remedy, detail=detail)


def source_of(settings: Settings, listing: Listing) -> "Source":
    from xla_golden.engine.tracing import Source

    return Source(functools.partial(cases.build, settings, listing), settings.root)
