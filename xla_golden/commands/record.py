"""`record`."""

from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output
from xla_golden.engine import suite
from xla_golden.reports import terminal, text


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    shard: options.Shard = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove goldens without a case.")] = False,
    verbose: options.Verbose = False,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
    traceback: options.Traceback = False,
) -> None:
    """Write or refresh goldens and HLO snapshots, then report what a check would."""
    settings = options.settings_with(timeout=timeout)
    request = options.request_of(cases, tag, platform, config, jobs, shard)
    files = _output.ResultFiles(json_file, junit_file, html_file, markdown_file)
    with _output.progress_bar() as progress:
        run = suite.run(settings, request, progress, record=True, prune=prune)
    _output.show(terminal.render(run.results, traceback, verbose))
    _output.show(text.file_summary(run.results))
    files.write(run)
    _output.finish(run)
