"""What a check can find."""

import enum
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.verdict.evidence import Evidence

Severity = Literal["error", "warning", "known"]


class Kind(enum.StrEnum):
    """What a finding is about; docs/reference/results.md explains each."""

    OUTPUTS = "outputs"
    LOWERING = "lowering"
    LOWERED_HLO = "lowered-hlo"
    OPTIMIZED_HLO = "optimized-hlo"
    MISSING_HLO = "missing-hlo"
    HLO_EXPECTATION = "hlo-expectation"
    COST = "cost"
    COMPILE_ERROR = "compile-error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    NO_REFERENCE = "no-reference"
    WEAK_GOLDEN = "weak-golden"
    MISSING_GOLDEN = "missing-golden"
    BAD_GOLDEN = "bad-golden"
    STALE_GOLDEN = "stale-golden"
    UNUSED_GOLDEN = "unused-golden"
    IGNORED_GOLDEN = "ignored-golden"
    BAD_CASE = "bad-case"
    PYTHON_WARNING = "python-warning"
    NOT_COMPARED = "not-compared"
    MISSING_SHARD = "missing-shard"
    MISSING_PLATFORM = "missing-platform"
    FIXED = "fixed"


HLO_KINDS = frozenset({Kind.LOWERED_HLO, Kind.OPTIMIZED_HLO, Kind.MISSING_HLO})
#: Faults of the toolchain that end a check, so that the comparisons after them cannot be made.
FATAL_KINDS = frozenset({Kind.COMPILE_ERROR, Kind.CRASH, Kind.TIMEOUT, Kind.NO_REFERENCE})


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or worth knowing about a case."""

    #: A `Kind`. A result file from a later release may hold others.
    kind: str
    message: str
    severity: Severity = "error"
    #: The output that it concerns, if only one.
    output: str | None = None
    #: What to do next. Never stored in a golden, nor matched by `Known`.
    remedy: str = ""
    #: Long evidence: a diff, a traceback, the end of a crashed worker's log.
    detail: str = ""
    #: What the HTML and Markdown reports draw. Never stored in a golden.
    evidence: Evidence | None = field(default=None, repr=False)
    #: False if it is the project's own doing, which no `Known` may cover.
    declarable: bool = True
    #: For a crash or a timeout, the stage in which it happened.
    stage: str = ""
