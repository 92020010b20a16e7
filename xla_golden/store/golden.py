"""What is recorded for a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xla_golden.cases.declarations import Declarations
from xla_golden.numerics.compare import Budgets
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.finding import Finding


@dataclass(frozen=True)
class Golden:
    data: Data
    lowered: Lowered
    #: The lowered program in review form.
    hlo: str = field(repr=False)
    outputs: Arrays
    budgets: Budgets
    #: What `record` found that a check repeats: `lowering` and `weak-golden`.
    findings: tuple[Finding, ...]
    declarations: Declarations
    #: The versions that recorded it, and whether eager TensorFlow was compared.
    provenance: Mapping[str, str]


@dataclass(frozen=True)
class Refusal:
    """Stands in for the golden of a program that has no reference."""

    finding: Finding
    declarations: Declarations
