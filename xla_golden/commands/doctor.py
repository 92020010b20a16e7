"""`doctor`: which platforms this machine can run."""

import functools
import textwrap
from dataclasses import asdict
from typing import Annotated

import typer

from xla_golden.backends import flags, registry
from xla_golden.backends.base import Target
from xla_golden.cases.settings import Config
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.reports import json_report


def command(
    platform: Annotated[
        list[str] | None, typer.Option(help="Only these, and exit with 2 unless all of them work.")
    ] = None,
    json_file: options.Json = None,
) -> None:
    """Say which platforms this machine can run, and what the others need."""
    output.clear(json_file)
    settings = options.settings_with()
    known = registry.names(settings)
    for name in (each for each in platform or () if each not in known):
        registry.platform_named(name, settings)  # raises, with a suggestion
    names, rows = list(platform or known), []
    with output.progress_bar() as progress, Runner(settings) as runner:
        work = [functools.partial(_start, runner, name) for name in names]
        found = suite.in_parallel(runner, work, None, "Trying platforms", progress)
    for name, (target, problem) in zip(names, found, strict=True):
        head, _, rest = (_described(target) if target else f"no   {problem}").partition("\n")
        line = f"{name:{max(map(len, names))}}  {head}"
        output.show(f"{line}\n{textwrap.indent(rest, '    ')}".rstrip())
        row = {"platform": name, "target": target and asdict(target), "problem": problem}
        rows.append({**row, "available": target is not None})
    if given := flags.user_flags():
        output.show(f"Note: XLA_FLAGS={given}")
    if json_file:
        output.write(json_file, json_report.dumps({"platforms": rows}))
    raise typer.Exit(2 if platform and not all(target for target, _ in found) else 0)


def _described(target: Target) -> str:
    facts = [target.compiler, f"{target.precision} precision" if target.runs else "compiles only"]
    return "yes  " + ", ".join([*facts, *([f"target {target.name}"] if target.name else [])])


def _start(runner: Runner, name: str) -> tuple[Target | None, str]:
    """Has the platform compile a small program, as a check would. Or says what to install."""
    try:
        return runner.set_up(registry.platform_named(name, runner.settings), Config()).target, ""
    except UsageError as error:
        return None, str(error).removeprefix(f"Platform '{name}' is not available: ").strip()
