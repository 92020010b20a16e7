"""Gives each case to the framework that traces it, which only its built program can tell.

So the engine guesses, from the golden or the case's file, and a worker says if that was wrong.
"""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xla_golden.backends import registry
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework, keras_uses_jax
from xla_golden.cases.settings import Settings
from xla_golden.engine.task import Setup, Task
from xla_golden.errors import XlaGoldenError
from xla_golden.frontends import captured
from xla_golden.store.folder import Folder, case_ids
from xla_golden.verdict.observations import Observation, last_of
from xla_golden.workers import activity
from xla_golden.workers.worker import Outcome

if TYPE_CHECKING:
    from xla_golden.engine.runner import Runner


@dataclass(frozen=True)
class TracedBy:
    """A job's last event, if its worker has another framework's XLA."""

    framework: Framework


Event = Observation | TracedBy


def run_where_traced(
    runner: "Runner", task: Task, job: Callable[[Task], Iterator[Event]]
) -> tuple[Task, list[Outcome[Event]]]:
    """Runs the job with the XLA of the framework that traces the case.

    Returns the task with that setup, and every try. Each starts with what it ran on.
    """

    def run(task: Task) -> list[Outcome[Event]]:
        platform, environment = task.setup.platform, task.setup.environment
        with activity.working_on(f"{task.listing.id} [{platform.name}]"):
            tries = runner.run(platform, functools.partial(job, task), environment, task.batched)
        return [replace(each, events=(task.setup.ran_on, *each.events)) for each in tries]

    tries = run(task := as_expected(runner, task))
    if other := last_of(TracedBy, tries[-1].events):
        task = replace(task, setup=setup_for(runner, task.setup, other.framework))
        tries[-1:] = run(task)
    return task, tries


def as_expected(runner: "Runner", task: Task) -> Task:
    if task.build or not task.setup.platform.traces:
        return task
    framework = _recorded(task.folder) or expected(task.settings, task.listing)
    return replace(task, setup=setup_for(runner, task.setup, framework))


def expected(settings: Settings, listing: Listing) -> Framework:
    """Returns the framework that last traced the case, or else the likely one."""
    if framework := _recorded(Folder(settings.goldens / listing.id)):
        return framework
    if listing.captured:
        return Framework.of(captured.read(listing.captured).compiled.versions["compiler"])
    with contextlib.suppress(OSError):
        source = (settings.models / (listing.file or "")).read_bytes()
        if b"jax.jit" in source or (b"keras" in source and keras_uses_jax()):
            return Framework.JAX
    return _without_a_hint()


def of_project(settings: Settings) -> Framework:
    """Returns JAX if it has traced every golden. Then a check has no need of TensorFlow."""
    known = of_goldens(settings)
    only_jax = next(known, _without_a_hint()) is Framework.JAX and Framework.TENSORFLOW not in known
    return Framework.JAX if only_jax else Framework.TENSORFLOW


def _without_a_hint() -> Framework:
    only_jax = importlib.util.find_spec("jax") and not importlib.util.find_spec("tensorflow")
    return Framework.JAX if only_jax else Framework.TENSORFLOW


def of_goldens(settings: Settings) -> Iterator[Framework]:
    """Yields the framework that traced each of the project's goldens."""
    found = (_recorded(Folder(settings.goldens / each)) for each in case_ids(settings.goldens))
    return filter(None, found)


def setup_for(runner: "Runner", setup: Setup, framework: Framework) -> Setup:
    if (platform := registry.for_framework(setup.platform, framework)) is setup.platform:
        return setup
    return replace(runner.set_up(platform, setup.config), has_snapshots=setup.has_snapshots)


def _recorded(folder: Folder) -> Framework | None:
    if (notes := folder.first_line()) is not None:
        return Framework.JAX if b'compiler="jaxlib' in notes else Framework.TENSORFLOW
    with contextlib.suppress(XlaGoldenError):
        if (failed := folder.failed_record()) and failed.compiler:
            return Framework.of(failed.compiler)
    return None
