"""The third answer: whether eager TensorFlow agrees with the lowered program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xla_golden.cases.declarations import Declarations
from xla_golden.frontends.tensorflow import eager
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.numerics import budget, compare
from xla_golden.numerics.compare import Budgets
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos import dataflow, proto
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.finding import Finding


@dataclass(frozen=True)
class Verdict:
    #: Their messages hold no eager value, since those vary with the machine; their details do.
    findings: tuple[Finding, ...]
    #: "compared", or "not available: " and why.
    eager: str = "compared"


def examine(
    trace: Trace,
    lowered: Lowered,
    answers: Sequence[Arrays],
    budgets: Budgets,
    declarations: Declarations,
) -> Verdict:
    """An output is at fault if eager disagrees with every one of `answers`."""
    findings = assert_warnings(trace)
    run = eager.run_eagerly(trace, list(lowered.aliases))
    if run.unavailable:
        return Verdict(tuple(findings), f"not available: {run.unavailable}")
    if run.outputs is None:
        message = f"eager TensorFlow raises where XLA gives an answer: {run.raised}"
        return Verdict((Finding("lowering", message), *findings))
    first, *others = (_disagreements(run.outputs, a, budgets, declarations) for a in answers)
    is_random = dict(
        zip(lowered.results, dataflow.random_results(proto.load(lowered.module)), strict=True)
    )
    for name, found in first.items():
        if all(name in other for other in others):
            findings.append(_finding(found, is_random.get(name, False)))
    return Verdict(tuple(findings))


def assert_warnings(trace: Trace) -> list[Finding]:
    if not (asserts := eager.dropped_asserts(trace)):
        return []
    message = f"XLA drops the program's {' and '.join(asserts)}: compiled, it checks nothing"
    return [Finding("lowering", message, "warning")]


def _disagreements(
    got: Arrays, answer: Arrays, budgets: Budgets, declarations: Declarations
) -> dict[str, compare.Mismatch]:
    limits = {}
    for name, expected in answer.items():
        measured = budgets.limits["full"].get(name)
        if measured is None or measured.shape != expected.shape:
            measured = np.zeros(expected.shape)
        limits[name] = budget.eager_limit(expected, measured)
        if tolerance := declarations.tolerance_of(name):
            limits[name] = np.maximum(limits[name], compare.fixed_limit(expected, tolerance))
    return {found.output: found for found in compare.mismatches(got, answer, limits)}


def _finding(found: compare.Mismatch, is_random: bool) -> Finding:
    message = f"eager TensorFlow and XLA's interpreter disagree on output '{found.output}'"
    if is_random and found.message.startswith("differs"):
        message += ", which depends on a random op: the two draw different numbers by design"
        return Finding("lowering", message, "warning", found.output)
    return Finding("lowering", message, output=found.output, detail=f"Eager {found.message}")
