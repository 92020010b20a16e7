"""`explain`, and the entry point of the scripts that it writes."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.explain import report as explanation
from xla_golden.commands.explain import run as command
from xla_golden.commands.explain.experiments import Limits
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.reports import terminal


def explain(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    time_limit: Annotated[
        float, typer.Option(min=0, help="Seconds for a case, after which the reduction stops.")
    ] = Limits.seconds,
    max_compiles: Annotated[
        int, typer.Option(min=0, help="Compiles for a case, after which the reduction stops.")
    ] = Limits.compiles,
    folder: Annotated[Path, typer.Option("--output", help="The folder for reproducers.")] = Path(
        "xla-explain"
    ),
    json_file: options.Json = None,
) -> None:
    """Find where a failing case goes wrong: the stage, the pass, the layer and a reproducer."""
    settings = options.settings_with(timeout=timeout)
    selection = options.selection_of(cases, tag)
    request = suite.Request(selection, tuple(platform or ()), tuple(config or ()), jobs)
    limits = Limits(time_limit, max_compiles)
    output.clear(json_file)
    with output.progress_bar() as progress:
        explained = command.explain(settings, request, limits, folder.absolute(), progress)
    results = [each.result for each in explained]
    # The explanation takes the place of each finding's advice.
    bare = [replace(r, findings=tuple(replace(f, remedy="") for f in r.findings)) for r in results]
    output.show(terminal.render(bare))
    for each in explained:
        output.show(f"\n{explanation.render(each)}")
    if json_file:
        output.write(json_file, explanation.render_json(explained))
    raise typer.Exit(130 if explained[-1].interrupted else suite.exit_status(results))


def show_fault(script: Path, platform: str) -> None:
    """Holds the case in `script` against the interpreter, and exits as a check would."""
    folder = script.resolve().parent
    try:
        with (
            tempfile.TemporaryDirectory() as goldens,
            Runner(Settings(folder, folder, Path(goldens), (platform,), hlo="off")) as runner,
        ):
            (setup,) = suite.setups_for(runner, suite.Request())
            runner.require_interpreter()
            listing = next(each for each in runner.cases() if each.file == script.name)
            result = runner.check(listing, setup, recorded=runner.record(listing))
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    output.show(terminal.render([result]))
    sys.exit(suite.exit_status([result]))
