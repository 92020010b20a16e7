"""`doctor`: which platforms this machine can run."""

import functools
import textwrap
from dataclasses import asdict, dataclass
from typing import Annotated

import typer

from xla_golden.backends import flags, registry
from xla_golden.backends.base import Target
from xla_golden.cases.settings import Config, Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.reports import json_report
from xla_golden.reports.text import printable


@dataclass(frozen=True)
class Diagnosis:
    platform: str
    #: None if it does not work here.
    target: Target | None
    #: Why not, and what to install.
    problem: str = ""


def command(
    platform: Annotated[
        list[str] | None,
        typer.Option("--platform", help="Only these, and exit with 2 unless all of them work."),
    ] = None,
    json_file: options.Json = None,
) -> None:
    """Say which platforms this machine can run, and what the others need."""
    _output.clear(json_file)
    with _output.progress_bar() as progress:
        found = _examine(options.settings_with(), tuple(platform or ()), progress)
    width = max(len(each.platform) for each in found)
    for each in found:
        head, _, rest = _described(each).partition("\n")
        _output.show(printable(f"{each.platform:{width}}  {head}"))
        if rest:
            _output.show(printable(textwrap.indent(rest, "    ")))
    if given := flags.user_flags():
        _output.show(printable(f"Note: XLA_FLAGS={given}"))
    if json_file:
        rows = [{**asdict(each), "available": each.target is not None} for each in found]
        _output.write(json_file, json_report.document({"platforms": rows}))
    raise typer.Exit(2 if platform and not all(each.target for each in found) else 0)


def _described(diagnosis: Diagnosis) -> str:
    if not (target := diagnosis.target):
        return f"no   {diagnosis.problem}"
    facts = [target.compiler, f"{target.precision} precision" if target.runs else "compiles only"]
    return "yes  " + ", ".join([*facts, *([f"target {target.name}"] if target.name else [])])


def _examine(
    settings: Settings,
    platforms: tuple[str, ...] = (),
    progress: suite.Progress = suite.no_progress,
) -> list[Diagnosis]:
    """Starts each platform and has it compile a small program, exactly as a check would."""
    known = registry.names(settings)
    for name in platforms:
        if name not in known:
            registry.platform_named(name, settings)
    with Runner(settings) as runner:
        work = [functools.partial(_diagnosis, runner, name) for name in platforms or known]
        return suite.in_parallel(runner, work, None, "Trying platforms", progress)


def _diagnosis(runner: Runner, name: str) -> Diagnosis:
    try:
        platform = registry.platform_named(name, runner.settings)
        return Diagnosis(name, runner.set_up(platform, Config()).target)
    except UsageError as error:
        problem = str(error).removeprefix(f"Platform '{name}' is not available: ")
        return Diagnosis(name, None, problem.strip())
