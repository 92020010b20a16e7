"""Confirms what a variant shows, reduces it, and groups it with others of the same cause."""

import functools
import itertools
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Known
from xla_golden.commands.explain import blame, reproducer, samples
from xla_golden.commands.explain.cli import COMPILER_FAULTS, explain_sample
from xla_golden.commands.explain.experiments import (
    Experiments,
    Limits,
    Reduction,
    message_pattern,
    same_failure,
)
from xla_golden.commands.explain.samples import Explanation, Sample, Symptom
from xla_golden.commands.hunt import undefined
from xla_golden.commands.hunt.pieces import weight_of
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import no_progress
from xla_golden.engine.task import Setup, plan
from xla_golden.numerics import dtypes
from xla_golden.protos import proto, rounding
from xla_golden.store.folder import Folder
from xla_golden.verdict import declared

#: For each fault. A declared one is only needed for its cause.
_LIMITS, _FOR_DECLARED = Limits(60, 150), Limits(20, 80)
_PLUMBING = frozenset(
    "parameter constant tuple get-tuple-element call custom-call broadcast reshape iota".split()
)
#: After so many variants of one cause, others that look like them are no longer reduced.
_ENOUGH = 2
_LOST_NAN = "a NaN is lost"


@dataclass(frozen=True)
class Suspect:
    """A variant that failed once."""

    case: Listing
    setup: Setup
    sample: Sample
    symptom: Symptom
    #: Its module, if that was split over several devices.
    split: bytes = b""


@dataclass(frozen=True)
class Cause:
    """What is alike in the faults of one group."""

    compiler: str
    kind: str
    is_partitioned: bool
    #: What is wrong, in XLA's own words or in ours. It may be empty.
    words: str
    #: The main ops. There are none for a cause that shows in any op.
    ops: tuple[str, ...]


@dataclass
class Fault:
    cause: Cause
    #: The golden that its first variant came from, or that declares it.
    case: str
    platform: str
    message: str
    explanation: Explanation | None = None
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
        elif not self._counted(trial, sample, symptom, _ENOUGH):
            if again := next(
                filter(None, (trial.attempt_once(sample, fresh=True) for _ in "ab")), None
            ):
                self._confirmed(trial, sample, again)
            else:
                self.unconfirmed += 1

    def _confirmed(self, trial: _Trial, sample: Sample, symptom: Symptom) -> None:
        sample, symptom = _reduced(trial, sample, symptom)
        if self._counted(trial, sample, symptom, 1):
            return
        cause = _cause_of(trial, sample, symptom)
        fault = Fault(cause, trial.listing.id, trial.setup.platform.name, symptom.message)
        if owner := self._declaring(trial.setup, cause):
            self.faults.append(replace(fault, case=owner[0], known=owner[1]))
            return
        name = re.sub(r"\W", "_", "_".join([symptom.kind, *cause.ops[:3]]))
        folders = (self.folder / f"{name}_{number}" for number in itertools.count(1))
        folder = next(each for each in folders if not each.exists())
        alone = self._trial(trial.listing, trial.setup, _LIMITS)

        def errors_under(flag: str) -> blame.Errors:
            stays = alone.exhausted or alone.attempt(sample, [flag])
            return {(symptom.kind, None)} if stays else set()

        found = explain_sample(alone, sample, symptom.kind, folder, errors_under, set(), symptom)[0]
        self.faults.append(replace(fault, explanation=found))

    def _trial(self, case: Listing, setup: Setup, limits: Limits) -> _Trial:
        settings = self.runner.settings
        made = _Trial(self.runner, settings, case, setup, limits, no_progress, stop=self.stop)
        made.shares_workers = True
        return made

    def _like(self, cause: Cause) -> list[Fault]:
        return [each for each in self.faults if each.cause == cause]

    def _counted(self, trial: _Trial, sample: Sample, symptom: Symptom, least: int) -> bool:
        """Adds it to a group of at least so many that has its cause, and whose workaround helps."""
        for fault in self._like(_cause_of(trial, sample, symptom)):
            flag = fault.explanation and fault.explanation.workaround
            if fault.variants >= least and not (flag and trial.attempt(sample, [flag])):
                fault.variants += 1
                return True
        return False

    def _declaring(self, setup: Setup, cause: Cause) -> tuple[str, Known] | None:
        """Returns a case that declares a fault with this cause, and its declaration.

        Each is tried with the XLA of `setup`, whichever framework traced it.
        """
        mesh = self.runner.settings.all_configs["mesh-4"]
        own = replace(setup, config=mesh) if cause.is_partitioned else setup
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
                e for e in in_force if e.kind == cause.kind and e.kind in COMPILER_FAULTS
            ):
                if known.reason in tried or not all(f" {opcode}(" in text for opcode in cause.ops):
                    continue
                tried.add(known.reason)
                if (key := (case.id, known, task.setup.stem)) not in self._declared:
                    self._declared[key] = self._cause_in(case, task.setup, known)
                if self._declared[key] == cause:
                    return case.id, known
        return None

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
                return _cause_of(trial, *_reduced(trial, sample, symptom))
        return None


def _reduced(trial: _Trial, sample: Sample, symptom: Symptom) -> tuple[Sample, Symptom]:
    """It ends on one device, if the fault needs no more."""
    alone = trial.ask(blame.on_one_device, sample) if sample.devices > 1 else None
    if alone and (same := trial.attempt(alone)) and same_failure(same, symptom):
        sample, symptom = alone, same
    focused = replace(sample, focus=next(iter(symptom.outputs), None))
    (reduction := Reduction(trial, focused, symptom)).drop_ops()
    return reduction.best, reduction.symptom


def _cause_of(trial: _Trial, sample: Sample, symptom: Symptom) -> Cause:
    innermost = re.split(r"RET_CHECK failure \S*", symptom.cause)[-1]
    words = message_pattern(innermost, 90) or _of_special_values(sample, symptom)
    strict = trial.settings.all_configs["strict-min-max"].flags
    if words == _LOST_NAN and not trial.attempt(sample, strict):
        words, ops = "the fast maximum loses a NaN", tuple[str, ...]()
    else:
        ops = trial.ask(_main_ops, sample.lowered.module) or ()
    return Cause(trial.setup.target.compiler, symptom.kind, sample.devices > 1, words, ops)


def _of_special_values(sample: Sample, symptom: Symptom) -> str:
    """Such a fault would hide the others in its ops."""
    if not (sample.expected and symptom.outputs):
        return ""
    expected = sample.expected["full"]
    wrong = [e for e in expected.mismatches(symptom.got) if e.output in symptom.outputs]
    if not all(each.in_values for each in wrong):
        return ""
    got, right = (
        np.concatenate([dtypes.widened(side[e.output]).flat[e.elements] for e in wrong])
        for side in (symptom.got, expected.outputs)
    )
    return _LOST_NAN if np.isnan(right).all() else "a zero's sign" * bool((got == right).all())


def _main_ops(serialized: bytes) -> Iterator[tuple[str, ...]]:
    """Yields the opcodes in which there is most to get wrong."""
    steps = rounding.control_flow_computations(module := proto.load(serialized))
    found = {e.opcode for c in module.computations if c.id in steps for e in c.instructions}
    main = {opcode for opcode in found if weight_of(opcode) > 6}
    yield tuple(sorted(main or found - _PLUMBING or found))
