"""How the goldens differ from those of a git revision."""

from dataclasses import dataclass
from typing import Literal

from xla_golden.verdict.evidence import Evidence

Topic = Literal[
    "damaged",
    "case",
    "reference",
    "outputs",
    "signature",
    "budgets",
    "data",
    "declarations",
    "hlo",
    "files",
]
CaseChange = Literal["changed", "added", "removed", "renamed", "outdated"]


@dataclass(frozen=True)
class Difference:
    topic: Topic
    #: The first line stands alone.
    message: str
    #: The same in a few words, without this case's names and figures.
    group: str
    #: Whether expected values moved, the goldens now detect less, or something is amiss.
    alarming: bool = False
    evidence: Evidence | None = None


@dataclass(frozen=True)
class CaseReview:
    case: str
    #: `renamed` is a case that differs only in its id, or in the names of its weights.
    #: `outdated` is a case whose files are as they were, with a snapshot of an earlier program.
    change: CaseChange
    differences: tuple[Difference, ...]
    #: What became of the expected outputs, in a few words.
    numbers: str = ""


@dataclass(frozen=True)
class Review:
    #: As the user named it, with its commit.
    revision: str
    cases: tuple[CaseReview, ...]
    unchanged: int
    notes: tuple[str, ...] = ()
