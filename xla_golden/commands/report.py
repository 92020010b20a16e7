"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.bench import measurements
from xla_golden.commands.bench import report as bench
from xla_golden.errors import UsageError
from xla_golden.reports import json_report
from xla_golden.reports.formats import Format, of_run
from xla_golden.verdict import runs


def command(
    files: Annotated[list[Path], typer.Argument(help="Result files, as --json writes them.")],
    format_name: Annotated[str, typer.Option("--format", help=f"{', '.join(Format)}.")] = "text",
    destination: options.Output = None,
    platform: Annotated[
        list[str] | None,
        typer.Option(
            help="A platform that the files must cover. Repeatable. By default, the platforms and "
            "required targets in the settings of their runs."
        ),
    ] = None,
) -> None:
    """Merge the results of shards and platforms into one report. A missing one fails."""
    if destination and destination.resolve() in [file.resolve() for file in files]:
        raise UsageError(f"{destination} is one of the result files. Choose another --output.")
    output.clear(destination)
    contents = [(output.read(file), str(file)) for file in files]
    if any(bench.is_bench(content) for content, _ in contents):
        if len(files) > 1:
            raise UsageError("A benchmark's file is reported alone. Give only that.")
        measured = bench.parse(*contents[0])
        output.deliver(bench.of_bench(measured), format_name, destination)
        raise typer.Exit(measurements.exit_status(measured))
    required = runs.Required(dict.fromkeys(platform, ())) if platform else None
    run = runs.merged([json_report.parse(*each) for each in contents], required)
    if not run.results:
        raise UsageError("The files hold no result, so nothing was checked.")
    output.deliver(of_run(run), format_name, destination)
    output.finish(run)
