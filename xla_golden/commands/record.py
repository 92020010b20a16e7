"""`record`."""

from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import suite
from xla_golden.reports import formats, terminal, text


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
    files = output.ReportFiles(
        json=json_file, junit=junit_file, html=html_file, markdown=markdown_file
    )
    settings = options.settings_with(timeout=timeout)
    request = options.request_of(cases, tag, platform, config, jobs, shard)
    with suite.runner_for(settings, request) as runner:
        run = output.run_cases(runner, request, record=True, prune=prune)
    output.show(terminal.render(run.results, traceback, verbose))
    output.show(text.file_summary(run.results))
    files.write(formats.of_run(run))
    output.finish_own(run)
