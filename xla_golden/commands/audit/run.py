"""`audit`: proves that the goldens can fail."""

import functools

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit import planting
from xla_golden.commands.audit.faults import LOCAL_KINDS
from xla_golden.commands.audit.trials import CaseAudit, Trial
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.numerics.compare import ALL_PRECISIONS, Precision
from xla_golden.numerics.generate import seed_of
from xla_golden.store.folder import FAILED_RECORD, Folder

_MOST_DEATHS = 5


def audit(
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
