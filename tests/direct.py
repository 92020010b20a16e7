"""The three answers for a program, got in this process and without any file."""

import functools

import xla_golden as xg
from xla_golden import frontends
from xla_golden.cases.declarations import Declarations
from xla_golden.engine import eager
from xla_golden.frontends.base import CPU
from xla_golden.frontends.seeding import seed_globals
from xla_golden.reference import measure
from xla_golden.store.golden import Golden


class Answers:
    def __init__(self, fn, *inputs, name="test", **options):
        seed_globals(name)
        program = fn if isinstance(fn, xg.Program) else xg.Program(fn, list(inputs), **options)
        self.program = frontends.trace(program, name, CPU)
        self.trace, self.lowered = self.program.function, self.program.lower()

    @functools.cached_property
    def reference(self):
        return measure.measure(self.lowered, self.trace.data)

    @property
    def golden(self):
        outputs, budgets = self.reference.outputs, self.reference.budgets
        return Golden(self.trace.data, self.lowered, "", outputs, budgets, (), Declarations(), {})

    @property
    def expected(self):
        return self.reference.outputs

    def budget(self, output="output", precision="full"):
        return self.reference.budgets.limits[precision][output]

    @functools.cached_property
    def compiled(self):
        return self.lowered.run_all(self._run_compiled, self.trace.data.arrays)

    def _run_compiled(self, arrays):
        self.trace.load(arrays)
        return self.trace.run_compiled(list(self.lowered.aliases))

    @functools.cached_property
    def eager(self):
        return eager.compare(
            self.program, self.lowered, self.golden, self.trace.data.arrays, Declarations()
        )

    def mismatches(self, got=None, precision="full"):
        """Of the compiled outputs, or of `got`, with the reference."""
        found = self.golden.expected(precision).mismatches(got or self.compiled)
        return [f"{each.output} {each.message}" for each in found]

    def budget_used(self, got=None, precision="full"):
        return self.golden.expected(precision).budget_used(got or self.compiled)

    def alarms(self):
        """Every error that recording and checking this program would report."""
        errors = [each for each in self.eager.findings if each.severity == "error"]
        return self.mismatches() + [f"{each.message}\n{each.detail}" for each in errors]
