"""Turns what was owed, seen and declared into statuses and an exit status.

Every entry point goes through `judge` and `exit_status`. A result starts by owing its comparisons,
and each is settled by an observation or a waiver. What is left unsettled fails.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xla_golden.cases.declarations import Known
from xla_golden.cases.limits import admits
from xla_golden.verdict import declared
from xla_golden.verdict.finding import FATAL_KINDS, HLO_KINDS, Fact, Finding, Kind, rated
from xla_golden.verdict.observations import (
    Compared,
    Completed,
    Declined,
    Edited,
    Inapplicable,
    Inconclusive,
    NotCompared,
    Note,
    NothingToReplay,
    Observation,
    Owes,
    RanOn,
    all_of,
    last_of,
)
from xla_golden.verdict.owed import Check, Owed, Toolchain
from xla_golden.verdict.result import CheckResult, Edit, Ending, Result, Status
from xla_golden.verdict.stages import Stage

#: Each finding, with the comparison that it belongs to, if any.
_Judged = list[tuple[Check | None, Finding]]
_NOTHING_COMPARED = "nothing was compared: the platform does not run, and no snapshot matched"


def judge(owed: Owed, seen: Sequence[Observation]) -> Result:
    """Gives a case's result. `seen` holds every try, so a wrong answer in any of them counts."""
    compared, ran_on = all_of(Compared, seen), last_of(RanOn, seen) or RanOn(Toolchain())
    recorded_on = (each.toolchain for each in seen if isinstance(each, Compared | NotCompared))
    known = declared.in_force(owed, ran_on.toolchain, next(filter(None, recorded_on), None))
    owed = replace(owed, checks={**owed.checks, **{e.check: "" for e in all_of(Owes, seen)}})
    skip_reason = next(_skip_reasons(owed, seen), "")
    judged = _judged_findings(owed, seen, known)
    checks = {check: _ending(check, owed, seen, judged, skip_reason) for check in owed.checks}
    findings = [finding for _, finding in judged]
    inconclusive = {each.check: each.reason for each in all_of(Inconclusive, seen)}
    if not any(finding.severity == "error" for finding in findings):
        findings += [
            Finding(Kind.NOT_COMPARED, f"the '{check}' comparison was not made: {ended.reason}")
            for check, ended in checks.items()
            if ended.outcome is Ending.MISSING and check not in inconclusive
        ]
    # Errors first, and wrong numbers before changed HLO.
    findings.sort(key=lambda finding: (finding.severity != "error", finding.kind in HLO_KINDS))
    skip_reason = skip_reason or next(iter(inconclusive.values()), "")
    status = _status(owed, compared, findings, skip_reason)
    return Result(
        owed.case,
        owed.platform,
        owed.config,
        status,
        tuple(findings),
        (skip_reason or _NOTHING_COMPARED) if status == "skip" else "",
        tuple(dict.fromkeys(note.text for note in all_of(Note, seen))),
        budget_used=max(
            (c.budget_used for c in compared if c.budget_used is not None), default=None
        ),
        checks={str(check): ended for check, ended in checks.items()},
        target=ran_on.target,
        compiler=ran_on.toolchain.compiler,
        edit=_edit(last_of(Edited, seen), checks.get(Check.OUTPUTS), findings),
    )


def _edit(edited: Edited | None, outputs: CheckResult | None, findings: Sequence[Finding]) -> str:
    errors = {each.kind for each in findings if each.severity == "error"}
    if not edited or not outputs or not outputs.made:
        return ""
    if Kind.OUTPUTS in errors:
        return Edit.OUTPUTS
    if Kind.SAME_AS in errors:
        return Edit.PORT
    if Kind.STALE_GOLDEN in errors:  # they were compared on other data than the case's
        return ""
    return Edit.NAMES if edited.only_names else Edit.PROGRAM


def exit_status(results: Sequence[Result]) -> int:
    """Gives 1 if a case failed, 2 if the run did not compare what it was asked to, and else 0."""
    errors = (each for result in results for each in result.findings if each.severity == "error")
    if any(result.status == "fail" for result in results) or any(errors):
        return 1
    return 2 if why_incomplete(results) else 0


