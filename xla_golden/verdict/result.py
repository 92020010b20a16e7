"""The outcome of one case on one platform under one config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xla_golden.verdict.finding import Finding

Status = Literal["pass", "compiled", "fail", "xfail", "skip"]
FileChange = Literal["added", "changed", "removed", "unchanged"]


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
