"""Which platforms this machine can run."""

import functools
from dataclasses import dataclass

from xla_golden.backends import registry
from xla_golden.backends.base import Target
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError


@dataclass(frozen=True)
class Diagnosis:
    platform: str
    #: None if it does not work here.
    target: Target | None
    #: Why not, and what to install.
    problem: str = ""


def examine(
    settings: Settings,
    platforms: tuple[str, ...] = (),
    progress: suite.Progress = suite.no_progress,
) -> list[Diagnosis]:
    """Starts each platform and has it compile a small program, exactly as a check would."""
    known = registry.names(settings)
    for name in platforms:
        if name not in known:
            registry.platform_named(name, settings)
    with Runner(settings) as runner:
        work = [functools.partial(_diagnosis, runner, name) for name in platforms or known]
        return suite.in_parallel(runner, work, None, "Trying platforms", progress)


def _diagnosis(runner: Runner, name: str) -> Diagnosis:
    try:
        platform = registry.platform_named(name, runner.settings)
        return Diagnosis(name, runner.set_up(platform, Config()).target)
    except UsageError as error:
        problem = str(error).removeprefix(f"Platform '{name}' is not available: ")
        return Diagnosis(name, None, problem.strip())
