"""`report`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _output as output
from xla_golden.commands import check as running
from xla_golden.commands.bench import cli as benchmarking
from xla_golden.commands.bench import page as bench_page
from xla_golden.commands.bench import report as bench
from xla_golden.commands.bench.measurements import Bench
from xla_golden.engine import shards
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import html, json_report, junit, markdown, table
from xla_golden.verdict.result import Result

FORMATS: dict[str, Callable[[Sequence[Result]], str]] = {
    "text": table.render,
    "json": json_report.render,
    "junit": junit.render,
    "markdown": markdown.render,
    "html": html.render,
}
_BENCH_FORMATS: dict[str, Callable[[Bench], str]] = {
    "text": lambda measured: bench.render(measured) + "\n",
    "json": json_report.render_bench,
    "markdown": bench.render_markdown,
    "html": bench_page.render,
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
    contents = [(output.read(file), str(file)) for file in files]
    if any(json_report.is_bench(content) for content, _ in contents):
        if len(files) > 1 or format_name not in _BENCH_FORMATS:
            raise UsageError(
                f"A benchmark's file is reported alone, as one of: {', '.join(_BENCH_FORMATS)}."
            )
        measured = json_report.parse_bench(*contents[0])
        _deliver(_BENCH_FORMATS[format_name](measured), destination)
        benchmarking.finish(measured)
    results = shards.merged([json_report.parse(*each) for each in contents])
    if not results:
        raise UsageError("The files hold no result, so nothing was checked.")
    _deliver(FORMATS[format_name](results), destination)
    running.finish(results, None, None)


def _deliver(text: str, destination: Path | None) -> None:
    if destination:
        output.write(destination, text)
    else:
        sys.stdout.write(text)
