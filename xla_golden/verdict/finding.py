"""What a check can find."""

from dataclasses import dataclass, field
from typing import Literal

from xla_golden.verdict.evidence import Evidence

Severity = Literal["error", "warning", "known"]

HLO_KINDS = frozenset({"lowered-hlo", "optimized-hlo", "missing-hlo"})
#: Faults of the toolchain, which `Known` may cover. The other kinds are the project's to mend.
DECLARABLE_KINDS = frozenset(
    {"outputs", "lowering", "compile-error", "crash", "timeout", "no-reference"}
)


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or worth knowing about a case; docs/results.md lists the kinds."""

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
