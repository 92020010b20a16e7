"""Checks cases and keeps what the compiler made of them, without writing to `goldens/`."""

import contextlib
import functools
from dataclasses import dataclass, replace

from xla_golden import hlo
from xla_golden.backends import flags
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands._builds.build import Compiler
from xla_golden.engine import frameworks, listing, setups, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import verify
from xla_golden.errors import UsageError
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import FATAL_KINDS, Kind
from xla_golden.verdict.owed import Check
from xla_golden.verdict.result import Result

#: The costs that a snapshot leaves out if it has no collective.
TRAFFIC = ("collectives", "collective-bytes")
#: The comparison that can show a fault. The other faults end a check.
_SHOWN_BY: dict[str, Check] = {
    Kind.OUTPUTS: Check.OUTPUTS,
    Kind.LOWERING: Check.EAGER,
    Kind.HLO_EXPECTATION: Check.HLO_EXPECTATION,
}
_NOT_COMPILED = {*FATAL_KINDS, Kind.BAD_CASE, Kind.BAD_GOLDEN, Kind.MISSING_GOLDEN} - {
    Kind.NO_REFERENCE
}


@dataclass(frozen=True)
class Compiled:
    result: Result
    #: The optimized HLO with its costs; None if the check did not get that far.
    snapshot: hlo.Snapshot | None

    @functools.cached_property
    def costs(self) -> dict[str, int]:
        """Those that could be counted, by their names in the settings."""
        if not self.snapshot:
            return {}
        figures = hlo.figures(hlo.Snapshot(""), self.snapshot)
        counted = {name: each.after for name, each in figures.items() if each.after is not None}
        return {name: 0 for name in TRAFFIC if name not in figures} | counted

    @property
    def broken(self) -> bool:
        """Whether the case itself, or its file, does not run."""
        return any(each.kind == Kind.BAD_CASE for each in self.result.findings)

    def would_show(self, kind: str) -> bool:
        """Whether the check got far enough for the lack of such a finding to mean something."""
        result = self.result
        if check := _SHOWN_BY.get(kind):
            return check in result.checks and result.checks[check].made
        stopped = (f.kind in _NOT_COMPILED and f.severity != "warning" for f in result.findings)
        return not any(stopped) and result.status != "skip"

    def summary(self) -> str:
        """Says in a line how the check ended."""
        found = (each for each in self.result.findings if each.severity != "warning")
        lines = {each.kind: each.message.partition("\n")[0] for each in found}
        listed = "; ".join(f"{kind}: {line}" for kind, line in lines.items())
        return listed or self.result.reason or "it passes"


@dataclass(frozen=True)
class Survey:
    #: By id.
    cases: dict[str, Compiled]
    #: Why FLOPs and bytes accessed were not counted, if they were wanted.
    uncounted: str = ""


def survey(
    settings: Settings,
    request: suite.Request,
    costs: bool,
    progress: suite.Progress = suite.no_progress,
) -> Survey:
    """`request` names one platform and one config. `costs` builds the binding that counts them."""
    settings = replace(settings, hlo="off", max_growth={}, snapshot_configs=request.configs)
    with Runner(settings) as runner:
        (setup,) = suite.setups_for(runner, request)
        cases = request.selection.apply(listing.cases(runner, setup.platform.traces))
        setups.require_working_configs(runner, [setup], cases)
        uncounted = ""
        if costs and Compiler.of(setup.platform) is Compiler.TENSORFLOW:
            try:
                runner.require_interpreter()
            except UsageError as error:
                uncounted = str(error)
        work = [functools.partial(_compiled, runner, each, setup) for each in cases]
        done = suite.in_parallel(runner, work, request.jobs, "Compiling", progress)
    return Survey({each.result.case: each for each in done}, uncounted)


def refuse_user_flags(command: str) -> None:
    """Under flags of the user's own, the engine takes no snapshot."""
    if given := flags.affecting_code(flags.user_flags()):
        raise UsageError(
            f"`{command}` takes flags from configs, and XLA_FLAGS has {given[0]}. Unset it, and "
            'write flags = ["..."] under [tool.xla-golden.configs.NAME].'
        )


def _compiled(runner: Runner, case: Listing, setup: Setup) -> Compiled:
    setup = frameworks.setup_for(runner, setup, frameworks.expected(runner.settings, case))
    stored, name = Folder(runner.settings.goldens / case.id), f"{setup.stem}.hlo"
    with stored.locked(writing=False), runner.scratch() as scratch:
        draft = stored.draft_in(scratch) if stored.path.is_dir() else Folder(scratch / "case")
        task = plan(runner.settings, case, setup, draft)
        (draft.path / name).unlink(missing_ok=True)
        (result,) = verify(runner, [task], update=True)
        if setup.platform.traces and any(f.kind == Kind.MISSING_GOLDEN for f in result.findings):
            # As where this build mends a crash that kept the case from being recorded.
            with contextlib.suppress(UsageError):
                runner.require_interpreter()
                (result,) = verify(runner, [task], record=True, update=True)
        # The snapshot was taken, and not held against the stored one.
        checks = {key: c for key, c in result.checks.items() if key != Check.OPTIMIZED_HLO}
        return Compiled(replace(result, files={}, checks=checks), draft.snapshot(name))
