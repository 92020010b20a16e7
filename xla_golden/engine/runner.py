"""The worker processes of one command: a pool for each compiler, started on first use."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from xla_golden.backends import flags, passes, registry
from xla_golden.backends.base import Platform, Target
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine.task import Setup, environment_for
from xla_golden.errors import UsageError
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.workers.client import Pool
from xla_golden.workers.protocol import Job, T, enter_stage
from xla_golden.workers.worker import Outcome

#: What every worker would otherwise import for itself.
_JOBS = ("xla_golden.engine.verify", "xla_golden.engine.runner")
_TRACING_JOBS = ("xla_golden.cases.inputs", "xla_golden.frontends.hlo_files.reading")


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

    def pool(self, platform: Platform = registry.CPU) -> Pool:
        """Returns the platform's pool. Platforms that import the same share one."""
        environment = dict(platform.environment)
        if flags.tensorflow_flags():
            # From a persistent cache, an older executable would run in place of the one under test.
            environment["TF_XLA_FLAGS"] = flags.tensorflow_flags(caches=False)
        key = platform.preload, tuple(environment.items())
        with self._lock:
            if key not in self._pools:
                tracing = _TRACING_JOBS if platform.preload == registry.CPU.preload else ()
                self._pools[key] = self._stack.enter_context(
                    Pool(
                        [*platform.preload, *_JOBS, *tracing],
                        environment,
                        self.settings.timeout,
                        self.settings.memory_limit,
                    )
                )
            return self._pools[key]

    def run(
        self, platform: Platform, job: Job[T], environment: Mapping[str, str]
    ) -> list[Outcome[T]]:
        """Runs a job on a platform, and once more if its worker dies. Returns every try."""
        with self._turn(platform):
            return self.pool(platform).run_with_retry(job, environment)

    def run_in_reference(self, job: Job[T]) -> Outcome[T]:
        """Runs a job once, beside TensorFlow and with none of the user's XLA_FLAGS."""
        return self.pool().run(job, {"XLA_FLAGS": ""})

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        """Gives a temporary folder, which a pool removes even if this process is killed."""
        return (next(iter(self._pools.values()), None) or self.pool()).scratch()

    def set_up(self, platform: Platform, config: Config) -> Setup:
        """Starts the platform under the config, or raises `UsageError` with why it cannot."""
        return Setup(platform, config, self._probe(platform, environment_for(config)["XLA_FLAGS"]))

    def passes(self, platform: Platform, given: Sequence[str]) -> set[str]:
        """Returns the passes that the platform's compiler runs under these flags."""
        with self.pool(platform).scratch() as folder:
            self._probe(platform, passes.listing_flags(given, folder))
            return passes.listed_in(folder)

    def require_interpreter(self) -> None:
        """Builds its binding if need be, or says what to install."""
        self._probe(registry.INTERPRETER, "")

    def _probe(self, platform: Platform, xla_flags: str) -> Target:
        with self._turn(platform):
            job = functools.partial(_start, platform)
            outcome = self.pool(platform).run(job, {"XLA_FLAGS": xla_flags})
        if death := outcome.death:
            advice = f" Check the flags: {xla_flags}" if xla_flags else ""
            raise UsageError(
                f"Platform '{platform.name}' does not work: {death.message}.{advice}\n"
                + death.detail
            )
        return outcome.events[0]

    def _turn(self, platform: Platform) -> contextlib.AbstractContextManager[object]:
        return self._device if platform.exclusive else contextlib.nullcontext()


def _start(platform: Platform) -> Iterator[Target]:
    """Raises `UsageError` if the platform is absent, and dies if XLA refuses its flags."""
    enter_stage(f"starting platform '{platform.name}'", BUILD_SECONDS)
    backend = registry.start(platform)
    backend.self_test()
    yield backend.target
