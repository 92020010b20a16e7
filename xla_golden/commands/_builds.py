"""Runs a check under other builds of the compiler, for `matrix`, `compare` and `bisect`."""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from xla_golden import hlo
from xla_golden.backends import flags
from xla_golden.backends.base import Platform
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands._environments import PACKAGE, Compiler, installed_version
from xla_golden.engine import frameworks, listing, setups, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress, no_progress
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import verify
from xla_golden.errors import UsageError, XlaGoldenError
from xla_golden.store.folder import Folder
from xla_golden.verdict.finding import FATAL_KINDS, Kind
from xla_golden.verdict.owed import Check
from xla_golden.verdict.result import Result
from xla_golden.workers import temporary

_EACH = "each a version, nightly, installed or a wheel's path"
TensorFlows = Annotated[
    list[str] | None, typer.Option("--tensorflow", metavar="A,B", help=f"Builds, {_EACH}.")
]
Jaxlibs = Annotated[
    list[str] | None, typer.Option("--jaxlib", metavar="A,B", help=f"Builds, {_EACH}.")
]
Extras = Annotated[
    list[str] | None,
    typer.Option("--with", help="A further package that the cases import. Repeatable."),
]
T = TypeVar("T")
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


def platforms_by_compiler(
    settings: Settings,
    compilers: Collection[Compiler],
    platforms: Sequence[str],
    configs: Sequence[str],
) -> dict[Compiler, list[Platform]]:
    """Gives each compiler its platforms, and finds a misspelling before any download."""
    asked = {each.name: each for each, _ in setups.pairs(settings, platforms, configs)}.values()
    # Where they are named, `cpu` and `gpu` use jaxlib too: for the cases that JAX traces.
    with_jax = bool(platforms) and Framework.JAX in frameworks.of_goldens(settings)

    def uses(platform: Platform, compiler: Compiler) -> bool:
        return Compiler.of(platform) is compiler or (with_jax and platform.traces)

    for platform in asked if platforms else ():
        if not any(uses(platform, each) for each in compilers):
            raise UsageError(
                f"Platform '{platform.name}' does not use {next(iter(compilers)).shown}, so its "
                f"version changes nothing. Use --{Compiler.of(platform)} for it."
            )
    return {
        compiler: [each for each in asked if uses(each, compiler)]
        or [setups.pairs(settings, [compiler.default_platform], ())[0][0]]
        for compiler in compilers
    }


def packages(
    settings: Settings, compiler: Compiler, traces: bool, extras: Sequence[str]
) -> list[str]:
    """Returns `--with`, and the other framework as it is installed here if the cases need it."""
    other, names = (
        (Framework.JAX, ("jax", "jaxlib"))
        if compiler is Compiler.TENSORFLOW
        else (Framework.TENSORFLOW, ("tensorflow", "keras"))
    )
    chosen = any(each.lower().startswith(names[0]) for each in extras)
    needed = traces and not chosen and other in frameworks.of_goldens(settings)
    versions = {name: installed_version(name) for name in names if needed}
    return [*(f"{name}=={version}" for name, version in versions.items() if version), *extras]


def call(python: Path, under: object, function: Callable[[Progress], T], progress: Progress) -> T:
    """The function and its result must pickle. Errors say that they happened `under` that."""
    try:
        return (
            function(progress) if python == Path(sys.executable) else _elsewhere(python, function)
        )
    except XlaGoldenError as error:
        raise UsageError(f"Under {under}: {error}") from error


def _elsewhere(python: Path, function: Callable[[Progress], T]) -> T:
    with temporary.folder() as folder:
        # Alone in a folder: beside an installed package lies another TensorFlow.
        Path(folder, "xla_golden").symlink_to(PACKAGE)
        paths = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
        answer = Path(folder, "answer")
        done = subprocess.run(
            [python, "-P", "-m", __name__, answer],
            input=pickle.dumps(function),
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
        )
        if done.returncode:
            raise UsageError(done.stderr.decode(errors="replace").strip()[-3000:] or "it died.")
        result: T = pickle.loads(answer.read_bytes())
        return result


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)(no_progress)))
    except XlaGoldenError as refusal:
        sys.exit(str(refusal))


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
