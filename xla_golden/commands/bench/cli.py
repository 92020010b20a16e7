"""`bench`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.bench import page as bench_page
from xla_golden.commands.bench import report as bench_report
from xla_golden.commands.bench import run as command
from xla_golden.commands.bench.estimates import FEWEST_ROUNDS
from xla_golden.commands.bench.measurements import Bench
from xla_golden.engine import suite
from xla_golden.errors import UsageError
from xla_golden.reports import json_report


def bench(
    cases: options.Cases = None,
    tag: options.Tags = None,
    runtime: Annotated[
        list[str] | None,
        typer.Option(
            help="eager, function, xla, pjrt-cpu, litert, onnxruntime, iree and others. "
            "Repeatable. By default, all that are installed for the CPU."
        ),
    ] = None,
    platform: Annotated[
        list[str] | None, typer.Option(help="Only this platform's runtimes. Repeatable.")
    ] = None,
    config: options.Configs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="For every runtime. By default, one a core.")
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=FEWEST_ROUNDS, help="More give narrower intervals.")
    ] = command.Method.rounds,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's --json file. A slow-down of XLA fails.")
    ] = None,
    max_slowdown: Annotated[
        float, typer.Option(min=1, help="The percentage that --baseline still allows.")
    ] = 100 * command.Method.max_slowdown,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Ignored: one worker runs at a time.")
    ] = None,
    timeout: options.Timeout = None,
    json_file: options.Json = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
) -> None:
    """Measure compile time, run time and memory, beside other runtimes."""
    settings = options.settings_with(timeout=timeout)
    selection = options.selection_of(cases, tag)
    request = suite.Request(selection, tuple(platform or ()), tuple(config or ()))
    files = [file for file in (json_file, html_file, markdown_file) if file]
    if baseline and baseline.resolve() in [file.resolve() for file in files]:
        raise UsageError(f"{baseline} is the baseline. Write this run to another file.")
    old = json_report.parse_bench(output.read(baseline), str(baseline)) if baseline else None
    method = command.Method(tuple(runtime or ()), threads, rounds, old, max_slowdown / 100)
    output.clear(*files)
    with output.progress_bar() as progress:
        measured = command.bench(settings, request, method, progress)
    output.show(bench_report.render(measured))
    if json_file:
        output.write(json_file, json_report.render_bench(measured))
    if html_file:
        output.write(html_file, bench_page.render(measured))
    if markdown_file:
        output.write(markdown_file, bench_report.render_markdown(measured))
    finish(measured, gated=old is not None)


def finish(measured: Bench, gated: bool = False) -> None:
    if any(each.failed for each in measured.results):
        raise typer.Exit(1)
    if not any(timing.rounds for each in measured.results for timing in each.timings):
        raise UsageError("Nothing could be timed. The reasons are above.")
    verdicts = {change.verdict for change in measured.changes}
    suspect = any(change.suspect for change in measured.changes)
    if suspect or (gated and not verdicts & {"same", "faster"}):
        raise UsageError(
            "This run or the baseline is too noisy to rule a slow-down out. Measure both with "
            "more --rounds, or with --threads 1."
            if "unsure" in verdicts
            else "No time of XLA's is in both this run and the baseline, so nothing was compared."
        )
    raise typer.Exit(0)
