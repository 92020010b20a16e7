"""The outcome of one case on one platform under one config."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.verdict.finding import Finding, Kind

Status = Literal["pass", "compiled", "fail", "xfail", "skip"]
FileChange = Literal["added", "changed", "removed", "unchanged"]


class Ending(enum.StrEnum):
    """How an owed comparison ended."""

    MATCHED = "matched"
    DIFFERED = "differed"
    #: It differed only where a fault is declared.
    KNOWN = "known"
    #: It was not made, and a setting or a declaration allows that.
    WAIVED = "waived"
    #: It was not made, since the platform cannot take the case and is not required to.
    SKIPPED = "skipped"
    #: It was not made, and nothing allows that.
    MISSING = "missing"


class Edit(enum.StrEnum):
    """What an edit of the program came to."""

    OUTPUTS = "the outputs changed"
    PROGRAM = "the program changed, and its outputs did not"
    NAMES = "only names changed"
    PORT = "it disagrees with its same_as"


@dataclass(frozen=True)
class CheckResult:
    outcome: Ending
    reason: str = ""

    @property
    def made(self) -> bool:
        return self.outcome in (Ending.MATCHED, Ending.DIFFERED, Ending.KNOWN)


@dataclass(frozen=True)
class Result:
    case: str
    platform: str
    config: str
    status: Status
    findings: tuple[Finding, ...] = ()
    #: Why the status is `skip`.
    reason: str = ""
    #: Circumstances that bear on the verdict, such as the user's XLA_FLAGS.
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    #: What `record` did to each of the case's files.
    files: Mapping[str, FileChange] = field(default_factory=dict)
    #: The worst element's error as a share of its budget, where that is a finite number.
    budget_used: float | None = None
    #: Each comparison that was owed, by its `Check`.
    checks: Mapping[str, CheckResult] = field(default_factory=dict)
    #: The name of the platform's target, if it has one.
    target: str | None = None
    #: What the case's worker had loaded, such as "jaxlib 0.10.2". Empty if it had no worker.
    compiler: str = ""
    #: The user's own XLA_FLAGS.
    xla_flags: str = ""
    #: Whether `--changed` took what an earlier check saw, in place of running the case.
    cached: bool = False
    #: Why `--changed` had to run the case.
    ran_because: str = ""
    #: An `Edit`. Empty if the program is the recorded one, or its outputs were not compared.
    edit: str = ""

    @property
    def was_interrupted(self) -> bool:
        """Whether it only stands for a check that Ctrl-C prevented. Its status is `fail`."""
        return any(finding.kind == Kind.INTERRUPTED for finding in self.findings)
