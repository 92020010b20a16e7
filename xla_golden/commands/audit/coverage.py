"""`audit --coverage`: what the goldens exercise, and what they leave out."""

import functools
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from xla_golden.cases.case import Listing
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.engine import listing, suite, tracing
from xla_golden.engine.runner import Runner
from xla_golden.errors import CaseError, UsageError
from xla_golden.reports.text import printable
from xla_golden.store.folder import FAILED_RECORD, Folder
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

#: The things that are counted, by their key in JSON.
SUBJECTS = {
    "ops": "TensorFlow ops",
    "opcodes": "HLO opcodes",
    "dtypes": "dtypes",
    "layers": "Keras layers",
}

#: Names, by subject.
Inventory = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class CaseCoverage:
    case: str
    exercised: Inventory = field(default_factory=dict)
    #: Why only its stored module was counted, and not its traced graph or its layers.
    untraced: str = ""
    #: Why it has no reference, and so covers nothing.
    skipped: str = ""
    error: str = ""


@dataclass(frozen=True)
class Tally:
    #: The cases that exercise each name.
    covered: Mapping[str, tuple[str, ...]]
    missing: tuple[str, ...]

    @property
    def total(self) -> int:
        return len(self.covered) + len(self.missing)

    @property
    def percent(self) -> float:
        return 100 * len(self.covered) / self.total if self.total else 0.0


@dataclass(frozen=True)
class Coverage:
    #: All that this TensorFlow and Keras offer.
    offered: Inventory
    cases: Sequence[CaseCoverage]

    def tally(self, subject: str) -> Tally:
        users = {
            name: tuple(each.case for each in self.cases if name in each.exercised.get(subject, ()))
            for name in sorted(self.offered[subject])
        }
        return Tally(
            {name: cases for name, cases in users.items() if cases},
            tuple(name for name, cases in users.items() if not cases),
        )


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


def render(coverage: Coverage, verbose: bool = False) -> str:
    """What is left out is always listed; with `verbose`, what is exercised is too."""
    lines, totals = [], []
    for subject, title in SUBJECTS.items():
        tally = coverage.tally(subject)
        if verbose:
            lines += _listed(f"{title} exercised", tally.covered)
        lines += _listed(f"{title} not exercised", tally.missing)
        totals.append(f"{title:15}{len(tally.covered):4} of {tally.total:3}{tally.percent:7.1f}%")
    for each in coverage.cases:
        if each.error:
            lines.append(f"{each.case}: error: {each.error}")
        elif each.untraced:
            lines.append(f"{each.case}: only its stored module counts: {each.untraced}")
    counted = sum(bool(each.exercised) for each in coverage.cases)
    skipped = sum(bool(each.skipped) for each in coverage.cases)
    last = f"Cases counted: {counted}. Left out for having no reference: {skipped}."
    return printable("\n".join([*lines, *totals, last]))


def render_json(coverage: Coverage) -> str:
    tallies = {subject: coverage.tally(subject) for subject in SUBJECTS}
    report = {
        "schema": 1,
        "coverage": {
            subject: {"total": tally.total, "percent": tally.percent, **asdict(tally)}
            for subject, tally in tallies.items()
        },
        "results": [
            {"case": e.case, "untraced": e.untraced, "skipped": e.skipped, "error": e.error}
            for e in coverage.cases
        ],
    }
    return json.dumps(report, indent=2) + "\n"


def _listed(heading: str, names: Iterable[str]) -> list[str]:
    body = textwrap.wrap(" ".join(names) or "(none)", 96, break_on_hyphens=False)
    return [f"{heading}:", *(f"    {line}" for line in body), ""]
