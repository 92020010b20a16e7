"""What a worker can report. None of it is a verdict: `judge` alone makes those."""

from dataclasses import dataclass, field

from xla_golden.numerics.dtypes import Arrays
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.owed import Check, Toolchain
from xla_golden.verdict.stages import Stage

#: Stands for an output's name, for a finding about no single output.
WHOLE_CASE = "(whole case)"


@dataclass(frozen=True)
class Compared:
    """A comparison was made to its end. With no findings, the two sides match."""

    check: Check
    findings: tuple[Finding, ...] = ()
    #: What it left out or took over, in words.
    remark: str = ""
    #: By output, the positions of the wrong elements. Given where a fault is declared.
    wrong: Arrays = field(default_factory=dict)
    #: What made the comparison, where it is a stored one.
    toolchain: Toolchain | None = None
    #: For outputs: the worst element's error as a share of its budget, if that is finite.
    budget_used: float | None = None


@dataclass(frozen=True)
class NotCompared:
    """A comparison could not be made. That fails, unless it is waived or its findings are."""

    check: Check
    reason: str
    findings: tuple[Finding, ...] = ()
    #: As in `Compared`.
    toolchain: Toolchain | None = None


@dataclass(frozen=True)
class Inapplicable:
    """The program has nothing to compare, as an HLO file has no eager answer."""

    check: Check
    reason: str


@dataclass(frozen=True)
class Inconclusive:
    """A measurement decides nothing. The case does not fail, and the run does not pass."""

    check: Check
    reason: str


@dataclass(frozen=True)
class Declined:
    """The platform cannot take the program."""

    reason: str


@dataclass(frozen=True)
class NothingToReplay:
    """The case's last record failed with this finding, so it has no current golden."""

    finding: Finding


@dataclass(frozen=True)
class RecordedElements:
    """The elements that were wrong when the declared faults of this kind were recorded."""

    kind: str
    #: An output that is absent has never been seen with such a fault declared.
    by_output: Arrays


@dataclass(frozen=True)
class Irreproducible:
    """The case came out differently when it was built again, so its new golden is worthless."""


@dataclass(frozen=True)
class ProgramEdited:
    """The program is not the one that was recorded, so no declared fault holds for it."""


@dataclass(frozen=True)
class Completed:
    """A stage ran to its end, so a fault that is declared for it did not occur."""

    stage: Stage


@dataclass(frozen=True)
class Note:
    text: str


Observation = (
    Compared
    | NotCompared
    | Inapplicable
    | Inconclusive
    | Declined
    | NothingToReplay
    | RecordedElements
    | Irreproducible
    | ProgramEdited
    | Completed
    | Note
    | Finding
)
