"""Finds the platforms and configs that a command was asked for, and makes sure that they work."""

import fnmatch
from collections.abc import Sequence
from dataclasses import replace

from xla_golden.backends import flags, passes, registry
from xla_golden.backends.base import Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import without_framework
from xla_golden.cases.settings import Config, Settings
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup
from xla_golden.errors import UsageError, suggestion
from xla_golden.store.folder import Folder, case_ids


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
    for name in dict.fromkeys(platforms or settings.default_platforms):
        platform = registry.platform_named(name, settings)
        own = [config for config in chosen if platform.takes_flags or config.name == "default"]
        if not own:
            raise UsageError(
                f"Platform '{name}' takes no compiler settings, so it has only the config "
                "'default'. Add that config, or leave the platform out."
            )
        if mesh := next((c for c in own if c.devices > 1 and not platform.partitions), None):
            raise UsageError(
                f"Platform '{name}' cannot partition a program, so it has no config '{mesh.name}'. "
                "Pass --platform pjrt-cpu, or another pjrt-* or offline-* platform."
            )
        found += [(platform, config) for config in own]
    return found


def started(runner: Runner, wanted: Sequence[tuple[Platform, Config]]) -> list[Setup]:
    """Raises `UsageError` unless all of them work here, for the project's own framework."""
    wanted = [(registry.for_framework(each, runner.framework), config) for each, config in wanted]
    for platform, _ in () if runner.reuse else wanted:
        runner.pool(platform)  # so that their imports overlap
    setups = [runner.set_up(platform, config) for platform, config in wanted]
    for config in dict.fromkeys(config for _, config in wanted):
        compilers = [each for each, its in wanted if its == config and each.takes_flags]
        _refuse_unknown_passes(runner, compilers, config)
    require_known_targets(settings := runner.settings, setups)
    if settings.lists_required_targets:
        return setups
    folders = [Folder(settings.goldens / each) for each in case_ids(settings.goldens)]
    return [replace(each, has_snapshots=any(map(each.has_snapshot_in, folders))) for each in setups]


def require_working_configs(
    runner: Runner, running: Sequence[Setup], listings: Sequence[Listing]
) -> None:
    """Raises `UsageError` if a compiler refuses the flags of a config that a case needs."""
    names = sorted({each.declarations.config for each in listings if not each.error} - {""})
    platforms = {each.platform.name: each.platform for each in running if each.platform.takes_flags}
    if names and platforms:
        started(runner, pairs(runner.settings, list(platforms), names))


def require_known_targets(settings: Settings, running: Sequence[Setup]) -> None:
    """Raises `UsageError` for a required target that no platform has: it would require nothing.

    A name is known if a running platform has it, another platform could, or a snapshot does.
    """
    patterns = registry.target_patterns(settings)
    fixed = [name for globs in patterns.values() for name in globs if "*" not in name]
    known = {*fixed, *filter(None, (setup.target.name for setup in running))}
    started = {setup.platform.name for setup in running}
    possible = [glob for name, globs in patterns.items() if name not in started for glob in globs]
    for name in {each.target for each in settings.required_targets}:
        if (plain := without_framework(name) or "") in map(without_framework, known):
            continue
        if not any(fnmatch.fnmatchcase(plain, glob) for glob in possible) and not any(
            Folder(settings.goldens / case).has(f"{name}.hlo")
            for case in case_ids(settings.goldens)
        ):
            raise UsageError(
                f"required-targets names '{name}', and no platform or snapshot has that target. "
                f"{suggestion(name, known)} `xla-golden doctor` shows each platform's target."
            )


def require_known_tags(settings: Settings, listings: Sequence[Listing]) -> None:
    """Raises `UsageError` for a tag in required-targets that none of the project's cases has."""
    if any(listing.error for listing in listings):
        return  # its tags are unknown, and it fails anyway
    tags = {tag for listing in listings for tag in listing.declarations.tags}
    for tag in {tag for each in settings.required_targets for tag in each.tags} - tags:
        raise UsageError(
            f"required-targets names the tag '{tag}', and no case has it. {suggestion(tag, tags)}"
        )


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
