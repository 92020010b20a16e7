"""The one function that turns findings, declarations and settings into a status."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from xla_golden.cases import versions
from xla_golden.cases.declarations import Declarations, Known
from xla_golden.verdict.finding import HLO_KINDS, Finding
from xla_golden.verdict.result import Status

HloMode = Literal["strict", "warn", "off"]
_FATAL_KINDS = frozenset({"compile-error", "crash", "timeout"})


@dataclass(frozen=True)
class Circumstances:
    """Where a case was checked, and how far the check came."""

    platform: str
    config: str
    architecture: str
    #: Such as "tensorflow 2.22.0".
    compiler: str
    hlo: HloMode = "strict"
    #: Whether the optimized HLO was compared with a snapshot, and is the same.
    snapshot_matched: bool = False
    #: The kinds of finding that were looked for to the end, whether or not any was found.
    examined: frozenset[str] = frozenset()
    #: The compiler behind a kind of finding, where it is not the platform's own.
    compiler_of: Mapping[str, str] = field(default_factory=dict)
    #: Likewise, for a finding that was stored on another machine.
    architecture_of: Mapping[str, str] = field(default_factory=dict)
    skipped: bool = False


def judge(
    findings: Iterable[Finding], declarations: Declarations, where: Circumstances
) -> tuple[Status, tuple[Finding, ...]]:
    """The status, and the findings with their final severities."""
    found = [
        replace(finding, severity="warning")
        if finding.kind in HLO_KINDS and where.hlo == "warn"
        else finding
        for finding in findings
        if not (finding.kind in HLO_KINDS and where.hlo == "off")
        and not (finding.kind == "weak-golden" and declarations.means_weak(finding.output))
    ]
    declared = [known for known in declarations.known if applies(known, where)]
    judged = [_excused(finding, declared) for finding in found]
    judged += [fixed for known in declared for fixed in _fixed(known, found, where)]
    # Errors first, and wrong numbers before changed HLO.
    judged.sort(key=lambda finding: (finding.severity != "error", finding.kind in HLO_KINDS))
    return _status(judged, where), tuple(judged)


def _status(findings: list[Finding], where: Circumstances) -> Status:
    severities = {finding.severity for finding in findings}
    if "error" in severities:
        return "fail"
    if where.skipped:
        return "skip"
    if "known" in severities:
        return "xfail"
    if "outputs" in where.examined:
        return "pass"
    return "compiled" if where.snapshot_matched else "skip"


def applies(known: Known, where: Circumstances) -> bool:
    limits = (
        (known.platforms, where.platform),
        (known.configs, where.config),
        (known.architectures, where.architecture_of.get(known.kind, where.architecture)),
    )
    compiler = where.compiler_of.get(known.kind, where.compiler)
    return all(admits(names, name) for names, name in limits) and (
        not known.versions or any(versions.contains(each, compiler) for each in known.versions)
    )


def admits(names: Sequence[str], name: str) -> bool:
    """A name after a `!` is left out; with only such names, all others are in."""
    wanted = [each for each in names if not each.startswith("!")]
    return f"!{name}" not in names and (not wanted or name in wanted)


def _covers(known: Known, finding: Finding) -> bool:
    return (
        known.kind == finding.kind
        and finding.severity == "error"
        and finding.declarable
        and (not known.outputs or finding.output in known.outputs)
        and re.search(known.match or "", finding.message) is not None
    )


def _excused(finding: Finding, declared: list[Known]) -> Finding:
    for known in declared:
        if _covers(known, finding):
            link = f" ({known.link})" if known.link else ""
            return replace(finding, severity="known", remedy=f"Known: {known.reason}{link}")
    return finding


def _fixed(known: Known, found: list[Finding], where: Circumstances) -> Iterator[Finding]:
    # A fault is gone only if the check came far enough to have met it.
    completed = known.kind in where.examined or (
        known.kind in _FATAL_KINDS and "outputs" in where.examined
    )
    if not known.strict or not completed:
        return
    covered = {finding.output for finding in found if _covers(known, finding)}
    gone: list[str | None] = [name for name in known.outputs if name not in covered]
    for output in gone if known.outputs or covered else [None]:
        place = f" in '{output}'" if output else ""
        yield Finding(
            "fixed",
            f"the known '{known.kind}' fault no longer occurs{place}: {known.reason}",
            output=output,
            remedy="Remove the xg.Known, or limit its platforms, configs, versions or outputs.",
        )
