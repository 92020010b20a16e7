"""Confirms what a variant shows, reduces it, and groups it with others of the same cause."""

import functools
import itertools
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Known, covers
from xla_golden.commands.explain import blame, reproducer, samples
from xla_golden.commands.explain.cli import COMPILER_FAULTS, explain_sample
from xla_golden.commands.explain.experiments import (
    Experiments,
    Limits,
    Reduction,
    same_failure,
)
from xla_golden.commands.explain.samples import Sample, Symptom
from xla_golden.commands.hunt import undefined
from xla_golden.commands.hunt.causes import Cause, Failure, Signs, failure_of
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import no_progress
from xla_golden.engine.task import Setup, plan
from xla_golden.store.folder import Folder
from xla_golden.verdict import declared

#: For each fault. A declared one is only needed for its cause.
_LIMITS, _FOR_DECLARED = Limits(60, 150), Limits(20, 80)
#: After so many variants of one cause, others that look like them are no longer reduced.
_ENOUGH = 2


@dataclass(frozen=True)
class Suspect:
    """A variant that failed once."""

    case: Listing
    setup: Setup
    sample: Sample
    symptom: Symptom
    #: Its module, if that was split over several devices.
    split: bytes = b""


@dataclass
class Fault:
    cause: Cause
    #: The golden that its first variant came from, or that declares it.
    case: str
    platform: str
    message: str
    known: Known | None = None
    variants: int = 1


@dataclass
class _Trial(Experiments):
    """Experiments that end early once the hunt does."""

    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def exhausted(self) -> bool:
        return self.stop.is_set() or super().exhausted

    def admits(self, sample: Sample) -> bool:
        """A cut can bring in what is undefined, such as a division by zero."""
        return not self.ask(undefined.in_sample, sample)

    def errors_under(self, failure: Failure, flag: str) -> blame.Errors:
        stays = self.exhausted or self.attempt(failure.sample, [flag])
        return {(failure.symptom.kind, None)} if stays else set()


@dataclass
class Triage:
    """Takes one suspect at a time."""

    runner: Runner
    #: All the project's goldens, for the faults that they declare.
    recorded: Sequence[Listing]
    folder: Path
    faults: list[Fault] = field(default_factory=list)
    #: How many suspects were not seen to fail again.
    unconfirmed: int = 0
    stop: threading.Event = field(default_factory=threading.Event)
    _declared: dict[object, Cause | None] = field(default_factory=dict)

    def take(self, suspect: Suspect) -> None:
        trial, symptom = self._trial(suspect.case, suspect.setup, _LIMITS), suspect.symptom
        module = suspect.split or suspect.sample.lowered.module
        if not (sample := trial.ask(blame.with_module, suspect.sample, module)):
            self.unconfirmed += 1
        elif not self._counted(trial, failure_of(trial, sample, symptom), _ENOUGH):
            if again := next(
                filter(None, (trial.attempt_once(sample, fresh=True) for _ in "ab")), None
            ):
                self._confirmed(trial, sample, again)
            else:
                self.unconfirmed += 1

    def _confirmed(self, trial: _Trial, sample: Sample, symptom: Symptom) -> None:
        failure = _reduced(trial, sample, symptom)
        if self._counted(trial, failure, 1):
            return
        sample, symptom, signs = failure.sample, failure.symptom, failure.signs
        platform = trial.setup.platform.name
        for case, known, cause in self._declared_like(trial.setup, signs):
            if cause.explains(failure, trial):
                self.faults.append(Fault(cause, case, platform, symptom.message, known))
                return
        name = re.sub(r"\W", "_", "_".join([symptom.kind, *signs.ops[:3]]))
        folders = (self.folder / f"{name}_{number}" for number in itertools.count(1))
        folder = next(each for each in folders if not each.exists())
        alone = self._trial(trial.listing, trial.setup, _LIMITS)
        errors_under = functools.partial(alone.errors_under, failure)
        found = explain_sample(alone, sample, symptom.kind, folder, errors_under, set(), symptom)[0]
        self.faults.append(Fault(Cause(signs, found), trial.listing.id, platform, symptom.message))

    def _trial(self, case: Listing, setup: Setup, limits: Limits) -> _Trial:
        settings = self.runner.settings
        made = _Trial(self.runner, settings, case, setup, limits, no_progress, stop=self.stop)
        made.shares_workers = True
        return made

    def _counted(self, trial: _Trial, failure: Failure, least: int) -> bool:
        """Adds it to a group of at least so many whose cause explains it."""
        for fault in self.faults:
            if fault.variants >= least and fault.cause.explains(failure, trial):
                fault.variants += 1
                return True
        return False

    def _declared_like(self, setup: Setup, signs: Signs) -> Iterator[tuple[str, Known, Cause]]:
        """Yields each case that declares a fault of this kind in these ops, with its cause.

        Each is tried with the XLA of `setup`, whichever framework traced it.
        """
        mesh = self.runner.settings.all_configs["mesh-4"]
        own = replace(setup, config=mesh) if signs.is_partitioned else setup
        tried = set[str]()
        for case, text in self._declaring_cases:
            task = plan(self.runner.settings, case, own)
            as_module = replace(task.owed, platform=reproducer.platform_for_modules(own))
            in_force = [
                known
                for owed in (task.owed, as_module)
                for known in declared.in_force(owed, own.ran_on.toolchain)
            ]
            for known in (
                e for e in in_force if e.kind == signs.kind and e.kind in COMPILER_FAULTS
            ):
                if known.reason in tried or not all(f" {opcode}(" in text for opcode in signs.ops):
                    continue
                tried.add(known.reason)
                if (key := (case.id, known, task.setup.stem)) not in self._declared:
                    self._declared[key] = self._cause_in(case, task.setup, known)
                if cause := self._declared[key]:
                    yield case.id, known, cause

    @functools.cached_property
    def _declaring_cases(self) -> list[tuple[Listing, str]]:
        """Each with its HLO. The shortest come first, which are quickest to reduce."""
        goldens, cases = self.runner.settings.goldens, self.recorded
        found = [(e, Folder(goldens / e.id).lowered_text()) for e in cases if e.declarations.known]
        return sorted(found, key=lambda each: len(each[1]))

    def _cause_in(self, case: Listing, setup: Setup, known: Known) -> Cause | None:
        trial = self._trial(case, setup, _FOR_DECLARED)
        if not (whole := trial.ask(samples.whole_program, self.runner.settings, case, None)):
            return None
        for sample in blame.every_split(trial, whole):
            if (symptom := trial.attempt(sample)) and symptom.kind == known.kind:
                own = {n: e for n, e in symptom.outputs.items() if covers(known.outputs, n)}
                failure = _reduced(trial, sample, replace(symptom, outputs=own or symptom.outputs))
                alone = self._trial(case, setup, _LIMITS)
                found = blame.blame(alone, failure.sample, failure.symptom)
                errors_under = functools.partial(alone.errors_under, failure)
                return Cause(
                    failure.signs, blame.with_workaround(alone, found, errors_under, set())
                )
        return None


def _reduced(trial: _Trial, sample: Sample, symptom: Symptom) -> Failure:
    """It ends on one device, if the fault needs no more."""
    sample = replace(sample, focus=next(iter(symptom.outputs), None))
    alone = trial.ask(blame.on_one_device, sample) if sample.devices > 1 else None
    if alone and (same := trial.attempt(alone)) and same_failure(same, symptom):
        sample, symptom = alone, same
    (reduction := Reduction(trial, sample, symptom)).drop_ops()
    return failure_of(trial, reduction.best, reduction.symptom)
