"""Holds findings against the faults that a case declares with `xg.Known`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from xla_golden.cases import versions
from xla_golden.cases.declarations import Known, covers, matches
from xla_golden.cases.limits import admits
from xla_golden.numerics.compare import WHOLE_OUTPUT
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.observations import (
    WHOLE_CASE,
    Compared,
    Observation,
    ProgramEdited,
    RecordedElements,
)
from xla_golden.verdict.owed import Owed, Toolchain
from xla_golden.verdict.stages import Stage

#: A death in these stages is declared only by a `match` that names the stage.
_NOT_THE_COMPILERS = (Stage.BUILDING, Stage.READING_GOLDEN, Stage.WRITING_GOLDEN)


def in_force(owed: Owed, eager_toolchain: Toolchain | None = None) -> list[Known]:
    """Returns the declared faults whose limits take in this platform, config and toolchain.

    A replay repeats eager's stored findings, so for those the recording's toolchain counts.
    """

    def applies(known: Known) -> bool:
        toolchain = (known.kind == Kind.LOWERING and eager_toolchain) or owed.toolchain
        return (
            admits(known.platforms, owed.platform)
            and admits(known.configs, owed.config)
            and admits(known.architectures, toolchain.architecture)
            and (
                not known.versions
                or any(versions.contains(each, toolchain.compiler) for each in known.versions)
            )
        )

    return list(filter(applies, owed.declarations.known))


def describes(known: Known, finding: Finding) -> bool:
    return (
        known.kind == finding.kind
        and finding.severity == "error"
        and covers(known.outputs, finding.output)
        and (finding.stage not in _NOT_THE_COMPILERS or known.match is not None)
        and re.search(known.match or "", finding.message) is not None
    )


def excused(
    finding: Finding, declared: Sequence[Known], source: object, seen: Sequence[Observation]
) -> Finding:
    """Returns the finding as `known` if a declaration covers it, or with the reason why not.

    `source` is the one among `seen` that holds it.
    """
    known = next((each for each in declared if describes(each, finding)), None)
    if known is None or not finding.declarable:
        return finding
    if ProgramEdited() in seen:
        message = f"{finding.message}\n  Its xg.Known was recorded for another program."
        return replace(finding, message=message, declarable=False)
    if spread := _spread(finding, source, seen):
        remedy = (
            "If it is still the declared fault, delete the *.known.json files in the case's "
            "folder, and record it again."
        )
        return replace(finding, message=finding.message + spread, remedy=remedy, declarable=False)
    link = f" ({known.link})" if known.link else ""
    return replace(finding, severity="known", remedy=f"Known: {known.reason}{link}")


def _spread(finding: Finding, source: object, seen: Sequence[Observation]) -> str:
    """Says how the fault goes beyond the recorded elements; empty if it does not."""
    output = finding.output or WHOLE_CASE
    stored = [
        each for each in seen if isinstance(each, RecordedElements) and each.kind == finding.kind
    ]
    if not stored or output not in stored[-1].by_output:
        return ""
    wrong = source.wrong.get(output, WHOLE_OUTPUT) if isinstance(source, Compared) else WHOLE_OUTPUT
    new = np.setdiff1d(wrong, stored[-1].by_output[output])
    if not new.size:
        return ""
    what = "this" if new[0] < 0 else f"{new.size} of the {wrong.size} wrong elements"
    return f"\n  Its xg.Known does not cover {what}, which the record did not see."


def fixed(known: Known, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yields an error for each part of a declared fault that none of the findings shows."""
    seen = {finding.output for finding in findings if describes(known, finding)}
    gone: list[str | None] = [
        name for name in known.outputs if not any(matches(name, e) for e in seen)
    ]
    for output in gone if known.outputs or seen else [None]:
        place = f" in '{output}'" if output else ""
        yield Finding(
            Kind.FIXED,
            f"the known '{known.kind}' fault no longer occurs{place}: {known.reason}",
            output=output,
            remedy="Remove the xg.Known, or limit its platforms, configs, versions or outputs.",
        )
