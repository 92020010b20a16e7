"""Compiles and runs a program on a backend, and holds the result against the golden."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from xla_golden import hlo
from xla_golden.backends.base import Backend
from xla_golden.engine import costs, snapshots
from xla_golden.engine.events import BudgetUsed, Event, Events, Examined, Note, Task
from xla_golden.errors import suggestion
from xla_golden.numerics import compare
from xla_golden.numerics.dtypes import Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import weakness
from xla_golden.store.golden import Golden
from xla_golden.verdict import movement
from xla_golden.verdict.finding import Finding
from xla_golden.workers.protocol import Stage

if TYPE_CHECKING:
    from xla_golden.frontends.tensorflow.trace import Trace

_STORED_REMEDIES = {
    "lowering": "Eager TensorFlow and XLA compute different things. Change the program, or "
    'declare it with xg.Known("lowering", ...).',
    "weak-golden": "Choose livelier inputs or weights, or say that it is meant: "
    'weak="why", in @xg.case or @pytest.mark.xla_golden.',
}


def check_compiled(
    task: Task,
    backend: Backend,
    golden: Golden,
    lowered: Lowered,
    program: str,
    arrays: Arrays,
    trace: "Trace | None" = None,
) -> Generator[Event, None, Arrays | None]:
    """`program` is `lowered` in review form. Returns the outputs, if the target runs."""
    target, outputs = backend.target, None
    yield Stage("compiling")
    executable = backend.compile(lowered, trace)
    if target.runs:
        yield Stage("compiling and running" if trace else "running")
        outputs = executable.run(arrays)
        yield Stage("comparing outputs")
        yield from _output_findings(task, backend, golden, outputs, program != golden.hlo)
        yield Examined("outputs")
    yield Examined("compile-error")
    if task.hlo == "off" and not task.update and not task.max_growth:
        return outputs
    yield from snapshots.check_other_targets(task, target, golden.hlo)
    if target.name is None or not task.keeps_snapshot:
        if task.max_growth:
            yield Note("the limits on growth were not checked: no snapshot is kept here")
        return outputs
    yield Stage("reading the optimized HLO")
    if optimized := executable.optimized():
        form = snapshots.review(optimized.hlo, lowered, trace.rename if trace else str)
        notes = {"program": snapshots.program_digest(program), "compiler": target.compiler}
        if task.flags:
            notes["flags"] = " ".join(task.flags)
        fresh = hlo.Snapshot(form.text, notes, form.origins)
        yield from costs.prepare(task, optimized)
        yield from snapshots.check_optimized(task, target, fresh, lambda: costs.of(optimized))
    return outputs


def stored_findings(golden: Golden, kind: str) -> Events:
    for finding in golden.findings:
        if finding.kind == kind:
            yield with_remedy(finding)
    if kind == "lowering" and golden.provenance["eager"] == "compared":
        yield Examined("lowering", golden.provenance["compiler"], golden.provenance["architecture"])
    elif kind == "lowering":
        yield Note(f"eager TensorFlow was {golden.provenance['eager']}")


def with_remedy(finding: Finding) -> Finding:
    harmless = finding.kind == "lowering" and finding.severity == "warning"
    return finding if harmless else replace(finding, remedy=_STORED_REMEDIES[finding.kind])


def _output_findings(
    task: Task, backend: Backend, golden: Golden, outputs: Arrays, program_changed: bool
) -> Events:
    if strays := sorted(task.declarations.named_outputs() - set(golden.outputs)):
        yield Finding(
            "bad-case",
            f"a declaration names the output '{strays[0]}', and there is none. "
            + suggestion(strays[0], golden.outputs),
        )
    precision = backend.target.precision
    limits = compare.limits_for(golden.outputs, golden.budgets, precision, task.declarations)
    signed = [o for o in golden.budgets.signed_zeros if not task.declarations.tolerance_of(o)]
    remedy = (
        f"The program changed. If that is intended, run: {task.record_command}"
        if program_changed
        else "The program is the recorded one, so recording again will not help: the compiler "
        f"is at fault.{task.explain_advice}"
    )
    if math.isfinite(share := compare.budget_used(outputs, golden.outputs, limits)):
        yield BudgetUsed(share)
    mismatches = compare.mismatches(outputs, golden.outputs, limits, tuple(signed))
    for count, found in enumerate(mismatches):
        name, picture = found.output, None
        if count < movement.MOST_PICTURES and name in outputs and name in golden.outputs:
            expected = golden.outputs[name]
            picture = movement.picture(outputs[name], expected, limits[name], name in signed)
        message = f"output '{name}' {found.message}"
        # A known wrong value must not hide an output that the program itself has reshaped.
        own_doing = program_changed and not found.message.startswith("differs")
        yield Finding(
            "outputs",
            message,
            output=name,
            remedy=remedy,
            evidence=picture,
            declarable=not own_doing,
        )
    yield from _loosened(golden, limits)
    for name, limit in limits.items():
        if free := np.count_nonzero(np.isinf(limit)):
            yield Note(
                f"{free} of {limit.size} elements of '{name}' were not compared: rounding decides"
            )


def _loosened(golden: Golden, limits: Arrays) -> Events:
    """The outputs that are weak only under the case's tolerance or the platform's precision."""
    stored = {finding.output for finding in golden.findings if finding.kind == "weak-golden"}
    measured = golden.budgets.limits["full"]
    looser = {
        name: values
        for name, values in golden.outputs.items()
        if name not in stored and limits[name] is not measured[name]
    }
    for finding in weakness.weak_outputs(looser, limits, set()):
        yield with_remedy(replace(finding, message=f"{finding.message.partition(':')[0]} here"))
