"""`audit`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output
from xla_golden.commands.audit import coverage as covering
from xla_golden.commands.audit import coverage_report as coverage_report
from xla_golden.commands.audit import report as audit_report
from xla_golden.commands.audit import run as auditing
from xla_golden.engine import suite
from xla_golden.errors import UsageError


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    faults: Annotated[int, typer.Option(min=1, help="Faults to plant in each case.")] = 18,
    seed: Annotated[int, typer.Option(help="Chooses which faults.")] = 0,
    min_caught: Annotated[
        float, typer.Option(min=0, max=100, help="Exit with 1 below this percentage.")
    ] = 0,
    coverage: Annotated[
        bool,
        typer.Option("--coverage", help="Plant nothing; count the ops and layers exercised."),
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List every fault, or all that is exercised.")
    ] = False,
    json_file: options.Json = None,
) -> None:
    """Plant small faults in the stored modules, and count those that the goldens catch."""
    _output.clear(json_file)
    settings = options.settings_with(timeout=timeout)
    request = options.request_of(cases, tag, platform, config, jobs)
    if coverage and (min_caught or platform or config):
        raise UsageError(
            "--coverage plants no fault and runs on no platform. "
            "Leave out --min-caught, --platform and --config."
        )
    if coverage:
        raise typer.Exit(_coverage(settings, request, verbose, json_file))
    with _output.progress_bar() as progress:
        audits = auditing.audit(settings, request, faults, seed, progress)
    _output.show(audit_report.render(audits, verbose))
    if json_file:
        _output.write(json_file, audit_report.render_json(audits, seed))
    if all(each.skipped for each in audits):
        raise UsageError("Every case was skipped, so nothing was audited.")
    failed = any(each.error for each in audits) or audit_report.total(audits).percent < min_caught
    raise typer.Exit(int(failed))


def _coverage(
    settings: Settings, request: suite.Request, verbose: bool, json_file: Path | None
) -> int:
    with _output.progress_bar() as progress:
        measured = covering.measure(settings, request, progress)
    _output.show(coverage_report.render(measured, verbose))
    if json_file:
        _output.write(json_file, coverage_report.render_json(measured))
    if all(each.skipped for each in measured.cases):
        raise UsageError("Every case was skipped, so nothing was counted.")
    return int(any(each.error for each in measured.cases))
