"""The three answers for a program, got in this process and without any file."""

import functools

import xla_golden as xg
from xla_golden.cases.declarations import Declarations
from xla_golden.engine import lowering_faults
from xla_golden.frontends.tensorflow import lower
from xla_golden.frontends.tensorflow.trace import Trace, seed_globals
from xla_golden.numerics import compare
from xla_golden.reference import measure as reference


def finish(generator):
    """What a job's step returns, once its stages have gone by."""
    try:
        while True:
            next(generator)
    except StopIteration as stop:
        return stop.value


class Answers:
    def __init__(self, fn, *inputs, name="test", **options):
        seed_globals(name)
        self.trace = Trace(xg.Program(fn, list(inputs), **options), name)
        self.lowered, self.constants = lower.lower(self.trace)

    @functools.cached_property
    def reference(self):
        return finish(reference.measure(self.lowered, self.trace.data))

    @property
    def expected(self):
        return self.reference.outputs

    def budget(self, output="output", precision="full"):
        return self.reference.budgets.limits[precision][output]

    @functools.cached_property
    def compiled(self):
        return self.trace.run_compiled(list(self.lowered.aliases))

    @functools.cached_property
    def eager(self):
        budgets = self.reference.budgets
        return lowering_faults.examine(
            self.trace, self.lowered, [self.expected], budgets, Declarations()
        )

    def mismatches(self, got=None, precision="full"):
        """Of the compiled outputs, or of `got`, with the reference."""
        budgets = self.reference.budgets
        found = compare.mismatches(
            got or self.compiled, self.expected, budgets.limits[precision], budgets.signed_zeros
        )
        return [f"{each.output} {each.message}" for each in found]

    def budget_used(self, got=None, precision="full"):
        limits = self.reference.budgets.limits[precision]
        return compare.budget_used(got or self.compiled, self.expected, limits)

    def alarms(self):
        """Every error that recording and checking this program would report."""
        errors = [each for each in self.eager.findings if each.severity == "error"]
        return self.mismatches() + [f"{each.message}\n{each.detail}" for each in errors]
