"""Finds the platforms and configs that a command was asked for, and makes sure that they work."""

from collections.abc import Sequence

from xla_golden.backends import flags, passes, registry
from xla_golden.backends.base import Platform
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine.runner import Runner, Setup
from xla_golden.errors import UsageError, suggestion


def pairs(
    settings: Settings, platforms: Sequence[str], configs: Sequence[str]
) -> list[tuple[Platform, Config]]:
    """Every platform under every config that means something to it. Starts nothing."""
    known = settings.all_configs
    for name in configs:
        if name not in known:
            raise UsageError(f"There is no config '{name}'. {suggestion(name, known)}")
    chosen = [known[name] for name in dict.fromkeys(configs or ["default"])]
    found = []
    for name in dict.fromkeys(platforms or settings.platforms):
        platform = registry.platform_named(name, settings)
        own = [config for config in chosen if platform.takes_flags or config.name == "default"]
        if not own:
            raise UsageError(
                f"Platform '{name}' takes no compiler settings, so it has only the config "
                "'default'. Add that config, or leave the platform out."
            )
        found += [(platform, config) for config in own]
    return found


def started(runner: Runner, wanted: Sequence[tuple[Platform, Config]]) -> list[Setup]:
    """Raises `UsageError` unless all of them work here."""
    for platform, _ in wanted:
        runner.pool(platform)  # so that their imports overlap
    setups = [runner.set_up(platform, config) for platform, config in wanted]
    for config in dict.fromkeys(config for _, config in wanted):
        compilers = [each for each, its in wanted if its == config and each.takes_flags]
        _refuse_unknown_passes(runner, compilers, config)
    return setups


def _refuse_unknown_passes(runner: Runner, platforms: Sequence[Platform], config: Config) -> None:
    """One config can serve several platforms, so a pass need only be known to one of them."""
    given = flags.in_force(config.flags)
    if not platforms or not (named := passes.named_in(given)):
        return
    known: set[str] = set()
    for platform in platforms:
        if not (own := runner.passes(platform, given)):
            return  # it leaves no dumps, so any name may be one of its passes
        known |= own
    for name in named:
        if passes.spelled(name) not in known:
            ours = name in passes.named_in(config.flags)
            source = f"The config '{config.name}'" if ours else "XLA_FLAGS"
            where = " or ".join(f"'{platform.name}'" for platform in platforms)
            raise UsageError(
                f"{source} names the pass '{name}', which the compiler of {where} does not run. "
                + suggestion(name, known)
            )
