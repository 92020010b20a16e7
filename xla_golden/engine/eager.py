"""The third answer: whether the framework, op by op, agrees with the interpreter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from xla_golden.cases.declarations import Declarations
from xla_golden.cases.frameworks import Framework
from xla_golden.engine import known
from xla_golden.engine.task import Task
from xla_golden.frontends.base import BareModule, EagerRun, Interpret, Traced
from xla_golden.numerics.compare import Mismatch, Precision
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.reference import binding
from xla_golden.store.golden import EAGER_COMPARED, Golden
from xla_golden.verdict.finding import Advice, Advisory, Fact, Finding, Kind, rated
from xla_golden.verdict.observations import (
    Compared,
    Inapplicable,
    NotCompared,
    Observation,
    ProgramSeen,
)
from xla_golden.verdict.owed import Check
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_NO_FRAMEWORK = "the program is a bare HLO module"
_NOT_OP_BY_OP = "the program is for other hardware"
OF_ANOTHER_PROGRAM = NotCompared(Check.EAGER, "the golden's outputs are those of another program")


def died(framework: Framework) -> Fact:
    """Returns what a worker's death in the eager run becomes."""
    message = f"eager {framework} crashes or hangs where XLA gives an answer"
    return Fact(Kind.LOWERING, message, remedy=_remedy(framework))


def _remedy(framework: Framework) -> str:
    return (
        f"Eager {framework} and XLA compute different things. Change the program, or declare it "
        'with xg.Known("lowering", ...).'
    )


