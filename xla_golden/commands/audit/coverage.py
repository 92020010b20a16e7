"""`audit --coverage`: what the goldens exercise, and what they leave out."""

import functools
from collections.abc import Iterator

from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit.inventory import SUBJECTS, CaseCoverage, Coverage, Inventory
from xla_golden.engine import listing, suite, tracing
from xla_golden.engine.runner import Runner
from xla_golden.errors import CaseError, UsageError
from xla_golden.store.folder import FAILED_RECORD, Folder
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage


def measure(
    settings: Settings, request: suite.Request, progress: suite.Progress = suite.no_progress
) -> Coverage:
    """Counts only recorded cases, since nothing is compared for the others."""
    with Runner(settings) as runner:
        chosen = request.selection.apply(listing.cases(runner, from_models=False))
        progress("Starting", 0, 0)
        outcome = runner.run_in_reference(_offered)
        if outcome.death:
            raise UsageError(f"TensorFlow's kernels cannot be listed: {outcome.death.message}")
        written = {e.id: e for e in listing.in_models(runner)} if settings.models.is_dir() else {}
        work = [functools.partial(_of_case, runner, e, written.get(e.id, e)) for e in chosen]
        cases = suite.in_parallel(runner, work, request.jobs, "Counting", progress)
        return Coverage(outcome.events[0], cases)


def _of_case(runner: Runner, stored: Listing, written: Listing) -> CaseCoverage:
    if stored.error:
        return CaseCoverage(stored.id, error=stored.error)
    if Folder(runner.settings.goldens / stored.id).has(FAILED_RECORD):
        return CaseCoverage(stored.id, skipped="it has no reference")
    outcome = runner.run_in_reference(functools.partial(_exercised, runner.settings, written))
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


def _offered() -> Iterator[Inventory]:
    from xla_golden.frontends.tensorflow import inventory

    enter_stage("listing TensorFlow's kernels")
    yield inventory.offered()


def _exercised(settings: Settings, case: Listing) -> Iterator[Inventory | str]:
    """Yields the stored module's inventory, then the trace's. A string says why there is none."""
    from xla_golden.frontends.tensorflow import inventory

    try:
        golden = Folder(settings.goldens / case.id).golden()
        assert golden is not None
        yield inventory.in_module(golden.lowered)
        if case.file is None:
            yield "no case file gives it"
            return
        with inventory.called_layers() as layers:
            program = tracing.trace(settings, case)
        enter_stage(Stage.LOWERING)
        if program.function is None or program.framework is Framework.JAX:
            return
        lowered = program.lower()
        if (
            lowered == golden.lowered
            or tracing.lowered_snapshot(program, lowered).body == golden.hlo
        ):
            yield inventory.in_trace(program.function, golden.lowered, layers)
        else:
            yield "its program is no longer the recorded one"
    except CaseError as error:
        yield str(error)
