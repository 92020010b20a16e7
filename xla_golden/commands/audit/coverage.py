"""`audit --coverage`: what the goldens exercise, and what they leave out."""

import functools

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit.inventory import SUBJECTS, CaseCoverage, Coverage
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.store.folder import REFUSAL, Folder
from xla_golden.workers.protocol import Job

_JOBS = "xla_golden.commands.audit.coverage_jobs"


def measure(
    settings: Settings, request: suite.Request, progress: suite.Progress = suite.no_progress
) -> Coverage:
    """Only recorded cases count, since nothing is compared for the others."""
    with Runner(settings) as runner:
        recorded = runner.cases(traced=False)
        if not recorded:
            raise UsageError(f"There is no golden in {settings.goldens}. Run `xla-golden record`.")
        chosen = request.selection.apply(recorded)
        progress("Starting", 0, 0)
        outcome = runner.pool().run(Job(f"{_JOBS}:offered", (), {"XLA_FLAGS": ""}))
        if outcome.death and not outcome.events:
            raise UsageError(f"TensorFlow's kernels cannot be listed: {outcome.death.message}")
        written = {each.id: each for each in runner.cases()} if settings.models.is_dir() else {}
        work = [functools.partial(_of_case, runner, e, written.get(e.id, e)) for e in chosen]
        cases = suite.in_parallel(runner, work, request.jobs, "Counting", progress)
        return Coverage(outcome.events[0], cases)


def _of_case(runner: Runner, stored: Listing, written: Listing) -> CaseCoverage:
    if stored.error:
        return CaseCoverage(stored.id, error=stored.error)
    if Folder(runner.settings.goldens / stored.id).has(REFUSAL):
        return CaseCoverage(stored.id, skipped="it has no reference")
    job = Job(f"{_JOBS}:exercised", (runner.settings, written), {"XLA_FLAGS": ""})
    outcome = runner.pool().run_once(job)
    found = [event for event in outcome.events if not isinstance(event, str)]
    causes = [event for event in outcome.events if isinstance(event, str)]
    cause = outcome.death.message if outcome.death else next(iter(causes), "")
    if not found:
        return CaseCoverage(stored.id, error=cause)
    exercised = {
        subject: frozenset(name for each in found for name in each.get(subject, ()))
        for subject in SUBJECTS
    }
    return CaseCoverage(stored.id, exercised, untraced=cause)
