"""`check`."""

import re
from dataclasses import replace
from typing import Annotated

import typer

from xla_golden.cases.settings import COSTS
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import suite
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import terminal


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    shard: options.Shard = None,
    hlo: Annotated[
        options.HloMode | None,
        typer.Option(help="Whether an HLO change fails, warns or is ignored."),
    ] = None,
    max_growth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COST=PERCENT",
            help=f"Fail if a cost grows by more, whatever --hlo is: {', '.join(COSTS)}.",
        ),
    ] = None,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
    traceback: options.Traceback = False,
) -> None:
    """Recompile, and compare outputs and HLO with the goldens. Changes no golden."""
    settings = options.settings_with(timeout=timeout, hlo=hlo and hlo.value)
    limits = dict(map(_growth_limit, max_growth or ()))
    if limits and not set(config or ["default"]) & set(settings.snapshot_configs):
        raise UsageError(
            "--max-growth compares with a snapshot, and none of these configs keeps one. "
            "List it in the setting snapshot-configs, and record."
        )
    settings = replace(settings, max_growth={**settings.max_growth, **limits})
    request = options.request_of(cases, tag, platform, config, jobs, shard)
    files = output.ResultFiles(json_file, junit_file, html_file, markdown_file)
    with output.progress_bar() as progress:
        run = suite.run(settings, request, progress)
    output.show(terminal.render(run.results, traceback))
    files.write(run)
    output.finish(run)


def _growth_limit(given: str) -> tuple[str, float]:
    found = re.fullmatch(r"(.*)=(\d+\.?\d*)%?", given)
    if not found:
        raise UsageError(f"--max-growth takes COST=PERCENT, such as flops=5, not '{given}'.")
    if found[1] not in COSTS:
        raise UsageError(f"There is no cost '{found[1]}'. {suggestion(found[1], COSTS)}")
    return found[1], float(found[2])
