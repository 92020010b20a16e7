"""Plants faults in a golden's stored module, and sees whether its budgets notice."""

import functools
import itertools
import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xla_golden.cases.declarations import covers
from xla_golden.cases.settings import Settings
from xla_golden.commands.audit import faults
from xla_golden.commands.audit.report import FIXED_TOLERANCES, CaseAudit, Trial
from xla_golden.errors import (
    CaseError,
    NoReferenceError,
    UnsupportedError,
    WorkLimitError,
)
from xla_golden.numerics import compare, dtypes, sketch
from xla_golden.numerics.compare import Expected, Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import jumps, proto, widen
from xla_golden.reference import budgets
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreted, Interpreter
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.store.golden import Golden
from xla_golden.verdict.declared import in_force
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.owed import Owed
from xla_golden.workers.protocol import enter_stage

#: Float64's rounding, as a share of a budget that was measured in float32 or narrower.
_FLOAT64_SHARE = 2.0**-29
RUNNING_A_FAULT = "running a planted fault"


def plant_faults(
    case: str, settings: Settings, precision: Precision, seed: int, first: int, wanted: int
) -> Iterator[Trial | CaseAudit | None]:
    """Yields, from fault number `first` on, a trial, or None for a fault that does not run.

    Where the golden cannot be audited, it yields a `CaseAudit` that says why.
    """
    try:
        golden = Folder(settings.goldens / case).golden()
        assert golden is not None
        if _excused(golden) == set(golden.outputs):
            yield CaseAudit(case, skipped="a known fault excuses any value")
            return
        golden = pins.with_pinned_weights(golden, settings.root)
        reference.start_interpreting(golden.lowered)
        subject = _Subject(golden, precision)
    except (CaseError, UnsupportedError) as error:
        yield CaseAudit(case, error=str(error))
        return
    if subject.mismatches(subject.outputs):
        error_text = "the interpreter no longer gives its outputs, so every fault would seem caught"
        yield CaseAudit(case, error=error_text)
        return
    if first == 0:
        yield from subject.local_trials(seed, wanted // 3)
    module = proto.load(golden.lowered.module)
    for fault in faults.possible_faults(module, seed)[first : first + 3 * wanted]:
        enter_stage(RUNNING_A_FAULT, 20e-9 * subject.limit)
        trial = subject.trial(fault, proto.dump(fault.planted_in(module)))
        yield trial
        wanted -= trial is not None
        if not wanted:
            return


def _excused(golden: Golden) -> set[str]:
    """The outputs in which a check on `cpu` would take a wrong value for a declared fault."""
    owed = Owed("", "cpu", "default", declarations=golden.declarations)
    declared = [known for known in in_force(owed, golden.toolchain) if known.kind == Kind.OUTPUTS]
    return {name for name in golden.outputs if any(covers(k.outputs, name) for k in declared)}


class _Subject:
    """A golden into whose module faults are planted."""

    def __init__(self, golden: Golden, precision: Precision) -> None:
        self._golden, self._arrays = golden, golden.data.arrays
        self._expected = golden.expected(precision)
        self._program = Interpreter().compile(golden.lowered)
        self.outputs, work, _ = self._program.measure(self._arrays)
        self.limit = budgets.work_limit(work)

    def mismatches(self, got: Arrays) -> bool:
        found = self._expected.mismatches(self._stored(got))
        return bool({each.output for each in found} - _excused(self._golden))

    def _stored(self, got: Arrays) -> Arrays:
        return sketch.applied(self._golden.sketches, got)

    def local_trials(self, seed: int, count: int) -> Iterator[Trial]:
        """Spoils outputs where a comparison could be blind: sketches, indices and updates."""
        golden, lowered, draw = self._golden, self._golden.lowered, random.Random(seed)
        excused = _excused(golden)
        names = [name for name, each in self.outputs.items() if each.size and name not in excused]
        floats = [name for name in names if dtypes.is_inexact(self.outputs[name].dtype)]
        indices = lowered.outputs_from(jumps.index_results(self._program.module))
        starts = {
            name: self._arrays[lowered.aliases[result]]
            for name, result in lowered.sources().items()
            if result in lowered.aliases and self.outputs[name].ndim > 1
        }
        sketched = [name for name in floats if name in golden.sketches]
        targets = {
            faults.ROW: sketched,
            faults.TILE: sketched,
            faults.EXCHANGE: [name for name in names if name in golden.sketches],
            faults.TAIL: [name for name in floats if name in starts or name in sketched],
            faults.INDEX: [n for n in names if n in indices and self.outputs[n].dtype.kind in "iu"],
        }
        for kind in itertools.islice(itertools.cycle(filter(targets.get, targets)), count):
            name = targets[kind][int(draw.random() * len(targets[kind]))]
            values, expected = self.outputs[name], self._expected
            if kind == faults.INDEX:
                limit = expected.elements(name)[1]
                place, spoiled = faults.wrong_index(
                    values, expected.candidates.get(name), limit, draw
                )
            else:
                start = starts.get(name, np.zeros_like(values))
                place, spoiled = faults.local_fault(kind, values, start, draw)
            got, whole = {name: spoiled}, Expected({name: values}, {})
            caught = any(e.output == name for e in expected.mismatches(self._stored(got)))
            unchanged = not compare.distance(spoiled, values).any()
            yield Trial(kind, f"{place} of '{name}'", caught, unchanged, _caught_by(whole, got))

    def trial(self, fault: faults.Fault, module: bytes) -> Trial | None:
        try:
            faulty = Interpreter().compile(replace(self._golden.lowered, module=module))
            got = faulty.measure(self._arrays, limit=self.limit)[0]
        except WorkLimitError:  # any check notices a hang
            return Trial(fault.kind, fault.place, True, caught_by=FIXED_TOLERANCES)
        except NoReferenceError:
            return None
        caught_by = _caught_by(Expected(self.outputs, {}), got)
        if self.mismatches(got):
            return Trial(fault.kind, fault.place, True, caught_by=caught_by)
        share = self._expected.budget_used(self._stored(got))
        return Trial(fault.kind, fault.place, False, self._is_harmless(faulty), caught_by, share)

    def _is_harmless(self, faulty: Interpreted) -> bool:
        got, precise = self._widened_run(faulty), self._precise
        if got is None or precise is None:
            return False
        limits = {name: np.zeros(values.shape) for name, values in precise.items()}
        for name, budget in self._golden.budgets.limits["full"].items():
            was_widened = precise[name].dtype != self.outputs[name].dtype
            if was_widened and budget.shape == precise[name].shape:
                limits[name] = _FLOAT64_SHARE * compare.magnitude(budget)
        return not Expected(precise, limits).mismatches(got)

    @functools.cached_property
    def _precise(self) -> Arrays | None:
        return self._widened_run(self._program)

    def _widened_run(self, program: Interpreted) -> Arrays | None:
        try:
            wide = replace(program, module=widen.widened(program.module))
            return wide.measure(self._arrays, limit=self.limit)[0]
        except NoReferenceError:
            return None


def _caught_by(expected: Expected, got: Arrays) -> tuple[str, ...]:
    """Returns the fixed tolerances under which `got` would fail."""

    def fails(size: float) -> bool:
        limits = {name: expected.fixed_limit(name, size, size) for name in expected.outputs}
        return bool(replace(expected, limits=limits).mismatches(got))

    return tuple(name for name in FIXED_TOLERANCES if fails(float(name)))
