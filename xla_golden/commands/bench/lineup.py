"""Decides which runtimes are timed, and under which configs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xla_golden.backends import registry as platforms
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands.bench.measurements import Bench, Timing
from xla_golden.commands.bench.runtimes import registry
from xla_golden.commands.bench.runtimes.base import Runtime
from xla_golden.engine import frameworks, setups, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup
from xla_golden.errors import UsageError, suggestion

_LEVELS = ("O0", "O1", "O2", "O3")
_ON_ANY_MACHINE = ("cpu", "pjrt-cpu")

Wanted = list[tuple[Runtime, str]]


@dataclass(frozen=True)
class Entrant:
    runtime: Runtime
    setup: Setup

    @property
    def blank(self) -> Timing:
        return Timing(self.runtime.name, self.setup.config.name)

    def under(self, runner: Runner, framework: Framework) -> "Entrant":
        """Returns it with the XLA of the framework that traces a case."""
        setup = frameworks.setup_for(runner, self.setup, framework)
        return Entrant(replace(self.runtime, platform=setup.platform), setup)


def wanted(
    settings: Settings, request: suite.Request, names: Sequence[str], baseline: Bench | None
) -> tuple[Wanted, list[str]]:
    """Each runtime with a config's name, and notes on those that were left out. Starts nothing."""
    asked = [*map(registry.named, names), *_on_platforms(settings, request.platforms)]
    earlier = baseline.results if baseline else ()
    pairs = dict.fromkeys((t.runtime, t.config) for each in earlier for t in each.timings)
    if pairs and not asked and not request.configs:
        found = [(registry.named(name), config) for name, config in pairs]
        _require([runtime for runtime, _ in found])
        return found, []
    _require(asked)
    usual = [
        runtime
        for runtime in registry.runtimes().values()
        if runtime.platform.name in (*_ON_ANY_MACHINE, *settings.default_platforms) and not asked
    ]
    absent: dict[str, list[str]] = {}
    for runtime in usual:
        absent.setdefault(registry.missing(runtime), []).append(runtime.name)
    chosen = asked or [runtime for runtime in usual if runtime.name in absent.get("", ())]
    if not chosen:
        _require(usual)
    notes = [f"Not installed: {', '.join(them)}. {how}" for how, them in absent.items() if how]
    by_name = {runtime.name: runtime for runtime in chosen}
    return [
        (runtime, config)
        for runtime in by_name.values()
        for config in _configs(settings, runtime, request.configs, everything=not names)
    ], notes


def started(runner: Runner, entries: Wanted) -> list[Entrant]:
    """Raises `UsageError` unless every platform and config works here."""
    pairs = [
        setups.pairs(runner.settings, [runtime.platform.name], [config])[0]
        for runtime, config in entries
    ]
    distinct = list({(each[0].name, each[1].name): each for each in pairs}.values())
    for platform, config in distinct:
        if config.devices > 1:
            raise UsageError(f"`bench` times one device, so it has no config '{config.name}'.")
        if platform.exclusive and sum(each is platform for each, _ in distinct) > 1:
            raise UsageError(
                f"Only one process can hold the device of '{platform.name}', and each config "
                "needs its own. Give one --config."
            )
    ready = setups.started(runner, distinct)
    return [
        Entrant(runtime, ready[distinct.index(pair)])
        for (runtime, _), pair in zip(entries, pairs, strict=True)
    ]


def _on_platforms(settings: Settings, names: Sequence[str]) -> list[Runtime]:
    own = [runtime for runtime in registry.runtimes().values() if runtime.kind != "peer"]
    timed = {runtime.platform.name for runtime in own}
    for name in names:
        if platforms.platform_named(name, settings).name not in timed:
            raise UsageError(f"Platform '{name}' cannot be timed. {suggestion('', timed)}")
    return [runtime for name in names for runtime in own if runtime.platform.name == name]


def _configs(
    settings: Settings, runtime: Runtime, given: Sequence[str], everything: bool
) -> list[str]:
    if runtime.kind != "xla":
        return ["default"]
    others = [*_LEVELS, *settings.configs] if everything and runtime.platform.traces else []
    return list(dict.fromkeys(given or ["default", *others]))


def _require(runtimes: Sequence[Runtime]) -> None:
    for runtime in runtimes:
        if remedy := registry.missing(runtime):
            raise UsageError(f"Runtime '{runtime.name}' is not installed. {remedy}")
