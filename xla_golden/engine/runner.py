"""The worker processes of one command: a pool for each compiler, started on first use."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from xla_golden.backends import flags, gpu, passes, registry
from xla_golden.backends.base import Platform, Target
from xla_golden.cache.jobs import Cache, Key, Miss
from xla_golden.cases.captures import Capture
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine import captures, frameworks
from xla_golden.engine.task import Setup, environment_for
from xla_golden.errors import UsageError
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.workers import temporary
from xla_golden.workers.batches import Batches
from xla_golden.workers.client import Pool
from xla_golden.workers.devices import Device
from xla_golden.workers.protocol import Job, T, enter_stage
from xla_golden.workers.worker import Outcome

#: What every worker would otherwise import for itself.
_JOBS = ("xla_golden.engine.verify", "xla_golden.engine.runner")
_TRACING_JOBS = (
    "xla_golden.cases.inputs",
    "xla_golden.frontends.hlo_files.reading",
    "xla_golden.frontends.model_files",
)


class Runner:
    """Safe to use from several threads. Use it in a `with`, which ends its processes.

    With a cache, it stores what jobs saw. With `reuse` too, it takes that in place of running them.
    """

    def __init__(self, settings: Settings, cache: Cache | None = None, reuse: bool = False) -> None:
        self.settings, self.cache, self.reuse = settings, cache, reuse
        #: With it, the pools that start from now on see what their jobs read.
        self.tracer = cache.tracer if cache else None
        self._pools: dict[object, Pool] = {}
        self._stack = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._devices: dict[str, Device] = {}
        self._starting = threading.Lock()
        self._targets: dict[object, Target] = {}
        self._batches, self._spools = Batches(), contextlib.ExitStack()
        self._captured: dict[str, captures.Found] = {}
        #: Whether goldens may be made, for which a capture's command has more to do.
        self.records = True

    @functools.cached_property
    def framework(self) -> Framework:
        """The one whose workers list the cases, and that `cpu` and `gpu` start with."""
        return frameworks.of_project(self.settings)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._batches.close()
            self._stack.close()
            self.forget_captures()
        if self.cache:
            self.cache.close()

    def pool(self, platform: Platform = registry.CPU) -> Pool:
        """Returns the platform's pool. Platforms that import the same share one."""
        environment = registry.environment_of(platform)
        if flags.tensorflow_flags():
            # From a persistent cache, an older executable would run in place of the one under test.
            environment["TF_XLA_FLAGS"] = flags.tensorflow_flags(caches=False)
        key = platform.preload, tuple(environment.items())
        with self._lock:
            if key not in self._pools:
                tracing = (
                    _TRACING_JOBS
                    if platform.traces or platform.preload == registry.CPU.preload
                    else ()
                )
                self._pools[key] = self._stack.enter_context(
                    Pool(
                        [*platform.preload, *_JOBS, *tracing],
                        environment,
                        self.settings.timeout,
                        self.settings.memory_limit,
                        self.tracer,
                    )
                )
            device = self._device_of(platform)
            return self._pools[key].using(device) if device else self._pools[key]

    def run(
        self, platform: Platform, job: Job[T], environment: Mapping[str, str], batched: bool = False
    ) -> list[Outcome[T]]:
        """Runs a job on a platform, and once more if its worker dies. Returns every try.

        A `batched` job runs no code of the user's, so its first try may share a worker.
        """
        first = self.run_once(platform, job, environment, batched)
        return self.pool(platform).run_with_retry(job, environment, first)

    def run_once(
        self, platform: Platform, job: Job[T], environment: Mapping[str, str], batched: bool = False
    ) -> Outcome[T]:
        if batched and not self._device_of(platform):
            return self._batches.run(self.pool(platform), job, environment)
        return self.pool(platform).run(job, environment)

    def captured(self, capture: Capture, shown: bool = False) -> captures.Found:
        """Runs the capture's command, the first time. Its programs last until `forget_captures`."""
        if capture.name not in self._captured:
            folder = self._spools.enter_context(temporary.folder())
            found = captures.run(self.settings, capture, folder, self.records, shown)
            self._captured[capture.name] = found
            if self.cache:
                self.cache.watch_files(found.sources)
        return self._captured[capture.name]

    def forget_captures(self) -> None:
        self._captured.clear()
        self._spools.close()

    def run_in_reference(self, job: Job[T], batched: bool = False) -> Outcome[T]:
        """Runs a job once, beside TensorFlow and with none of the user's XLA_FLAGS."""
        return self.run_once(registry.CPU, job, {"XLA_FLAGS": flags.for_the_reference()}, batched)

    def remembered(
        self,
        platform: Platform,
        key: Key,
        compute: Callable[[], Outcome[T]],
        is_failure: Callable[[T], bool] = lambda _: False,
    ) -> Outcome[T]:
        """Returns the outcome that the cache has for a job, or else computes and stores it."""
        if isinstance(outcome := self.stored(key), Miss):
            outcome = compute()
            self.store(platform, key, outcome, failed=any(map(is_failure, outcome.events)))
        return outcome

    def stored(self, key: Key) -> Outcome[Any] | Miss:
        """Returns what a job saw, if it may be reused, or else why it has to run."""
        events = self.cache.load(key) if self.cache and self.reuse else Miss("")
        return events if isinstance(events, Miss) else Outcome(events)

    def store(self, platform: Platform, key: Key, outcome: Outcome[Any], failed: bool) -> None:
        if self.cache:
            self.cache.store(key, outcome, self.pool(platform).inherited, failed)

    def scratch(self) -> contextlib.AbstractContextManager[Path]:
        """Gives a temporary folder, which a pool removes even if this process is killed."""
        cpu = registry.for_framework(registry.CPU, self.framework)
        return (next(iter(self._pools.values()), None) or self.pool(cpu)).scratch()

    def set_up(self, platform: Platform, config: Config) -> Setup:
        """Starts the platform under the config, or raises `UsageError` with why it cannot."""
        xla_flags = environment_for(config)["XLA_FLAGS"]
        name = ("start", platform.name, platform.framework, config.name)
        key, known_as = Key(name, compiler_of(platform, xla_flags)), (repr(platform), xla_flags)
        with self._starting:
            if known_as not in self._targets:
                outcome = self.remembered(platform, key, lambda: self._probe(platform, xla_flags))
                self._targets[known_as] = outcome.events[0]
        return Setup(platform, config, self._targets[known_as])

    def passes(self, platform: Platform, given: Sequence[str]) -> set[str]:
        """Returns the passes that the platform's compiler runs under these flags."""

        def list_them() -> Outcome[str]:
            with self.pool(platform).scratch() as folder:
                outcome = self._probe(platform, passes.listing_flags(given, folder))
                return Outcome(tuple(passes.listed_in(folder)), reads=outcome.reads)

        key = Key(
            ("passes", platform.name, platform.framework, *given),
            compiler_of(platform, " ".join(given)),
        )
        return set(self.remembered(platform, key, list_them).events)

    def require_interpreter(self) -> None:
        """Builds its binding if need be, or says what to install."""
        self._probe(registry.INTERPRETER, "")

    def _probe(self, platform: Platform, xla_flags: str) -> Outcome[Target]:
        job = functools.partial(_start, platform)
        outcome = self.pool(platform).run(job, {"XLA_FLAGS": xla_flags})
        if death := outcome.death:
            advice = f" Check the flags: {xla_flags}" if xla_flags else ""
            raise UsageError(
                f"Platform '{platform.name}' does not work: {death.message}.{advice}\n"
                + death.detail
            )
        return outcome

    def _device_of(self, platform: Platform) -> Device | None:
        """All exclusive platforms count as one device, since two plugins may drive one chip."""
        if not (platform.exclusive or platform.uses_gpu):
            return None
        name, workers = ("exclusive", 1) if platform.exclusive else ("gpu", gpu.workers())
        return self._devices.setdefault(name, Device(name, workers))


def compiler_of(platform: Platform, xla_flags: str) -> dict[str, object]:
    """Returns what every job on a platform is given, for its key in the cache."""
    return {"XLA's flags": (xla_flags, flags.tensorflow_flags()), "the platform": platform}


def _start(platform: Platform) -> Iterator[Target]:
    """Raises `UsageError` if the platform is absent, and dies if XLA refuses its flags."""
    enter_stage(f"starting platform '{platform.name}'", BUILD_SECONDS)
    backend = registry.start(platform)
    backend.self_test()
    yield backend.target
