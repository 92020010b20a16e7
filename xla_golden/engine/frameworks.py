"""Gives each case to the framework that traces it, which only its built program can tell.

So the engine guesses, from the golden or the case's file, and starts again if it was wrong.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework, keras_uses_jax
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine.task import Setup, Task, plan
from xla_golden.errors import XlaGoldenError
from xla_golden.store.folder import LOWERED, Folder, case_ids

T = TypeVar("T")


@dataclass(frozen=True)
class TracedBy:
    """A job's only event, if its task was planned for another framework."""

    framework: Framework


class OtherFrameworkError(Exception):
    def __init__(self, framework: Framework) -> None:
        super().__init__(framework)
        self.framework = framework


class Starter(Protocol):
    def set_up(self, platform: Platform, config: Config) -> Setup: ...


def following(starter: Starter, tasks: Sequence[Task], work: Callable[[Sequence[Task]], T]) -> T:
    """Does the work on one case's tasks, as they are for the framework that traces it."""
    first = tasks[0]
    if first.listing.error or not any(task.setup.platform.traces for task in tasks):
        return work(tasks)
    guess = (
        first.setup.platform.framework if first.build else expected(first.settings, first.listing)
    )
    try:
        return work([_replanned(starter, task, guess) for task in tasks])
    except OtherFrameworkError as found:
        return work([_replanned(starter, task, found.framework, True) for task in tasks])


def expected(settings: Settings, listing: Listing) -> Framework:
    """Returns the framework that last traced the case, or else the likely one."""
    if framework := _recorded(Folder(settings.goldens / listing.id)):
        return framework
    with contextlib.suppress(OSError):
        source = (settings.models / (listing.file or "")).read_bytes()
        if b"jax.jit" in source or (b"keras" in source and keras_uses_jax()):
            return Framework.JAX
    return Framework.TENSORFLOW


def usual(settings: Settings) -> Framework:
    """Returns JAX if it has traced every golden. Then a check has no need of TensorFlow."""
    known = of_goldens(settings)
    only_jax = next(known, None) is Framework.JAX and Framework.TENSORFLOW not in known
    return Framework.JAX if only_jax else Framework.TENSORFLOW


def of_goldens(settings: Settings) -> Iterator[Framework]:
    """Yields the framework that traced each of the project's goldens."""
    found = (_recorded(Folder(settings.goldens / each)) for each in case_ids(settings.goldens))
    return filter(None, found)


def setup_for(starter: Starter, setup: Setup, framework: Framework) -> Setup:
    platform = registry.for_framework(setup.platform, framework)
    return setup if platform is setup.platform else starter.set_up(platform, setup.config)


def _replanned(starter: Starter, task: Task, framework: Framework, sure: bool = False) -> Task:
    setup = setup_for(starter, task.setup, framework)
    owed = plan(task.settings, task.listing, setup, task.folder).owed
    return replace(
        task, setup=setup, owed=task.owed if setup is task.setup else owed, rerouted=sure
    )


def _recorded(folder: Folder) -> Framework | None:
    """Reads only a snapshot's first line, since every check asks this of every case."""
    with contextlib.suppress(OSError), (folder.path / LOWERED).open("rb") as file:
        return Framework.JAX if b'compiler="jaxlib' in file.readline(200) else Framework.TENSORFLOW
    with contextlib.suppress(XlaGoldenError):
        if (failed := folder.failed_record()) and failed.compiler:
            return Framework.of(failed.compiler)
    return None
