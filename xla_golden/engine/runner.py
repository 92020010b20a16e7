"""Records and checks single cases, in workers. The commands and pytest both go through this."""

import contextlib
import copy
import shlex
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from xla_golden.backends import flags, passes, registry
from xla_golden.backends.base import Platform, Target
from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine import results
from xla_golden.engine.events import EAGER_STAGE, Task
from xla_golden.engine.results import Recorded
from xla_golden.errors import UsageError, suggestion
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result
from xla_golden.workers.client import Pool
from xla_golden.workers.protocol import Job
from xla_golden.workers.worker import Outcome

_ENTRY = "xla_golden.engine.entry"
_TRACING_JOBS = (
    "xla_golden.engine.check",
    "xla_golden.engine.record",
    "xla_golden.frontends.hlo_files.reading",
    "xla_golden.cases.inputs",
)


@dataclass(frozen=True)
class Setup:
    """A platform under a config, known to work on this machine."""

    platform: Platform
    config: Config
    target: Target


class Runner:
    """Safe to use from several threads. Use it in a `with`, which ends its processes."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._pools: dict[object, Pool] = {}
        self._stack = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._device = threading.Lock()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._stack.close()

    def under(self, settings: Settings) -> "Runner":
        """A runner with other settings and the same processes."""
        other = copy.copy(self)
        other.settings = settings
        return other

    def pool(self, platform: Platform = registry.CPU) -> Pool:
        """Platforms that import the same share a server."""
        key = platform.preload, tuple(platform.environment.items())
        with self._lock:
            if key not in self._pools:
                tracing = _TRACING_JOBS if platform.preload == registry.CPU.preload else ()
                self._pools[key] = self._stack.enter_context(
                    Pool(
                        [*platform.preload, _ENTRY, *tracing],
                        platform.environment,
                        self.settings.timeout,
                        self.settings.memory_limit,
                    )
                )
            return self._pools[key]

    def set_up(self, platform: Platform, config: Config) -> Setup:
        environment = environment_for(config)
        with self._turn(platform):
            outcome = self.pool(platform).run_once(Job(f"{_ENTRY}:probe", (platform,), environment))
        if outcome.death:
            given = environment["XLA_FLAGS"]
            advice = f" Check the flags: {given}" if given else ""
            raise UsageError(
                f"Platform '{platform.name}' does not work: {outcome.death.message}.{advice}\n"
                + outcome.death.detail
            )
        return Setup(platform, config, outcome.events[0])

    def passes(self, platform: Platform, given: Sequence[str]) -> set[str]:
        """The passes that the platform's compiler runs under these flags."""
        pool = self.pool(platform)
        with pool.scratch() as folder, self._turn(platform):
            environment = {"XLA_FLAGS": passes.listing_flags(given, folder)}
            if death := pool.run_once(Job(f"{_ENTRY}:probe", (platform,), environment)).death:
                raise UsageError(
                    f"Cannot list the passes of '{platform.name}': {death.message}.\n{death.detail}"
                )
            return passes.listed_in(folder)

    def require_interpreter(self) -> None:
        """Builds its binding if need be, or says what to install."""
        job = Job(f"{_ENTRY}:probe", (registry.INTERPRETER,), {"XLA_FLAGS": ""})
        if death := self.pool().run_once(job).death:
            raise UsageError(f"The interpreter does not work: {death.message}.\n{death.detail}")

    def cases(self, traced: bool = True) -> list[Listing]:
        if traced:
            listings = selection.listed_in_models(self.settings, self.pool())
            return [_refuse_unknown_names(listing, self.settings) for listing in listings]
        return selection.listed_in_goldens(self.settings)

    def record(self, listing: Listing) -> Recorded:
        """Writes the golden and `lowered.hlo`. No flag of the user's reaches the reference."""
        task, pool = self._task(listing), self.pool()
        with pool.scratch() as staging:
            arguments = (task, self.settings, listing, staging)
            job = Job(f"{_ENTRY}:record", arguments, {"XLA_FLAGS": ""})
            outcome = pool.run(job)
            if outcome.died and outcome.stage == EAGER_STAGE.name:
                death = "eager TensorFlow crashes or hangs where XLA gives an answer"
                outcome = pool.run(replace(job, arguments=(*arguments, death)))
            return results.finish_record(task, _events(outcome))

    def check(
        self, listing: Listing, setup: Setup, update: bool = False, recorded: Recorded | None = None
    ) -> Result:
        """With `update`, writes the target's optimized snapshot. `recorded` came just before."""

        def run(task: Task) -> list[Any]:
            if listing.error:
                kind = "bad-case" if listing.file else "bad-golden"
                return [Finding(kind, listing.error, detail=listing.traceback)]
            arguments = (task, setup.platform, self.settings, listing)
            job = Job(f"{_ENTRY}:check", arguments, environment_for(setup.config))
            with self._turn(setup.platform):
                return _events(self.pool(setup.platform).run(job))

        task = self._task(listing, setup, update)
        return results.checked(task, setup.platform.name, setup.target, run, recorded)

    def _turn(self, platform: Platform) -> contextlib.AbstractContextManager[object]:
        return self._device if platform.exclusive else contextlib.nullcontext()

    def _task(self, listing: Listing, setup: Setup | None = None, update: bool = False) -> Task:
        command = ["xla-golden", "record", listing.id]
        task = Task(
            listing.id,
            Folder(self.settings.goldens / listing.id),
            listing.declarations,
            shlex.join(command),
            hlo=self.settings.hlo,
        )
        if setup is None:
            return task
        config, target = setup.config, setup.target.name or ""
        if self.settings.platforms != (setup.platform.name,) and setup.target.name:
            command += ["--platform", setup.platform.name]
        if config.name != "default":
            command += ["--config", config.name]
        explain = ["xla-golden", "explain", *command[2:]]
        return replace(
            task,
            record_command=shlex.join(command),
            explain_advice=f" To find where, run: {shlex.join(explain)}",
            config=config.name,
            snapshot_required=self.settings.requires(target, listing.declarations.tags),
            keeps_snapshot=config.name in self.settings.snapshot_configs,
            update=update,
            max_growth=self.settings.max_growth,
            flags=tuple(flags.affecting_code(environment_for(config)["XLA_FLAGS"])),
        )


def environment_for(config: Config) -> dict[str, str]:
    return {"XLA_FLAGS": " ".join(flags.overridden(flags.in_force(config.flags), config.overrides))}


def _refuse_unknown_names(listing: Listing, settings: Settings) -> Listing:
    """A misspelled limit would never apply, so the fault could never be seen to be fixed."""
    for known in listing.declarations.known:
        for noun, named, choices in (
            ("platform", known.platforms, registry.names(settings)),
            ("config", known.configs, settings.all_configs),
        ):
            plain = (name.removeprefix("!") for name in named)
            if (stray := next((name for name in plain if name not in choices), None)) is not None:
                error = f"its xg.Known names the {noun} '{stray}', and there is none. "
                return replace(listing, error=listing.error or error + suggestion(stray, choices))
    return listing


def _events(outcome: Outcome) -> list[Any]:
    return [*outcome.events, *([outcome.death] if outcome.death else [])]