def why_incomplete(results: Sequence[Result]) -> str:
    """Says why a run without a failure is no success either; empty if it is one."""
    columns = defaultdict(list)
    for result in results:
        columns[result.platform, result.config].append(result)
        for ended in result.checks.values():
            if ended.outcome is Ending.MISSING:
                return f"Not everything was compared for {result.case}: {ended.reason}."
    pruned = any("removed" in result.files.values() for result in results)
    if all(result.status == "skip" for result in results) and not pruned:
        return "Every case was skipped, so nothing was checked."
    for (platform, _), own in columns.items():
        endings = {ended.outcome for result in own for ended in result.checks.values()}
        if Ending.SKIPPED in endings and all(result.status == "skip" for result in own):
            return f"Every case was skipped on '{platform}', so nothing was checked there."
    return ""


def _judged_findings(owed: Owed, seen: Sequence[Observation], known: Sequence[Known]) -> _Judged:
    """Gives each fact its severity, and adds a finding for each declared fault that is gone."""
    found = [(source, fact) for source in seen for fact in _facts_in(owed, source)]
    facts = [fact for _, fact in found]
    faulty = {f.output for f in facts if f.kind in (Kind.OUTPUTS, Kind.LOWERING) and f.output}
    judged: dict[object, tuple[Check | None, Finding]] = {}
    for source, fact in found:
        check = source.check if isinstance(source, Compared | NotCompared) else None
        waived = isinstance(source, NotCompared) and owed.checks.get(source.check)
        if (fact.kind in HLO_KINDS and owed.hlo == "off") or _is_meant_to_be_weak(owed, fact):
            continue
        if fact.kind == Kind.WEAK_GOLDEN and fact.output in faulty:  # it does show a fault
            continue
        if waived or (fact.kind in HLO_KINDS and owed.hlo == "warn"):
            finding = rated(fact, "warning")
        else:
            finding = declared.excused(fact, known, source, seen)
        # A second try reports the same again.
        judged[finding.kind, finding.output, finding.message, finding.severity] = check, finding
    gone = (each for each in known if each.strict and _would_have_shown(each.kind, seen))
    return [*judged.values(), *((None, rated(f)) for k in gone for f in declared.fixed(k, facts))]


def _ending(
    check: Check, owed: Owed, seen: Sequence[Observation], judged: _Judged, skip_reason: str
) -> CheckResult:
    """Settles one owed comparison."""
    own = [finding for belongs_to, finding in judged if belongs_to is check]
    severities = {finding.severity for finding in own}
    ignored = owed.hlo == "off" and check in (Check.LOWERED_HLO, Check.OPTIMIZED_HLO)
    if not ignored and (made := [c for c in all_of(Compared, seen) if c.check is check]):
        if "error" in severities or any(finding.kind in HLO_KINDS for finding in own):
            return CheckResult(Ending.DIFFERED, made[-1].remark)
        return CheckResult(
            Ending.KNOWN if "known" in severities else Ending.MATCHED, made[-1].remark
        )
    if skip_reason:
        return CheckResult(Ending.SKIPPED, skip_reason)
    if setting := owed.checks[check]:
        return CheckResult(Ending.WAIVED, setting)
    for each in seen:
        if isinstance(each, Inapplicable | NotCompared | Inconclusive) and each.check is check:
            causes = each.facts if isinstance(each, NotCompared) else ()
            # A declaration has made each cause a known fault, or no finding at all.
            is_declared = bool(causes) and severities <= {"known"}
            waived = is_declared or isinstance(each, Inapplicable)
            return CheckResult(Ending.WAIVED if waived else Ending.MISSING, each.reason)
    findings = [finding for _, finding in judged]
    if error := next((each for each in findings if each.severity == "error"), None):
        return CheckResult(Ending.MISSING, f"the check ended in '{error.kind}'")
    if fatal := next(
        (f for f in findings if f.severity == "known" and f.kind in FATAL_KINDS), None
    ):
        return CheckResult(Ending.WAIVED, f"the check ended in a known '{fatal.kind}'")
    return CheckResult(Ending.MISSING, "the worker reported nothing about it")


