"""Plans the work on one case, for one platform and config, before any worker starts."""

import enum
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from xla_golden.backends import flags
from xla_golden.backends.base import Platform, Target
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import jax_target, without_framework
from xla_golden.cases.program import Program
from xla_golden.cases.settings import Config, Settings
from xla_golden.store.folder import Draft, Folder, file_stem
from xla_golden.verdict.observations import RanOn
from xla_golden.verdict.owed import Check, Owed, Toolchain

#: In percent. A CPU copies 16-bit arguments as float32, so its peak can hide their growth.
_MAX_GROWTH_WITHOUT_DATA = dict.fromkeys(("peak-bytes", "argument-bytes", "collective-bytes"), 5.0)


@dataclass(frozen=True)
class Setup:
    """A platform under a config, known to work on this machine."""

    platform: Platform
    config: Config
    target: Target
    #: Whether any case of the project has a snapshot for it.
    has_snapshots: bool = False

    @property
    def ran_on(self) -> RanOn:
        return RanOn(Toolchain(self.target.compiler, os.uname().machine), self.target.name)

    @property
    def environment(self) -> Mapping[str, str]:
        return environment_for(self.config)

    @property
    def stem(self) -> str:
        """How the names of its files in a case's folder start."""
        return file_stem(self.target.name or self.platform.name, self.config.name)

    def has_snapshot_in(self, folder: Folder) -> bool:
        """On `cpu` and `gpu`, that of either framework's XLA counts."""
        plain = without_framework(self.stem)
        return any(folder.has(f"{stem}.hlo") for stem in (plain, jax_target(plain or "")))


class Recorded(enum.Enum):
    """What became of a record that came just before the check."""

    NOT_TRIED = enum.auto()
    SUCCEEDED = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class Task:
    owed: Owed
    listing: Listing
    setup: Setup
    settings: Settings
    folder: Folder
    #: The commands that remedies name. There may be none for `explain`.
    record_command: str
    explain_command: str = ""
    #: Takes the place of the case's file, for a program that is at hand already.
    build: Callable[[], Program] | None = None
    #: The test function that made that program.
    test: Callable[..., object] | None = None
    #: Under `record`, where to write the target's own files, rather than compare with them.
    draft: Draft | None = None
    #: False where a draft is only a way to get the snapshot, and must excuse no further element.
    records_faults: bool = True
    recorded: Recorded = Recorded.NOT_TRIED
    #: The `Setup.stem` of each target whose files the same command writes.
    recorded_with: tuple[str, ...] = ()
    #: Whether a replay's golden was made just now, and only for it.
    traced_afresh: bool = False
    #: The user's own XLA_FLAGS. A worker's has more.
    user_flags: str = field(default_factory=flags.user_flags)

    def in_folder(self, folder: Folder) -> "Task":
        """Plans again for files that were just recorded: they say whether the case has data."""
        return replace(
            self, folder=folder, owed=_owed(self.settings, self.listing, self.setup, folder)
        )

    @property
    def max_growth(self) -> Mapping[str, float]:
        usual = {} if self.owed.has_data else _MAX_GROWTH_WITHOUT_DATA
        return {**usual, **self.settings.max_growth}

    @property
    def batched(self) -> bool:
        """A captured program runs no Python of the user's, so it can share a worker."""
        return bool(self.listing.capture)

    @property
    def flags_affect_code(self) -> bool:
        """If so, no optimized snapshot is written, as a check without them could not match it."""
        return bool(flags.affecting_code(self.user_flags))

    @property
    def full_record_command(self) -> str:
        """Returns a command that writes the optimized snapshot too."""
        if not self.flags_affect_code:
            return self.record_command
        harmless = [f for f in flags.split(self.user_flags) if not flags.affecting_code(f)]
        return f"XLA_FLAGS={shlex.quote(' '.join(harmless))} {self.record_command}"

    @property
    def run_record(self) -> str:
        return f"Run: {self.full_record_command}"

    @property
    def golden_command(self) -> str:
        """Returns a command that writes the golden, which takes a platform that traces."""
        if self.setup.platform.traces:
            return self.full_record_command
        platform = [] if self.settings.default_platforms == ("cpu",) else ["--platform", "cpu"]
        command = shlex.join(["xla-golden", "record", self.listing.id, *platform])
        return replace(self, record_command=command).full_record_command

    @property
    def record_if_intended(self) -> str:
        return f"If the change is intended, run: {self.golden_command}"

    @property
    def record_if_constants_should_change(self) -> str:
        """A capture's command may draw them anew in each run, which nothing else could tell."""
        capture = self.settings.captures.get(self.listing.capture)
        if not capture or capture.constants == "data":
            return self.record_if_intended
        return (
            'If the function closes over random arrays, seed them, or write constants = "data" '
            f"under [tool.xla-golden.captures.{capture.name}]. {self.record_if_intended}"
        )

    @property
    def record_if_compiled_as_intended(self) -> str:
        """The remedy for a change in the optimized HLO, or in its costs."""
        if not self.flags_affect_code:
            return f"If the change is intended, run: {self.record_command}"
        return (
            "Snapshots are recorded without XLA_FLAGS, so check again without it. To keep one "
            "for those flags, make them a config, and list that in snapshot-configs."
        )

    @property
    def declarations_table(self) -> str:
        """For a captured case, the table of the settings that takes its declarations."""
        name, case = self.listing.capture, self.listing.id
        return name and f'[tool.xla-golden.captures.{name}.cases."{case}"]'

    @property
    def run_explain(self) -> str:
        return self.explain_command and f" To find where, run: {self.explain_command}"


