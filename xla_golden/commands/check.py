"""`check`."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

from xla_golden.cache import tracer
from xla_golden.cases.settings import COSTS, Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.engine import suite, watch
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import formats, terminal
from xla_golden.verdict.result import Result

_WRITTEN = (
    "Note: {} changed during the last two checks, as if a case writes it. "
    "If it was your edit, it has not been checked yet: save a case file."
)


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    shard: options.Shard = None,
    changed: Annotated[
        bool,
        typer.Option(
            "--changed", help="Reuse earlier passes where nothing that a case depends on changed."
        ),
    ] = False,
    watching: Annotated[
        bool, typer.Option("--watch", help="Stay running, and check what each edit touches.")
    ] = False,
    verbose: options.Verbose = False,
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
    files = output.ReportFiles(
        json=json_file, junit=junit_file, html=html_file, markdown=markdown_file
    )
    limits = dict(map(_growth_limit, max_growth or ()))

    def settings() -> Settings:
        found = options.settings_with(timeout=timeout, hlo=hlo and hlo.value)
        if limits and not set(config or ["default"]) & set(found.snapshot_configs):
            raise UsageError(
                "--max-growth compares with a snapshot, and none of these configs keeps one. "
                "List it in the setting snapshot-configs, and record."
            )
        return replace(found, max_growth={**found.max_growth, **limits})

    request = replace(
        options.request_of(cases, tag, platform, config, jobs, shard), changed=changed
    )
    if watching:
        _watch(settings, request, files, traceback, verbose)
        return
    with suite.runner_for(settings(), request) as runner:
        run = output.run_cases(runner, request)
    output.show(terminal.render(run.results, traceback, verbose))
    if any(result.ran_because == tracer.MISSING for result in run.results):
        output.show(f"Nothing can be reused: {tracer.MISSING}.")
    files.write(formats.of_run(run))
    output.finish_own(run)


def _watch(
    settings: Callable[[], Settings],
    request: suite.Request,
    files: output.ReportFiles,
    traceback: bool,
    verbose: bool,
) -> None:
    """Prints each verdict as it comes, until Ctrl-C."""

    def show(result: Result) -> None:
        shown = result if verbose else replace(result, ran_because="")
        output.show(terminal.entry(shown, traceback))

    with contextlib.closing(watch.rounds(settings, request, show)) as rounds:
        for each in rounds:
            if isinstance(run := each.outcome, UsageError):
                output.show(f"Error: {run}")
                files.clear()
            else:
                files.write(formats.of_run(run))
                output.show(terminal.end_of_round(run.results))
            for path in each.written:
                output.show(_WRITTEN.format(os.path.relpath(path)))
            output.show("Waiting for an edit. Ctrl-C stops.")


def _growth_limit(given: str) -> tuple[str, float]:
    found = re.fullmatch(r"(.*)=(\d+\.?\d*)%?", given)
    if not found:
        raise UsageError(f"--max-growth takes COST=PERCENT, such as flops=5, not '{given}'.")
    if found[1] not in COSTS:
        raise UsageError(f"There is no cost '{found[1]}'. {suggestion(found[1], COSTS)}")
    return found[1], float(found[2])
