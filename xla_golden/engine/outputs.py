"""Holds a compiled program's outputs against the golden."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from xla_golden.backends.base import Executable, Observed
from xla_golden.engine import known
from xla_golden.engine.task import Task
from xla_golden.errors import suggestion
from xla_golden.numerics import coverage
from xla_golden.numerics.compare import Expected, Mismatch
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.jumps import PROBE_TARGET
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import weakness
from xla_golden.reference.weakness import Weakness
from xla_golden.store.golden import Golden
from xla_golden.verdict import movement
from xla_golden.verdict.finding import Advice, Advisory, Fact, Kind
from xla_golden.verdict.observations import Compared, NotCompared, Note, Observation
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_ARBITRARY_SIGNS = (
    "\nUnless it holds eigenvectors or singular vectors: their signs are arbitrary, so return "
    "their product or their absolute values."
)
_CHAOTIC = "\nUnless rounding decides this output too, as it does others of this program."
_EDITED_CALLBACK = "\nUnless you have edited one of its callbacks: then record the case again."
_WEAK_REMEDY = (
    "Choose livelier inputs or weights, or say that it is meant: "
    'weak="why", in @xg.case or @pytest.mark.xla_golden.'
)


def run(executable: Executable, golden: Golden, lowered: Lowered, arrays: Arrays) -> Observed:
    """Makes all the program's runs, and keeps the faults that the backend saw in any of them."""
    faults: list[Fact] = []

    def once(given: Arrays) -> Arrays:
        got = executable.run(given)
        faults.extend(got.faults if isinstance(got, Observed) else ())
        return got

    return Observed(golden.run(once, lowered, arrays), tuple(faults))


def differ(task: Task, golden: Golden, got: Arrays) -> bool:
    return bool(
        golden.expected(task.setup.target.precision, task.owed.declarations).mismatches(got)
    )


def compare(task: Task, golden: Golden, got: Observed, changed: bool) -> Iterator[Observation]:
    """`changed` says that the program is not the recorded one."""
    return compare_runs(task, golden, {"": got}, changed)


def compare_runs(
    task: Task, golden: Golden, runs: Mapping[str, Observed], changed: bool
) -> Iterator[Observation]:
    """Does as `compare` for runs that must all give the golden. A finding names its run."""
    enter_stage(Stage.COMPARING)
    expected = golden.expected(task.setup.target.precision, task.owed.declarations)
    if task.setup.config.devices > 1:
        expected = expected.on_several_devices()
    mismatches, findings = [], []
    hint = _ARBITRARY_SIGNS if '"Eigh"' in golden.hlo else ""
    hint += _EDITED_CALLBACK if PROBE_TARGET in golden.hlo and not changed else ""
    blind = weakness.blind_outputs(expected, golden.lowered)
    hint += _CHAOTIC if Weakness.LOOSE in blind.values() and not changed else ""
    for name, got in runs.items():
        own = expected.mismatches(got)
        order = golden.reading_order() if own else {}
        own.sort(key=lambda each: order.get(each.output, 0))
        mismatches += own
        for finding in (*_findings(task, own, got, expected, changed), *got.faults):
            message = f"with {name}, {finding.message}" if name else finding.message
            findings.append(replace(finding, message=message, remedy=finding.remedy + hint))
    unchecked = coverage.unchecked_elements(expected)
    unusable = tuple(_without_a_compared_element(task, expected, unchecked))
    if not findings and len(unusable) == len(expected.outputs):
        yield NotCompared(Check.OUTPUTS, "no output has an element to compare", unusable)
    else:
        share, left_out = max(map(expected.budget_used, runs.values())), sum(unchecked.values())
        compared = Compared(
            Check.OUTPUTS,
            tuple(findings),
            f"rounding decides {left_out} elements, which were left out" if left_out else "",
            budget_used=share if math.isfinite(share) else None,
        )
        yield from known.with_elements(task, golden, Kind.OUTPUTS, compared, mismatches)
        yield from unusable
    reported = {finding.output for finding in unusable}
    yield from (e for e in _weak(task, golden, expected, blind) if e.output not in reported)
    yield from map(Note, (*coverage.how_far_compared(expected), *golden.notes))
    if strays := task.owed.declarations.unmatched_names(golden.outputs):
        message = f"a declaration names the output '{strays[0]}', and there is none. "
        yield Fact(Kind.BAD_CASE, message + suggestion(strays[0], golden.outputs))


def _findings(
    task: Task, mismatches: list[Mismatch], got: Arrays, expected: Expected, changed: bool
) -> Iterator[Fact]:
    remedy = (
        f"The program changed. If that is intended, run: {task.full_record_command}"
        if changed
        else "The program is the recorded one, so recording again will not help: the compiler "
        f"is at fault.{task.run_explain}"
    )
    for count, found in enumerate(mismatches):
        name, drawn = (
            found.output,
            count < movement.MOST_PICTURES
            and found.in_values
            and found.output not in expected.sketches,
        )
        yield Fact(
            Kind.OUTPUTS,
            f"output '{name}' {found.message}",
            output=name,
            remedy=remedy,
            evidence=movement.picture(name, got[name], expected) if drawn else None,
            declarable=found.in_values or not changed,
        )


def _without_a_compared_element(
    task: Task, expected: Expected, unchecked: dict[str, int]
) -> Iterator[Fact]:
    """Yields a fact for each such output. An empty one is harmless if another is compared."""
    names = [name for name, values in expected.outputs.items() if unchecked[name] == values.size]
    for name in names:
        empty = not expected.outputs[name].size
        cause = "is empty" if empty else "may be anything: rounding decides every element"
        harmless = empty and len(names) < len(expected.outputs)
        yield _weakness(
            task, name, f"output '{name}' {cause}", Advice.EMPTY_OUTPUT if harmless else None
        )


def _weak(
    task: Task, golden: Golden, expected: Expected, blind: Mapping[str, Weakness]
) -> Iterator[Fact]:
    """Yields a fact for each output in which a wrong value could pass, and advice on dull ones."""
    stored = {each.output: each for each in golden.findings if each.kind == Kind.WEAK_GOLDEN}
    for name, cause in blind.items():
        is_asked_for = cause is Weakness.LOOSE and task.owed.declarations.tolerance_of(name)
        here = "" if name in stored else " here"  # with this precision or tolerance
        advice = Advice.WIDE_TOLERANCE if is_asked_for else None
        yield _weakness(task, name, f"output '{name}' {cause.value.format(here=here)}", advice)
    measured = golden.budgets.limits
    coarse = measured.get(task.setup.target.precision, measured["bfloat16"])
    for name in sorted(expected.outputs.keys() - blind.keys() - stored.keys()):
        if count := np.sum(np.isinf(coarse[name]) & ~np.isinf(measured["full"][name])):
            message = f"output '{name}' has {count} elements that may be anything on this hardware"
            yield _weakness(task, name, message, None)
    for output, finding in stored.items():
        if output is not None and output in expected.outputs and output not in blind:
            hides = np.isinf(expected.limits[output]).any()
            yield _weakness(
                task, output, finding.message, None if hides else Advice.CONSTANT_OUTPUT
            )


def _weakness(task: Task, output: str | None, message: str, advice: Advice | None) -> Fact:
    remedy = _WEAK_REMEDY
    if table := task.declarations_table:
        remedy = f'If that is meant, write weak = "why" under {table}. Or list the case in exclude.'
    if advice:
        return Advisory(Kind.WEAK_GOLDEN, message, advice, output=output, remedy=remedy)
    return Fact(Kind.WEAK_GOLDEN, message, output=output, remedy=remedy)