def plan(settings: Settings, listing: Listing, setup: Setup, folder: Folder | None = None) -> Task:
    """Works out what the case owes, from the settings, the platform and the files on disk."""
    folder = folder or Folder(settings.goldens / listing.id)
    platform, config, target = setup.platform, setup.config.name, setup.target
    declared = listing.declarations
    needed = (*declared.flags, *settings.all_configs.get(declared.config, Config()).flags)
    if platform.takes_flags and needed:
        given = tuple(dict.fromkeys(flags.overridden(setup.config.flags, needed)))
        setup = replace(setup, config=replace(setup.config, flags=given))
    owed = _owed(settings, listing, setup, folder)
    arguments = [listing.id]
    if settings.default_platforms != (platform.name,) and target.name:
        arguments += ["--platform", platform.name]
    if config != "default":
        arguments += ["--config", config]
    record, explain = (shlex.join(["xla-golden", c, *arguments]) for c in ("record", "explain"))
    return Task(owed, listing, setup, settings, folder, record, explain)


def _owed(settings: Settings, listing: Listing, setup: Setup, folder: Folder) -> Owed:
    """The same for either framework, so a case is planned once whichever turns out to trace it."""
    platform, config, target = setup.platform, setup.config.name, setup.target
    declared = listing.declarations
    mesh = setup.config.devices > 1  # for which not every case has something to split
    keeps_snapshot = target.name is not None and (mesh or config in settings.snapshot_configs)
    # Only a project that lists its required targets has optional ones.
    implied = not mesh and not settings.lists_required_targets
    required = target.name is not None and (
        setup.has_snapshot_in(folder)
        or (not mesh and settings.requires(target.name, declared.tags))
        or (implied and (platform.name in settings.default_platforms or setup.has_snapshots))
    )
    optional = "" if required else "there is no snapshot, and the target is not required"
    lenient = "" if settings.hlo == "strict" else f"the hlo setting is {settings.hlo}"
    unkept = "" if keeps_snapshot else "no snapshot is kept for this platform and config"
    has_rules = bool(declared.expectations(platform.name, config, target.name is not None))
    has_data = folder.has_data()
    traces = platform.traces and has_data
    must_fit = bool(target.name and declared.capacity_on(platform.name, config))
    rows = (  # a comparison, whether it is owed, and the setting that allows it to be left out
        (Check.DATA, traces, ""),
        (Check.LOWERED_HLO, True, lenient),
        (Check.OUTPUTS, target.runs and has_data, ""),
        (Check.OPTIMIZED_HLO, keeps_snapshot, lenient or optional),
        (Check.HLO_EXPECTATION, has_rules, ""),
        (Check.COST, bool(settings.max_growth) or not has_data, unkept or optional),
        (Check.CAPACITY, must_fit, ""),
        (Check.EAGER, traces and not listing.capture, ""),
    )
    checks = {check: waiver for check, is_owed, waiver in rows if is_owed}
    return Owed(
        listing.id, platform.name, config, checks, declared, settings.hlo, required, has_data
    )


def environment_for(config: Config) -> dict[str, str]:
    return {"XLA_FLAGS": " ".join(flags.overridden(flags.in_force(config.flags), config.overrides))}
