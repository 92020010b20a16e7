"""`audit`: proves that the goldens can fail."""

import functools

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit.trials import CaseAudit, Trial
from xla_golden.engine import suite
from xla_golden.engine.events import Skip
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.numerics.compare import PRECISIONS, Precision
from xla_golden.numerics.generate import seed_of
from xla_golden.store.folder import REFUSAL, Folder
from xla_golden.workers.protocol import Job

_JOB = "xla_golden.commands.audit.planting:plant_faults"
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
        listings = runner.cases(traced=False)
        if not listings:
            raise UsageError(f"There is no golden in {settings.goldens}. Run `xla-golden record`.")
        chosen = request.selection.apply(listings)
        progress("Starting", 0, 0)
        runner.require_interpreter()
        setups = suite.setups_for(runner, request) if request.platforms or request.configs else []
        precisions = [setup.target.precision for setup in setups]
        precision = max(precisions, key=PRECISIONS.index, default=PRECISIONS[0])
        work = [functools.partial(_audit_case, runner, e, precision, faults, seed) for e in chosen]
        return suite.in_parallel(runner, work, request.jobs, "Auditing", progress)


def _audit_case(
    runner: Runner, listing: Listing, precision: Precision, faults: int, seed: int
) -> CaseAudit:
    folder = Folder(runner.settings.goldens / listing.id)
    if listing.error:
        return CaseAudit(listing.id, error=listing.error)
    if folder.has(REFUSAL):
        return CaseAudit(listing.id, skipped="it has no reference")
    tried: list[Trial | None] = []
    for _ in range(_MOST_DEATHS):
        wanted = faults - sum(trial is not None for trial in tried)
        own_seed = seed_of(listing.id, str(seed))
        arguments = folder, runner.settings.root, precision, own_seed, len(tried), wanted
        outcome = runner.pool().run_once(Job(_JOB, arguments, {"XLA_FLAGS": ""}))
        if errors := [event for event in outcome.events if isinstance(event, str)]:
            return CaseAudit(listing.id, error=errors[0])
        if skips := [event for event in outcome.events if isinstance(event, Skip)]:
            return CaseAudit(listing.id, skipped=skips[0].reason)
        tried += outcome.events
        if outcome.death is None:
            break
        if "planted" not in outcome.stage:
            return CaseAudit(listing.id, error=outcome.death.message)
        tried.append(None)  # a wrong size can abort the interpreter; go on with the next fault
    return CaseAudit(listing.id, tuple(filter(None, tried)), tried.count(None))
