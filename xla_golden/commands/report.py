"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _output
from xla_golden.commands.bench import measurements, report
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import json_report
from xla_golden.verdict import runs


def command(
    files: Annotated[list[Path], typer.Argument(help="Result files, as --json writes them.")],
    format_name: Annotated[
        str, typer.Option("--format", help=f"{', '.join(_output.FORMATS)}.")
    ] = "text",
    destination: Annotated[
        Path | None, typer.Option("--output", help="Write to this file, not the terminal.")
    ] = None,
    platform: Annotated[
        list[str] | None,
        typer.Option(
            help="A platform that the files must cover. Repeatable. By default, the platforms and "
            "required targets in the settings of their runs."
        ),
    ] = None,
) -> None:
    """Merge the results of shards and platforms into one report. A missing one fails."""
    if format_name not in _output.FORMATS:
        raise UsageError(
            f"There is no format '{format_name}'. {suggestion(format_name, _output.FORMATS)}"
        )
    if destination and destination.resolve() in [file.resolve() for file in files]:
        raise UsageError(f"{destination} is one of the result files. Choose another --output.")
    _output.clear(destination)
    contents = [(_output.read(file), str(file)) for file in files]
    if any(report.is_bench(content) for content, _ in contents):
        if len(files) > 1 or format_name not in report.FORMATS:
            formats = ", ".join(report.FORMATS)
            raise UsageError(f"A benchmark's file is reported alone, as one of: {formats}.")
        measured = report.parse(*contents[0])
        _output.deliver(report.FORMATS[format_name](measured), format_name, destination)
        raise typer.Exit(measurements.exit_status(measured))
    required = runs.Required(dict.fromkeys(platform, ())) if platform else None
    parsed = [json_report.parse(*each) for each in contents]
    run = runs.merged(parsed, required)
    if not run.results:
        raise UsageError("The files hold no result, so nothing was checked.")
    _output.deliver(_output.FORMATS[format_name](run), format_name, destination)
    _output.finish(run)
