"""`report`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.cli import output, running
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import html, json_report, junit, markdown, table
from xla_golden.values.result import Result
from xla_golden.workflows import shards

FORMATS: dict[str, Callable[[Sequence[Result]], str]] = {
    "text": table.render,
    "json": json_report.render,
    "junit": junit.render,
    "markdown": markdown.render,
    "html": html.render,
}


def report(
    files: Annotated[list[Path], typer.Argument(help="Result files, as --json writes them.")],
    format_name: Annotated[str, typer.Option("--format", help=f"{', '.join(FORMATS)}.")] = "text",
    destination: Annotated[
        Path | None, typer.Option("--output", help="Write to this file, not the terminal.")
    ] = None,
) -> None:
    """Merge the results of shards and platforms into one report. A missing shard fails."""
    if format_name not in FORMATS:
        raise UsageError(f"There is no format '{format_name}'. {suggestion(format_name, FORMATS)}")
    if destination and destination.resolve() in [file.resolve() for file in files]:
        raise UsageError(f"{destination} is one of the result files. Choose another --output.")
    output.clear(destination)
    results = shards.merged([_read(file) for file in files])
    if not results:
        raise UsageError("The files hold no result, so nothing was checked.")
    if destination:
        output.write(destination, FORMATS[format_name](results))
    else:
        sys.stdout.write(FORMATS[format_name](results))
    running.finish(results, None, None)


def _read(file: Path) -> shards.Run:
    try:
        return json_report.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Check its path.") from error
