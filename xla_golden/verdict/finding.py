"""What a check can find."""

import enum
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Literal

from xla_golden.verdict.evidence import Evidence

Severity = Literal["error", "warning", "known"]


class Kind(enum.StrEnum):
    """What a finding is about; docs/reference/results.md explains each."""

    OUTPUTS = "outputs"
    LOWERING = "lowering"
    SAME_AS = "same-as"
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
    INTERRUPTED = "interrupted"
    FIXED = "fixed"


HLO_KINDS = frozenset({Kind.LOWERED_HLO, Kind.OPTIMIZED_HLO, Kind.MISSING_HLO})
#: Faults of the toolchain that end a check, so that the comparisons after them cannot be made.
FATAL_KINDS = frozenset({Kind.COMPILE_ERROR, Kind.CRASH, Kind.TIMEOUT, Kind.NO_REFERENCE})


class Advice(enum.Enum):
    """The facts that cannot hide a wrong result. These are warnings, and all others are errors."""

    #: The outputs are compared all the same.
    DROPPED_ASSERTS = enum.auto()
    CONSTANT_OUTPUT = enum.auto()
    HIDDEN_PART = enum.auto()
    OTHER_FRAMEWORK = enum.auto()
    PYTHON_WARNING = enum.auto()
    #: Beside an output that has elements.
    EMPTY_OUTPUT = enum.auto()
    #: The case itself asks for it.
    WIDE_TOLERANCE = enum.auto()
    #: Of a target that is not required. Its own check would fail.
    OUTDATED_OPTIONAL_SNAPSHOT = enum.auto()
    #: A check of the commit would fail.
    IGNORED_BY_GIT = enum.auto()
    #: Beside the refusal itself, which is an error.
    REFUSED_IN_OTHER_WORDS = enum.auto()
    #: As by the kernel when memory is short, and a second try then finished.
    KILLED_FROM_OUTSIDE = enum.auto()


@dataclass(frozen=True)
class Fact:
    """One thing that was seen to be wrong or worth knowing about a case. It has no severity."""

    #: A `Kind`. A result file from a later release may hold others.
    kind: str
    message: str
    _: KW_ONLY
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


@dataclass(frozen=True)
class Advisory(Fact):
    """A fact that is only advice."""

    advice: Advice


@dataclass(frozen=True)
class Finding(Fact):
    """A fact with its severity, as results and goldens hold it."""

    severity: Severity = "error"


def rated(fact: Fact, severity: Severity | None = None) -> Finding:
    """Returns the fact as a finding: by default, a warning if it is advice, and else an error."""
    shared = {each.name: getattr(fact, each.name) for each in fields(Fact)}
    return Finding(
        **shared, severity=severity or ("warning" if isinstance(fact, Advisory) else "error")
    )
