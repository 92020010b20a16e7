"""What is recorded for a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.numerics import budget, compare, dtypes
from xla_golden.numerics.compare import Budgets, Expected, Precision
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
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

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain(self.provenance["compiler"], self.provenance["architecture"])

    def expected(
        self, precision: Precision = "full", declarations: Declarations | None = None
    ) -> Expected:
        """Returns what a compiled answer is held against: the budgets, or declared tolerances.

        `declarations` take the place of the stored ones.
        """
        tolerance_of = (declarations or self.declarations).tolerance_of
        limits = dict(self.budgets.limits[precision])
        for name, values in self.outputs.items():
            if dtypes.is_inexact(values.dtype) and (tolerance := tolerance_of(name)):
                limits[name] = compare.fixed_limit(values, tolerance.rtol, tolerance.atol)
        signed = tuple(name for name in self.budgets.signed_zeros if not tolerance_of(name))
        return Expected(self.outputs, limits, signed)

    def expected_without_xla(self, precision: Precision, declarations: Declarations) -> Expected:
        """Returns what eager TensorFlow and other compilers are held against."""
        wide = budget.for_eager(self.expected(precision, Declarations())).limits
        declared = self.expected(precision, declarations).limits
        return Expected(
            self.outputs, {name: np.maximum(wide[name], declared[name]) for name in wide}
        )


@dataclass(frozen=True)
class FailedRecord:
    """Why a case has no current golden: the content of `no-reference.json`."""

    finding: Finding
    declarations: Declarations