def _status(
    owed: Owed, compared: Sequence[Compared], findings: Sequence[Finding], skip_reason: str
) -> Status:
    severities = {finding.severity for finding in findings}
    if "error" in severities:
        return "fail"
    if skip_reason:
        return "skip"
    if "known" in severities:
        return "xfail"
    if Check.OUTPUTS in owed.checks:
        return "pass"
    if not owed.has_data and any(e.check in (Check.COST, Check.CAPACITY) for e in compared):
        return "compiled"
    of_hlo = [e for e in compared if e.check in (Check.OPTIMIZED_HLO, Check.HLO_EXPECTATION)]
    return "compiled" if of_hlo and not any(each.facts for each in of_hlo) else "skip"


def _is_meant_to_be_weak(owed: Owed, fact: Fact) -> bool:
    return fact.kind == Kind.WEAK_GOLDEN and owed.declarations.means_weak(fact.output)


def _skip_reasons(owed: Owed, seen: Sequence[Observation]) -> Iterator[str]:
    """Yields the reasons for which the case may be skipped. Any other skip is a finding."""
    for each in seen:
        if isinstance(each, Declined) and not owed.required:
            yield each.reason
        elif isinstance(each, NothingToReplay) and _expects_no_reference(owed, each):
            yield f"it has no reference: its last record ended in '{each.failure.kind}'"


def _expects_no_reference(owed: Owed, seen: NothingToReplay) -> bool:
    """Whether the case declares, for `cpu`, the fault that ended its record.

    A program that XLA refuses or crashes on usually stops the interpreter first, so a declared
    fault of the compiler's also accounts for a failure of the interpreter's.
    """
    last = seen.failure
    return any(
        declared.describes(known, last)
        or known.kind == last.kind == Kind.CRASH  # the stored message names no signal to match
        or known.kind != last.kind == Kind.NO_REFERENCE
        for known in owed.declarations.known
        if known.kind in FATAL_KINDS
        and admits(known.platforms, "cpu")
        and admits(known.configs, "default")
    )


def _facts_in(owed: Owed, seen: Observation) -> Sequence[Fact]:
    match seen:
        case Fact():
            return [seen]
        case Compared() | NotCompared():
            return seen.facts
        case Declined() if owed.required:
            message = f"the platform must check this case, and cannot take it: {seen.reason}"
            remedy = (
                'Declare it with xg.Known("compile-error", ...), or set required-targets to leave '
                "the case out, and delete the target's snapshot of it."
            )
            return [Fact(Kind.COMPILE_ERROR, message, remedy=remedy)]
        case NothingToReplay(last) if not _expects_no_reference(owed, seen):
            message = f"the last record ended in '{last.kind}': {last.message}"
            remedy = "Mend the case or declare the fault, and record it again with TensorFlow."
            return [Fact(Kind.NO_REFERENCE, message, remedy=remedy, declarable=False)]
    return []


def _would_have_shown(kind: str, seen: Sequence[Observation]) -> bool:
    """Whether the check came so far that a fault of this kind would have shown."""
    done = {each.check for each in all_of(Compared, seen)} | {
        e.stage for e in all_of(Completed, seen)
    }
    ran: set[Check | Stage] = {Check.OUTPUTS, Stage.INTERPRETING}
    proof: dict[str, set[Check | Stage]] = {
        Kind.OUTPUTS: {Check.OUTPUTS},
        Kind.LOWERING: {Check.EAGER},
        Kind.COMPILE_ERROR: {Stage.COMPILING},
        Kind.NO_REFERENCE: {Stage.INTERPRETING},
        Kind.CRASH: ran,
        Kind.TIMEOUT: ran,
    }
    return not done.isdisjoint(proof[kind])
