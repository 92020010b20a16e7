"""`bench`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.bench import files, gate, run
from xla_golden.commands.bench import report as bench_report
from xla_golden.commands.bench.estimates import FEWEST_ROUNDS
from xla_golden.errors import UsageError


def command(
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
    ] = run.Method.rounds,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's --json file. A slow-down of XLA fails.")
    ] = None,
    max_slowdown: Annotated[
        float, typer.Option(min=1, help="The percentage that --baseline still allows.")
    ] = 100 * run.Method.max_slowdown,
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
    request = options.request_of(cases, tag, platform, config)
    paths = {"json": json_file, "html": html_file, "markdown": markdown_file}
    if baseline and baseline.resolve() in [file.resolve() for file in paths.values() if file]:
        raise UsageError(f"{baseline} is the baseline. Write this run to another file.")
    old = files.parse(output.read(baseline), str(baseline)) if baseline else None
    method = run.Method(tuple(runtime or ()), threads, rounds, old, max_slowdown / 100)
    output.clear(*paths.values())
    with output.progress_bar() as progress:
        measured = run.bench(settings, request, method, progress)
    output.show(bench_report.render(measured))
    for name, path in paths.items():
        if path:
            output.write(path, files.FORMATS[name](measured), name)
    raise typer.Exit(gate.exit_status(measured))