@dataclass(frozen=True)
class EagerResult:
    observation: Compared | NotCompared | Inapplicable
    mismatches: tuple[Mismatch, ...] = ()
    #: Warnings that XLA drops the program's asserts.
    asserts: tuple[Fact, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Their messages hold no eager value, since those vary with the machine; details do."""
        own = () if isinstance(self.observation, Inapplicable) else self.observation.facts
        return tuple(map(rated, (*own, *self.asserts)))

    @property
    def provenance(self) -> str:
        seen = self.observation
        return EAGER_COMPARED if isinstance(seen, Compared) else f"not available: {seen.reason}"


def compare(
    program: Traced,
    lowered: Lowered,
    golden: Golden,
    arrays: Arrays,
    declarations: Declarations,
    precision: Precision = "full",
) -> EagerResult:
    """Runs the program eagerly on `arrays`, and holds its outputs against the golden's.

    Eager's long running sums drift, and the ops that it leaves to XLA can be miscompiled. So if it
    disagrees, it runs again without either, and an output is at fault only if it disagrees twice.
    """
    enter_stage(Stage.EAGER)
    if (run := _run(program, lowered, golden, arrays)) is None:
        has_python = program.framework is Framework.JAX and not isinstance(program, BareModule)
        reason = _NOT_OP_BY_OP if has_python else _NO_FRAMEWORK
        return EagerResult(Inapplicable(Check.EAGER, reason))
    asserts: tuple[Fact, ...] = ()
    # Where eager raises, that finding says more.
    if not run.raised and (dropped := program.dropped_asserts(own_only=True)):
        message = f"XLA drops the program's {' and '.join(dropped)}: compiled, it checks nothing"
        asserts = (Advisory(Kind.LOWERING, message, Advice.DROPPED_ASSERTS),)
    if run.unavailable:
        message = f"eager {program.framework} gives no answer to compare: {run.unavailable}"
        remedy = 'Change the program, or declare it with xg.Known("lowering", ...).'
        finding = Fact(Kind.LOWERING, message, remedy=remedy)
        return EagerResult(NotCompared(Check.EAGER, run.unavailable, (finding,)), (), asserts)
    if run.outputs is None:
        message = f"eager {program.framework} raises where XLA gives an answer: {run.raised}"
        finding = Fact(Kind.LOWERING, message, remedy=_remedy(program.framework))
        return EagerResult(Compared(Check.EAGER, (finding,)))
    expected = golden.expected_without_xla(precision, declarations)
    mismatches = expected.mismatches(run.outputs)
    if any(each.in_values for each in mismatches):
        enter_stage(Stage.EAGER)
        again = _run(program, lowered, golden, arrays, _interpret)
        if again and again.outputs:
            still = {each.output: each for each in expected.mismatches(again.outputs)}
            mismatches = [still[each.output] for each in mismatches if each.output in still]
    findings = tuple(
        Fact(
            Kind.LOWERING,
            f"eager {program.framework} and XLA's interpreter disagree on output '{found.output}'",
            output=found.output,
            remedy=_remedy(program.framework),
            detail=f"Eager {found.message}",
        )
        for found in mismatches
    )
    borrowed = ", ".join(run.borrowed)
    remark = borrowed and f"with no eager kernel, these ran alone through XLA: {borrowed}"
    return EagerResult(Compared(Check.EAGER, findings, remark), tuple(mismatches), asserts)


def _interpret(module: bytes, arguments: list[Array]) -> list[Array]:
    return binding.evaluate(binding.prepare(module), arguments).results


def _run(
    program: Traced,
    lowered: Lowered,
    golden: Golden,
    arrays: Arrays,
    interpret: Interpret | None = None,
) -> EagerRun | None:
    """Makes all the program's runs eagerly. The first that gives no outputs stands for all."""
    runs: list[EagerRun | None] = []

    def once(given: Arrays) -> Arrays:
        program.load(given)
        runs.append(run := program.run_eagerly(lowered, interpret))
        return run.outputs if run and run.outputs else {}

    outputs = golden.run(once, lowered, arrays)
    made = [run for run in runs if run]
    if not made:
        return None
    if stopped := [run for run in made if run.outputs is None]:
        return stopped[0]
    return EagerRun(outputs, borrowed=tuple(sorted({op for run in made for op in run.borrowed})))


def compare_again(
    task: Task,
    program: Traced,
    lowered: Lowered,
    golden: Golden,
    arrays: Arrays,
    compiled: Arrays | None,
) -> Iterator[Observation]:
    """Runs eager for a check. `compiled` has the compiled outputs of a program that has changed.

    Where both those and eager's differ from the golden, the program now computes something else.
    The outputs' own finding says so, and the lowering is not at fault.
    """
    declarations, precision = task.owed.declarations, task.setup.target.precision
    yield from known.recorded_elements(task, golden, Kind.LOWERING)  # first, since eager may die
    result = compare(program, lowered, golden, arrays, declarations, precision)
    yield from result.asserts
    if not isinstance(seen := result.observation, Compared):
        yield seen
        return
    wrong = golden.expected(precision, declarations).mismatches(compiled) if compiled else []
    if outdated := {each.output for each in wrong} & {each.output for each in result.mismatches}:
        yield ProgramSeen(as_recorded=False)
        others = tuple(finding for finding in seen.facts if finding.output not in outdated)
        yield replace(OF_ANOTHER_PROGRAM, facts=others)
    else:
        yield from known.with_elements(task, golden, Kind.LOWERING, seen, result.mismatches)


def stored_match_holds(program: Traced, golden: Golden) -> bool:
    """Whether the record's eager run can stand for a new one, of the same HLO and toolchain.

    Only a clean match does. Asserts are not in the HLO, so a program with any is run again.
    """
    clean = all(finding.kind != Kind.LOWERING for finding in golden.findings)
    return clean and golden.provenance["eager"] == EAGER_COMPARED and not program.dropped_asserts()


def stored(golden: Golden) -> Compared | NotCompared:
    """Repeats what the record's eager run found."""
    stored = [each for each in golden.findings if each.kind == Kind.LOWERING]
    # The first release only warned of outputs that depend on a random op.
    random = [each for each in stored if each.severity == "warning" and each.output]
    findings = tuple(
        Fact(each.kind, each.message, output=each.output, remedy=_remedy(golden.framework))
        if each.severity == "error"
        else Advisory(each.kind, each.message, Advice.DROPPED_ASSERTS)
        for each in stored
        if each not in random
    )
    if golden.provenance["eager"] != EAGER_COMPARED:
        return NotCompared(Check.EAGER, golden.provenance["eager"], findings, golden.toolchain)
    remark = f"as recorded, without {len(random)} random outputs" if random else "as recorded"
    return Compared(Check.EAGER, findings, remark, toolchain=golden.toolchain)
