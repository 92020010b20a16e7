"""Records and checks a `Program` in the caller's own process, without crash isolation."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from xla_golden.backends import registry
from xla_golden.backends.base import Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine import setups
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import verify
from xla_golden.frontends import jax
from xla_golden.store.folder import Folder
from xla_golden.verdict.result import Result
from xla_golden.workers import temporary
from xla_golden.workers.protocol import Job, T
from xla_golden.workers.worker import Outcome


class _ThisProcess(Runner):
    def run(
        self, platform: Platform, job: Job[T], environment: Mapping[str, str], batched: bool = False
    ) -> list[Outcome[T]]:
        return [Outcome(tuple(job()))]

    def set_up(self, platform: Platform, config: Config) -> Setup:
        platform = registry.CPU_IN_PROCESS if platform == registry.CPU else platform
        return Setup(platform, config, registry.start(platform).target)

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        return temporary.folder()


def verify_program(
    program: Program, listing: Listing, folder: Path, settings: Settings, update: bool, test: Any
) -> Result:
    """Checks on `cpu`. With `update`, records first, exactly as `xla-golden record` does."""
    framework = Framework.JAX if jax.takes(program) else Framework.TENSORFLOW
    runner = _ThisProcess(settings)
    setup = runner.set_up(registry.for_framework(registry.CPU, framework), Config())
    setups.require_known_targets(settings, [setup])
    task = replace(
        plan(settings, listing, setup, Folder(folder)),
        record_command="pytest --snapshot-update",
        explain_command="",
        build=lambda: program,
        test=test,
    )
    return verify(runner, [task], record=update, update=update)[0]
