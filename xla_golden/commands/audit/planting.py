"""Plants faults in a golden's stored module, and sees whether its budgets notice."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.cases.declarations import Tolerance
from xla_golden.commands.audit import faults
from xla_golden.commands.audit.trials import FIXED_TOLERANCES, Trial
from xla_golden.engine.events import Skip
from xla_golden.errors import BadGoldenError, NoReferenceError, UnsupportedError, WorkLimitError
from xla_golden.numerics import compare
from xla_golden.numerics.compare import Precision
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import proto, widen
from xla_golden.reference import budgets
from xla_golden.reference import measure as reference
from xla_golden.reference.interpreter import Interpreted, Interpreter
from xla_golden.store import pins
from xla_golden.store.folder import Folder
from xla_golden.store.golden import Golden
from xla_golden.verdict.judge import Circumstances, applies
from xla_golden.workers.protocol import Stage

#: Float64's rounding, as a share of a budget that was measured in float32 or narrower.
_FLOAT64_SHARE = 2.0**-29


def plant_faults(
    folder: Folder, root: Path, precision: Precision, seed: int, first: int, wanted: int
) -> Iterator[Stage | Trial | Skip | str | None]:
    """From fault number `first` on: a trial, or None if that fault gives no runnable module.

    A string says why the golden cannot be audited.
    """
    try:
        golden = folder.golden()
        assert golden is not None
        if _excused(golden) == set(golden.outputs):
            yield Skip("a known fault excuses any value")
            return
        golden = pins.with_pinned_weights(golden, root)
        yield reference.first_stage(golden.lowered)
        bench = _Bench(golden, precision)
    except (BadGoldenError, NoReferenceError, UnsupportedError) as error:
        yield str(error)
        return
    if bench.mismatches(bench.outputs):
        yield "the interpreter no longer gives its outputs, so every fault would seem caught"
        return
    module = proto.load(golden.lowered.module)
    for fault in faults.possible_faults(module, seed)[first : first + 3 * wanted]:
        yield Stage("running a planted fault", 20e-9 * bench.limit)
        trial = bench.trial(fault, proto.dump(fault.planted_in(module)))
        yield trial
        wanted -= trial is not None
        if not wanted:
            return


def _excused(golden: Golden) -> set[str]:
    """The outputs in which a check on `cpu` would take a wrong value for a declared fault."""
    recorded = golden.provenance
    where = Circumstances("cpu", "default", recorded["architecture"], recorded["compiler"])
    declared = [k for k in golden.declarations.known if k.kind == "outputs" and applies(k, where)]
    return {name for known in declared for name in known.outputs or golden.outputs}


class _Bench:
    def __init__(self, golden: Golden, precision: Precision) -> None:
        self._golden, self._arrays = golden, golden.data.arrays
        self._limits = compare.limits_for(
            golden.outputs, golden.budgets, precision, golden.declarations
        )
        self._program = Interpreter().compile(golden.lowered)
        self.outputs, work = self._program.measure(self._arrays)
        self.limit = budgets.work_limit(work)

    def mismatches(self, got: Arrays) -> bool:
        golden = self._golden
        found = compare.mismatches(got, golden.outputs, self._limits, golden.budgets.signed_zeros)
        return bool({each.output for each in found} - _excused(golden))

    def trial(self, fault: faults.Fault, module: bytes) -> Trial | None:
        try:
            faulty = Interpreter().compile(replace(self._golden.lowered, module=module))
            got = faulty.measure(self._arrays, limit=self.limit)[0]
        except WorkLimitError:  # any check notices a hang
            return Trial(fault.kind, fault.place, True, caught_by=FIXED_TOLERANCES)
        except NoReferenceError:
            return None
        expected = self._golden.outputs
        caught_by = tuple(
            name
            for name in FIXED_TOLERANCES
            if any(compare.mismatches(got, expected, _fixed_limits(expected, float(name))))
        )
        if self.mismatches(got):
            return Trial(fault.kind, fault.place, True, caught_by=caught_by)
        share = compare.budget_used(got, expected, self._limits)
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
        return not any(compare.mismatches(got, precise, limits))

    @functools.cached_property
    def _precise(self) -> Arrays | None:
        return self._widened_run(self._program)

    def _widened_run(self, program: Interpreted) -> Arrays | None:
        try:
            wide = replace(program, module=widen.widened(program.module))
            return wide.measure(self._arrays, limit=self.limit)[0]
        except NoReferenceError:
            return None


def _fixed_limits(expected: Arrays, size: float) -> Arrays:
    tolerance = Tolerance(rtol=size, atol=size, reason="for comparison")
    return {name: compare.fixed_limit(values, tolerance) for name, values in expected.items()}
