"""Runs a check under other builds of the compiler, for `matrix`, `compare` and `bisect`."""

import contextlib
import functools
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PosixPath
from typing import Annotated

import typer
from packaging.version import Version

from xla_golden import hlo
from xla_golden.backends import flags
from xla_golden.backends.base import Platform
from xla_golden.cases import paths
from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands import _environments
from xla_golden.commands._environments import PACKAGE, Build, Compiler, installed_version
from xla_golden.commands.bench import sides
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
#: The comparison that can show a fault. The other faults end a check.
_SHOWN_BY: dict[str, Check] = {
    Kind.OUTPUTS: Check.OUTPUTS,
    Kind.LOWERING: Check.EAGER,
    Kind.HLO_EXPECTATION: Check.HLO_EXPECTATION,
    Kind.COST: Check.CAPACITY,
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


@dataclass(frozen=True)
class Compiled:
    result: Result
    #: The optimized HLO with its costs; None if the check did not get that far.
    snapshot: hlo.Snapshot | None
    #: None unless they were asked for.
    times: sides.Times | None = None

    @functools.cached_property
    def costs(self) -> dict[str, int]:
        """Those that could be counted, by their names in the settings."""
        return hlo.costs(self.snapshot) if self.snapshot else {}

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
    """What one job saw of the cases."""

    cases: list[Compiled]


#: It must pickle, since it may be sent to another Python.
Job = Callable[[Progress], Survey]


@dataclass(frozen=True)
class BuildRunner:
    """Runs jobs, each under its build. A build of None is the environment in use."""

    settings: Settings
    #: The packages of `--with`.
    extras: Sequence[str]
    progress: Progress
    #: Where builds take each other's place, if they are not to stay in the cache.
    spare: Path | None = None

    def run(self, jobs: Sequence[tuple[Build | None, Job]]) -> list[Survey]:
        """Installs every build first, so that a bad one is found before any case is compiled."""
        for build in dict.fromkeys(build for build, _ in jobs if build):
            self.progress(f"Installing {build}", 0, 0)
            with self._python_for(build):
                pass
        return [self._under(build, job) if build else job(self.progress) for build, job in jobs]

    def _under(self, build: Build, job: Job) -> Survey:
        with self._python_for(build) as python:
            self.progress(f"Checking under {build}", 0, 0)
            try:
                here = python == Path(sys.executable)
                found = job(self.progress) if here else _in_other_python(python, job)
            except XlaGoldenError as error:
                raise UsageError(f"Under {build}: {error}") from error
        _require_loaded(build, [each.result for each in found.cases])
        named = [replace(each, result=_with_build(each.result, build)) for each in found.cases]
        return replace(found, cases=named)

    def _python_for(self, build: Build) -> contextlib.AbstractContextManager[Path]:
        """Adds `--with`, and the other framework as it is installed here if the cases need it."""
        if build.is_installed and not self.extras:
            return contextlib.nullcontext(Path(sys.executable))
        other, names = (
            (Framework.JAX, ("jax", "jaxlib"))
            if build.compiler is Compiler.TENSORFLOW
            else (Framework.TENSORFLOW, ("tensorflow", "keras"))
        )
        chosen = any(each.lower().startswith(names[0]) for each in self.extras)
        needed = build.traces and not chosen and other in frameworks.of_goldens(self.settings)
        versions = {name: installed_version(name) for name in names if needed}
        held = [f"{name}=={version}" for name, version in versions.items() if version]
        return _environments.python_for(build, [*held, *self.extras], self.spare)


def is_by_another_compiler(result: Result, build: Build) -> bool:
    """As is a JAX case on `cpu`, whichever TensorFlow is installed."""
    return result.compiler.partition(" ")[0] in set(Compiler) - {build.compiler}


def _with_build(result: Result, build: Build) -> Result:
    """Adds what compiled the case to its platform, as in `cpu@2.21.0` or `cpu@jaxlib-0.10.2`."""
    loaded = result.compiler.partition(",")[0].replace(" ", "-")
    label = loaded if is_by_another_compiler(result, build) else build.label
    return replace(result, platform=f"{result.platform}@{label}")


def _require_loaded(build: Build, results: Sequence[Result]) -> None:
    """Raises `UsageError` unless the workers loaded this very build, and gave it a case."""
    loaded = {each.compiler for each in results if each.compiler}
    if loaded and all(is_by_another_compiler(each, build) for each in results if each.compiler):
        raise UsageError(
            f"{build} compiled none of these cases: {min(loaded)} did. On `cpu` and `gpu`, "
            "--tensorflow is for TensorFlow's cases, and --jaxlib with --platform for JAX's."
        )
    for compiler in (each for each in loaded if each.startswith(f"{build.compiler} ")):
        version, wanted = Version(compiler.partition(",")[0].split()[1]), build.version
        # A wheel from source may give its night another number than its file's name does.
        if version.release != wanted.release or not (build.wheel or version.dev == wanted.dev):
            raise UsageError(
                f"{build} was installed, but the workers loaded {compiler}. Take that copy off "
                "PYTHONPATH."
            )


def _in_other_python(python: Path, job: Job) -> Survey:
    with temporary.folder() as folder:
        # Alone in a folder: beside an installed package lies another TensorFlow.
        Path(folder, "xla_golden").symlink_to(PACKAGE)
        searched = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
        answer = Path(folder, "answer")
        done = subprocess.run(
            [python, "-P", "-m", __name__, answer],
            input=_pickled(job),
            env={**os.environ, "PYTHONPATH": searched},
            capture_output=True,
        )
        if done.returncode:
            raise UsageError(done.stderr.decode(errors="replace").strip()[-3000:] or "it died.")
        found: Survey = pickle.loads(answer.read_bytes())
        return found


def _pickled(value: object) -> bytes:
    """Names paths in a way that every Python can read. 3.13 has their class in another module."""
    pickler = pickle.Pickler(file := io.BytesIO())
    pickler.dispatch_table = {PosixPath: lambda path: (paths.from_text, (str(path),))}
    pickler.dump(value)
    return file.getvalue()


def check(settings: Settings, request: suite.Request, progress: Progress) -> Survey:
    """A job: the check, against the stored snapshots."""
    return Survey([Compiled(each, None) for each in suite.run(settings, request, progress).results])


def survey(
    settings: Settings,
    request: suite.Request,
    progress: Progress,
    timed: bool = False,
    with_ops: bool = False,
) -> Survey:
    """A job: the check on one platform under one config, with fresh snapshots, and maybe times."""
    settings = replace(settings, hlo="off", max_growth={}, snapshot_configs=request.configs)
    with Runner(settings) as runner:
        (setup,) = suite.setups_for(runner, request)
        cases = listing.chosen(runner, request.selection, setup.platform.traces)
        setups.require_working_configs(runner, [setup], cases)
        work = [functools.partial(_compiled, runner, each, setup) for each in cases]
        done = suite.in_parallel(runner, work, request.jobs, "Compiling", progress)
        for position, case in enumerate(cases if timed else ()):
            say = functools.partial(progress, done=position, total=len(cases))
            times = sides.measured(runner, case, setup, with_ops, say)
            done[position] = replace(done[position], times=times)
    return Survey(done)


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
    with runner.scratch() as scratch:
        draft = stored.draft_in(scratch) if stored.path.is_dir() else Folder(scratch / "case")
        task = replace(plan(runner.settings, case, setup, draft), records_faults=False)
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


if __name__ == "__main__":
    try:
        Path(sys.argv[1]).write_bytes(_pickled(pickle.load(sys.stdin.buffer)(no_progress)))
    except XlaGoldenError as refusal:
        sys.exit(str(refusal))
