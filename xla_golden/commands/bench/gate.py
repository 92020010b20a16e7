"""Gives a benchmark its exit status, by the rule that a check's results follow."""

from collections.abc import Iterator

from xla_golden.commands.bench.measurements import Bench, CaseBench, Change
from xla_golden.errors import UsageError
from xla_golden.verdict import judge
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.observations import Compared, Inconclusive, Observation
from xla_golden.verdict.owed import Check, Owed
from xla_golden.verdict.result import Result

_NOISY = (
    "this run or the baseline is too noisy to rule a slow-down out; measure both with more "
    "--rounds, or with --threads 1"
)
_NEW = "the baseline has no time for it; measure a new baseline"


def exit_status(bench: Bench) -> int:
    """Returns 0 or 1, or raises `UsageError` where times were owed and not compared."""
    gated = bench.has_baseline or bool(bench.changes)
    results = [result for each in bench.results for result in _results(each, gated)]
    if (status := judge.exit_status(results)) < 2:
        return status
    if results:
        raise UsageError(judge.why_incomplete(results))
    if any(timing.rounds for each in bench.results for timing in each.timings):
        raise UsageError(
            "No time of XLA's is in both this run and the baseline, so nothing was compared."
        )
    raise UsageError("Nothing could be timed. The reasons are above.")


def _results(case: CaseBench, gated: bool) -> Iterator[Result]:
    """Against a baseline, each of XLA's runtimes owes a time. Otherwise any time will do."""

    def judged(label: str, *seen: Observation) -> Result:
        owed = dict.fromkeys([Check.OUTPUTS, Check.TIME] if gated else [Check.OUTPUTS], "")
        return judge.judge(Owed(f"{case.case} on {label}", "bench", "default", owed), seen)

    if case.error:
        yield judged("every runtime", Finding(Kind.BAD_CASE, case.error))
    for timing in case.timings:
        if timing.fault:
            yield judged(timing.label, Finding(Kind.OUTPUTS, timing.reason))
        elif timing.rounds and not gated:
            yield judged(timing.label, Compared(Check.OUTPUTS))
    for change in case.changes:
        yield judged(change.label, Compared(Check.OUTPUTS), _observed(change))


def _observed(change: Change) -> Observation:
    if change.verdict in ("unsure", "new"):
        return Inconclusive(Check.TIME, _NOISY if change.verdict == "unsure" else _NEW)
    return Compared(Check.TIME, (Finding(Kind.COST, change.verdict),) if change.failed else ())
