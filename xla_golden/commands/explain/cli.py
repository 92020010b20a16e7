"""`explain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.explain import report as explanation
from xla_golden.commands.explain import run
from xla_golden.commands.explain.experiments import Limits
from xla_golden.reports import terminal
from xla_golden.verdict.judge import exit_status


def command(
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
    request = options.request_of(cases, tag, platform, config, jobs)
    limits = Limits(time_limit, max_compiles)
    output.clear(json_file)
    output.refuse_stored_files(folder)
    with output.progress_bar() as progress:
        explained = run.explain(settings, request, limits, folder.absolute(), progress)
    results = [each.result for each in explained]
    # The explanation takes the place of each finding's advice.
    bare = [replace(r, findings=tuple(replace(f, remedy="") for f in r.findings)) for r in results]
    output.show(terminal.render(bare))
    for each in explained:
        output.show(f"\n{explanation.render(each)}")
    if json_file:
        output.write(json_file, explanation.render_json(explained))
    raise typer.Exit(130 if explained[-1].interrupted else exit_status(results))
