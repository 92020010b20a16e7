"""`capture`: saves a command in the settings, and records what it compiles."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.capturing.spool import LeftOut
from xla_golden.cases.captures import Capture
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import NAME
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.capture import saving
from xla_golden.commands.init import cli as init
from xla_golden.engine import captures, listing, setups, suite
from xla_golden.errors import UsageError
from xla_golden.reports import formats, terminal, text


def command(
    name: Annotated[str, typer.Argument(help="Starts the ids of the cases.")],
    words: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: -- pytest tests")
    ],
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Store the real inputs, weights and constants.")
    ] = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    verbose: options.Verbose = False,
    json_file: options.Json = None,
    traceback: options.Traceback = False,
) -> None:
    """Run a command, and record what it compiles. `check` and `record` will run it again."""
    files = output.ReportFiles(json=json_file)
    if not re.fullmatch(NAME, name):
        raise UsageError(f"A capture cannot be called '{name}'. Use letters, digits, - and _.")
    settings = options.settings_with(timeout=timeout)
    capture = replace(
        settings.captures.get(name) or Capture(name, ()),
        command=saving.to_commit(words, settings.root),
        folder=os.path.relpath(Path.cwd(), settings.root),
        keep_data=keep_data,
    )
    settings = replace(settings, captures={**settings.captures, name: capture})
    listing.require_own_ids(settings, capture)
    path = settings.root / "pyproject.toml"
    saving.with_capture(path, capture)  # only to see that it can, before the command has run
    request = suite.Request(Selection((f"{name}/",)), jobs=jobs)
    if not any(platform.traces for platform, _ in setups.pairs(settings, (), ())):
        request = replace(request, platforms=("cpu", *settings.platforms))
    with suite.runner_for(settings, request) as runner:
        runner.pool()  # so that the reference is imported while the command runs
        found = runner.captured(capture, shown=True)
        output.show("\n".join(_summary(capture, found)))
        if not any(each.captured for each in found.listings):
            raise UsageError(_why_nothing(name, found))
        with output.writing(path):
            if content := saving.with_capture(path, capture):
                path.write_bytes(content)
        init.set_up(settings)
        run = output.run_cases(runner, request, record=True)
    output.show(terminal.render(run.results, traceback, verbose))
    changes = text.file_summary(run.results)
    output.show(changes if verbose else changes.splitlines()[-1])
    files.write(formats.of_run(run))
    output.finish_own(run)


def _summary(capture: Capture, found: captures.Found) -> Iterator[str]:
    kept = sum(bool(each.captured) for each in found.listings)
    total = kept + sum(map(len, found.left_out.values()))
    yield f"The command ran {text.counted(total, 'program')}. Kept {kept}."
    for reason, programs in found.left_out.items():
        yield f"Left out {len(programs)}: {reason.value.format_map(vars(capture))}."
        for each in programs if reason is LeftOut.UNUSABLE else ():
            yield f"  {capture.name}/{each.stem}: {each.problem}"


def _why_nothing(name: str, found: captures.Found) -> str:
    if found.failure:
        return f"Nothing was captured or saved, since {found.failure}."
    if found.left_out:
        return (
            "Nothing was captured or saved: every program was left out. To keep small ones too, "
            f"add to pyproject.toml:\n[tool.xla-golden.captures.{name}]\nmin-ops = 1"
        )
    return (
        "Nothing was captured or saved: the command ran nothing with jax.jit or jit_compile=True. "
        "Python must not be started with -E, -I or -S, or without its environment variables."
    )
