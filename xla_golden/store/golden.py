"""What is recorded for a case."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.cases.frameworks import Framework
from xla_golden.numerics import budget, dtypes, sketch
from xla_golden.numerics.compare import Budgets, Expected, Precision
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.numerics.sketch import Sketch
from xla_golden.protos.lowered import Lowered
from xla_golden.store import tpu_budget
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.owed import Toolchain

#: The value of `provenance["eager"]` where eager TensorFlow gave an answer.
EAGER_COMPARED = "compared"


@dataclass(frozen=True)
class Golden:
    data: Data
    lowered: Lowered
    #: The lowered program in review form.
    hlo: str = field(repr=False)
    outputs: Arrays
    budgets: Budgets
    #: The `lowering` and `weak-golden` findings of its record.
    findings: tuple[Finding, ...]
    declarations: Declarations
    #: The versions that recorded it, and whether eager TensorFlow was compared.
    provenance: Mapping[str, str]
    #: The outputs that are too large to store. `outputs` and `budgets` hold their sketches.
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    #: What the record saw that a check repeats, such as a branch that no input reaches.
    notes: tuple[str, ...] = ()
    #: The id that seeds the case's data: the one under which it was first recorded, so that the
    #: case can move. Empty in goldens from earlier releases, which the present id seeds.
    seed: str = ""
    #: The tree in which the program returns its outputs, with its static fields. Empty in goldens
    #: from earlier releases, and where the outputs' names say all that there is to it.
    structure: str = ""

    @property
    def has_data(self) -> bool:
        """If not, its program is only compiled, and it has no outputs."""
        return not self.data.shapes_only

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain(self.provenance["compiler"], self.provenance["architecture"])

    @property
    def framework(self) -> Framework:
        return Framework.of(self.provenance["compiler"])

    def expected(
        self, precision: Precision = "full", declarations: Declarations | None = None
    ) -> Expected:
        """Returns what a compiled answer is held against: the budgets, or declared tolerances.

        `declarations` take the place of the stored ones.
        """
        tolerance_of = (declarations or self.declarations).tolerance_of
        signed = tuple(name for name in self.budgets.signed_zeros if not tolerance_of(name))
        outliers = {n: each for n, each in self.budgets.outliers.items() if not tolerance_of(n)}
        tied = self.budgets.candidates.get("bfloat16" if precision == "tpu" else precision, {})
        sorts = bool(tied) and re.search(r' (sort|topk)\(|"TopK"', self.hlo) is not None
        measured = Expected(
            self.outputs, self._limits(precision), signed, self.sketches, outliers, tied, sorts
        )
        limits = dict(measured.limits)
        for name in self.outputs:
            if (tolerance := tolerance_of(name)) and dtypes.is_inexact(measured.dtype(name)):
                limits[name] = measured.fixed_limit(name, tolerance.rtol, tolerance.atol)
        return replace(measured, limits=limits)

    def _limits(self, precision: Precision) -> Arrays:
        stored = self.budgets.limits
        if precision != "tpu":
            return stored[precision]
        full = Expected(self.outputs, stored["full"], (), self.sketches)
        return tpu_budget.limits(self.hlo, self.lowered, full, stored["bfloat16"])

    def reading_order(self) -> dict[str, int]:
        """Ranks the outputs of a training step: its loss, what else it returns, and then the
        variables and the later steps, which follow from those. Other programs have one rank."""
        lowered = self.lowered
        if not lowered.aliases and not any("loss" in name for name in self.outputs):
            return dict.fromkeys(self.outputs, 0)
        later, sources = lowered.later_outputs(), lowered.sources()
        return {
            name: 4 * (name in later) + 2 * (sources.get(name) in lowered.aliases) + (each.size > 1)
            for name, each in self.outputs.items()
        }

    def run(self, run_once: Callable[[Arrays], Arrays], lowered: Lowered, arrays: Arrays) -> Arrays:
        """Makes all the program's runs, and gives their outputs in the form that is stored."""
        return sketch.applied(self.sketches, lowered.run_all(run_once, arrays))

    def sketched(self, sketches: Mapping[str, Sketch]) -> "Golden":
        """Returns the golden with these outputs, and their budgets, as sketches."""
        limits = {
            precision: {
                name: budget.stored(sketches[name].limits(limit, self.outputs[name]), np.zeros(()))
                if name in sketches
                else limit
                for name, limit in own.items()
            }
            for precision, own in self.budgets.limits.items()
        }
        signed = tuple(name for name in self.budgets.signed_zeros if name not in sketches)
        outputs = sketch.applied(sketches, self.outputs)
        budgets = replace(self.budgets, limits=limits, signed_zeros=signed)
        return replace(self, outputs=outputs, budgets=budgets, sketches=sketches)

    def sampled(self, names: Collection[str]) -> "Golden":
        """Returns the golden with only the samples of these sketched outputs."""

        def cut(arrays: Arrays) -> Arrays:
            return {**arrays, **{n: arrays[n][: self.sketches[n].samples] for n in names}}

        limits = {precision: cut(own) for precision, own in self.budgets.limits.items()}
        budgets = replace(self.budgets, limits=limits)
        sketches = {name: each for name, each in self.sketches.items() if name not in names}
        return replace(self, outputs=cut(self.outputs), budgets=budgets, sketches=sketches)

    def expected_without_xla(self, precision: Precision, declarations: Declarations) -> Expected:
        """Returns what eager TensorFlow and other compilers are held against."""
        wide = budget.for_eager(self.expected(precision, Declarations()))
        declared = self.expected(precision, declarations).limits
        limits = {name: np.maximum(wide.limits[name], declared[name]) for name in declared}
        return replace(wide, limits=limits)


@dataclass(frozen=True)
class FailedRecord:
    """Why a case has no current golden: the content of `no-reference.json`."""

    finding: Finding
    declarations: Declarations
    #: The version that failed, such as "tensorflow 2.22.0". The first release did not store it.
    compiler: str = ""
    #: Digests of what the program was, so that a declared fault holds for no other.
    fingerprints: Mapping[str, str] = field(default_factory=dict)
