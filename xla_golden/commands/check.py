"""`record` and `check`."""

import enum
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.cases.settings import COSTS
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import suite
from xla_golden.engine.shards import Shard, Split
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import html, json_report, junit, markdown, terminal, text
from xla_golden.verdict.result import Result


class HloMode(enum.StrEnum):
    strict = enum.auto()
    warn = enum.auto()
    off = enum.auto()


def record(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    shard: options.Shard = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove goldens without a case.")] = False,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
    traceback: options.Traceback = False,
) -> None:
    """Write or refresh goldens and HLO snapshots, then report what a check would."""
    settings = options.settings_with(timeout=timeout)
    selection = options.selection_of(cases, tag)
    part = None if shard is None else Shard.parse(shard)
    request = suite.Request(selection, tuple(platform or ()), tuple(config or ()), jobs, part)
    output.clear(json_file, junit_file, html_file, markdown_file)
    with output.progress_bar() as progress:
        run = suite.record(settings, request, progress, prune)
    output.show(terminal.render(run.results, traceback))
    output.show(text.file_summary(run.results))
    finish(run.results, json_file, junit_file, run.split, html_file, markdown_file)


def check(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    shard: options.Shard = None,
    hlo: Annotated[
        HloMode | None, typer.Option(help="Whether an HLO change fails, warns or is ignored.")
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
    selection = options.selection_of(cases, tag)
    part = None if shard is None else Shard.parse(shard)
    request = suite.Request(selection, tuple(platform or ()), tuple(config or ()), jobs, part)
    output.clear(json_file, junit_file, html_file, markdown_file)
    with output.progress_bar() as progress:
        run = suite.check(settings, request, progress)
    output.show(terminal.render(run.results, traceback))
    finish(run.results, json_file, junit_file, run.split, html_file, markdown_file)


def _growth_limit(given: str) -> tuple[str, float]:
    found = re.fullmatch(r"(.*)=(\d+\.?\d*)%?", given)
    if not found:
        raise UsageError(f"--max-growth takes COST=PERCENT, such as flops=5, not '{given}'.")
    if found[1] not in COSTS:
        raise UsageError(f"There is no cost '{found[1]}'. {suggestion(found[1], COSTS)}")
    return found[1], float(found[2])


def finish(
    results: Sequence[Result],
    json_file: Path | None,
    junit_file: Path | None,
    split: Split | None = None,
    html_file: Path | None = None,
    markdown_file: Path | None = None,
) -> None:
    if json_file:
        output.write(json_file, json_report.render(results, split))
    if junit_file:
        output.write(junit_file, junit.render(results))
    if html_file:
        output.write(html_file, html.render(results))
    if markdown_file:
        output.write(markdown_file, markdown.render(results))
    if split and not results:  # more shards than cases
        output.show(f"Shard {split.index}/{split.count} had nothing to check.")
        raise typer.Exit(0)
    if (status := suite.exit_status(results)) == 2:
        raise UsageError("Every case was skipped, so nothing was checked. The reasons are above.")
    raise typer.Exit(status)
