"""Checks a case, or judges what an earlier check saw if nothing that it depends on has changed."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from xla_golden.backends.base import Platform
from xla_golden.cache.jobs import Key, Miss
from xla_golden.cases.settings import Config
from xla_golden.engine import frameworks
from xla_golden.engine.check import Event
from xla_golden.engine.runner import Runner, compiler_of
from xla_golden.engine.task import Setup, Task
from xla_golden.engine.verify import verify_as_planned
from xla_golden.verdict.result import Result
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome


def check_or_reuse(runner: Runner, task: Task) -> Result:
    """Checks the case, and stores what was seen unless it failed or a worker died."""
    return frameworks.following(runner, [task], lambda tasks: _as_planned(runner, tasks[0]))


def _as_planned(runner: Runner, task: Task) -> Result:
    if runner.cache is None or task.listing.error:
        return verify_as_planned(runner, [task])[0]
    key = _key(task)
    stored = runner.cache.load(key) if runner.reuse else Miss("")
    if not isinstance(stored, Miss):
        return replace(verify_as_planned(_Once(runner, [Outcome(stored)]), [task])[0], cached=True)
    result = verify_as_planned(executor := _Once(runner), [task])[0]
    variables = runner.pool(task.setup.platform).inherited
    runner.cache.store(key, executor.tries[0], variables, failed=result.status == "fail")
    return replace(result, ran_because=stored.reason)


@dataclass
class _Once:
    """Runs a check's one job and keeps its tries, unless it has them already."""

    runner: Runner
    tries: list[Outcome[Event]] = field(default_factory=list)

    def run(
        self, platform: Platform, job: Job[Event], environment: Mapping[str, str]
    ) -> list[Outcome[Event]]:
        self.tries = self.tries or self.runner.run(platform, job, environment)
        return self.tries

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        return self.runner.scratch()

    def set_up(self, platform: Platform, config: Config) -> Setup:
        return self.runner.set_up(platform, config)


def _key(task: Task) -> Key:
    """The last part holds everything. The others only give a change a better name."""
    setup = task.setup
    given = {
        "the settings": task.settings,
        **compiler_of(setup.platform, setup.environment["XLA_FLAGS"]),
        "the compiler": setup.target,
        "its tags or declarations": task.listing,
        "the comparisons that it owes": task,
    }
    where = setup.platform.name, setup.platform.framework, setup.config.name
    return Key(("check", task.listing.id, *where), given)
