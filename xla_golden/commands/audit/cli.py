"""`audit`: proves that the goldens can fail."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output
from xla_golden.commands.audit import coverage as covering
from xla_golden.commands.audit import planting
from xla_golden.commands.audit import report as audit_report
from xla_golden.commands.audit.faults import LOCAL_KINDS
from xla_golden.commands.audit.report import CaseAudit, Trial
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.numerics.compare import ALL_PRECISIONS, Precision
from xla_golden.numerics.generate import seed_of
from xla_golden.store.folder import FAILED_RECORD, Folder

_MOST_DEATHS = 5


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
        audits = _audit(settings, request, faults, seed, progress)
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
    _output.show(covering.render(measured, verbose))
    if json_file:
        _output.write(json_file, covering.render_json(measured))
    if all(each.skipped for each in measured.cases):
        raise UsageError("Every case was skipped, so nothing was counted.")
    return int(any(each.error for each in measured.cases))


def _audit(
    settings: Settings,
    request: suite.Request,
    faults: int,
    seed: int,
    progress: suite.Progress = suite.no_progress,
) -> list[CaseAudit]:
    """Uses the budgets of the least precise platform that was asked for; by default, full."""
    with Runner(settings) as runner:
        chosen = request.selection.apply(listing.cases(runner, from_models=False))
        progress("Starting", 0, 0)
        runner.require_interpreter()
        setups = suite.setups_for(runner, request) if request.platforms or request.configs else []
        precisions = [setup.target.precision for setup in setups]
        precision = max(precisions, key=ALL_PRECISIONS.index, default=ALL_PRECISIONS[0])
        work = [functools.partial(_audit_case, runner, e, precision, faults, seed) for e in chosen]
        return suite.in_parallel(runner, work, request.jobs, "Auditing", progress)


def _audit_case(
    runner: Runner, case: Listing, precision: Precision, faults: int, seed: int
) -> CaseAudit:
    folder = Folder(runner.settings.goldens / case.id)
    if case.error:
        return CaseAudit(case.id, error=case.error)
    if folder.has(FAILED_RECORD):
        return CaseAudit(case.id, skipped="it has no reference")
    if not folder.has_data():
        return CaseAudit(case.id, skipped="it has no data")
    tried: list[Trial | None] = []
    for _ in range(_MOST_DEATHS):
        planted = [t for t in tried if t is None or t.kind not in LOCAL_KINDS]
        wanted = faults - sum(trial is not None for trial in planted)
        own_seed = seed_of(case.id, str(seed))
        job = functools.partial(
            planting.plant_faults,
            case.id,
            runner.settings,
            precision,
            own_seed,
            len(planted),
            wanted,
        )
        outcome = runner.run_in_reference(job)
        for event in outcome.events:
            if isinstance(event, CaseAudit):
                return event
            tried.append(event)
        if outcome.death is None:
            break
        if outcome.stage != planting.RUNNING_A_FAULT:
            return CaseAudit(case.id, error=outcome.death.message)
        tried.append(None)  # a wrong size can abort the interpreter; go on with the next fault
    return CaseAudit(case.id, tuple(filter(None, tried)), tried.count(None))
