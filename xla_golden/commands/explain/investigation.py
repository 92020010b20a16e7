"""Follows one failing case from its findings to an explanation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from xla_golden.backends import flags
from xla_golden.cases.frameworks import Framework
from xla_golden.commands.explain import (
    blame,
    locating,
    partitioning,
    reproducer,
    samples,
    standalone,
    variation,
)
from xla_golden.commands.explain.experiments import Experiments, same_failure
from xla_golden.commands.explain.explanation import Explanation, Sample, Symptom
from xla_golden.commands.explain.reduction import Reduction
from xla_golden.commands.explain.ways_round import errors, with_way_round
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

_ENDING_A_CHECK = ("crash", "timeout", "compile-error")
COMPILER_FAULTS = ("outputs", *_ENDING_A_CHECK)


def compiler_fault(
    experiments: Experiments, finding: Finding, checked: Result, folder: Path
) -> tuple[Explanation, bool]:
    """Of one of `checked`'s findings. Also says whether Ctrl-C cut the search short."""
    sample = experiments.ask(
        samples.whole_program, experiments.settings, experiments.listing, finding.output
    )
    if sample is None:
        return _refused_while_lowering(experiments, finding), False
    sample = partitioning.as_it_failed(experiments, sample, finding)
    if finding.output in sample.lowered.results:
        sample = replace(sample, focus=finding.output)
    # A flag that ends the check early would hide the fault, and not mend it.
    others = {each for each in errors(checked) if each[0] not in _ENDING_A_CHECK}
    others -= {(finding.kind, finding.output)}
    symptom, varies = variation.observed(experiments, sample, finding.kind)
    if symptom is None:
        cause = "The module compiles and runs rightly on its own, so the fault is in the runtime."
        caveat = "a fault that shows only now and then would look the same"
        return with_way_round(
            experiments, Explanation("codegen", cause, caveats=(caveat,)), others
        ), False
    found = blame.blame(experiments, sample, symptom)
    found = with_way_round(experiments, found, others)
    reduction, interrupted = Reduction(experiments, sample, symptom), False
    try:
        reduction.run()
    except KeyboardInterrupt:
        interrupted = True
    best = reduction.best
    if not interrupted:
        found = _of_the_reproducer(experiments, found, reduction, sample)
    found = replace(
        found,
        varies=varies,
        elements=(reduction.elements, best.elements),
        source=_source(experiments, reduction.place),
        sizes=(sample.size, best.size),
        caveats=(*found.caveats, *_doubts(experiments, found, reduction, interrupted)),
    )
    found = _with_reproducer(
        experiments, found, best, reduction.symptom, folder, earlier=reduction.earlier
    )
    return found, interrupted


def lowering_fault(experiments: Experiments, disagreeing: list[str], folder: Path) -> Explanation:
    framework = experiments.setup.platform.framework
    cause = f"Eager {framework} and XLA's interpreter disagree before any compiler pass has run."
    if framework is Framework.JAX:
        caveat = (
            "no op can be named in a JAX program: look for Python that runs only while tracing, "
            "and for results with no one right answer, such as the signs of eigenvectors"
        )
        return Explanation("lowering", cause, caveats=(caveat,))
    experiments.say("Lowering each op alone")
    ops = (
        experiments.ask(locating.faulty_ops, experiments.settings, experiments.listing, disagreeing)
        if experiments.listing.file
        else None
    )
    if not ops:
        caveat = (
            "no single op disagrees: look at what eager runs in Python, such as loops, "
            "conditionals, TensorArrays and code that asks whether it is eager"
            if experiments.listing.file
            else "finding the op needs the case's file"
        )
        return Explanation("lowering", cause, caveats=(caveat,))
    op = ops[0]
    source, *others = (_described("/".join(filter(None, (o.layer, o.type))), o.line) for o in ops)
    caveats = tuple(f"{other} also disagrees on its own, and may be the cause" for other in others)
    if op.sample is None:
        cause = f"Eager TensorFlow raises in {op.type}, and the lowered program has no such check."
        return Explanation("lowering", cause, source=source)
    found = Explanation(
        "lowering", f"{cause} {op.type} does so on its own.", source=source, caveats=caveats
    )
    symptom = Symptom("lowering", f"Eager {op.difference}")
    return _with_reproducer(experiments, found, op.sample, symptom, folder, op.call)


def _refused_while_lowering(experiments: Experiments, finding: Finding) -> Explanation:
    named = re.search(
        r": (\w+) \(No registered '\w+' OpKernel.*?(?:with node ([^\s)]+))?\)", finding.message
    )
    source = _source(experiments, ("", named[1], named[2] or named[1])) if named else None
    return Explanation(
        "lowering",
        f"{experiments.setup.platform.framework} cannot lower the program to HLO.",
        source=source,
    )


def _of_the_reproducer(
    experiments: Experiments, found: Explanation, reduction: Reduction, whole: Sample
) -> Explanation:
    """Looks for the pass again in the reproducer, whose dumps are short enough to read.

    With two faults on the way to one output, the reduction may have kept the other one.
    """
    if not found.pass_name or reduction.best is whole:
        return found
    own = blame.blame(experiments, reduction.best, reduction.symptom)
    if own.pass_name == found.pass_name:
        caveat = "without the pass the reproducer is right, so the program has a second fault"
        caveats = (*found.caveats, *[caveat] * bool(own.confirmed and not found.confirmed))
        return replace(found, around=own.around or found.around, caveats=caveats)
    if found.confirmed:
        caveat = "the HLO before and after the pass is the whole program's, not the reproducer's"
        return replace(found, caveats=(*found.caveats, caveat))
    caveat = f"the program has a second fault, in the pass {found.pass_name}"
    return replace(own, caveats=(*own.caveats, caveat))


def _doubts(
    experiments: Experiments, found: Explanation, reduction: Reduction, interrupted: bool
) -> Iterator[str]:
    if interrupted or experiments.exhausted:
        why = "was interrupted" if interrupted else "reached --time-limit or --max-compiles"
        yield f"the reduction {why}, so the reproducer is the smallest one so far"
    if found.workaround and not interrupted:
        still = experiments.attempt(reduction.best, [found.workaround])
        if same_failure(still, reduction.symptom):
            yield "the way round does not mend the reproducer, which may show a second fault"


def _source(experiments: Experiments, place: tuple[str, str, str] | None) -> str | None:
    if place is None:
        return None
    opcode, op_type, op_name = place
    line = ""
    if experiments.listing.file and op_name:
        experiments.say("Finding the source line")
        line = (
            experiments.ask(
                locating.line_of, experiments.settings, experiments.listing, op_name, op_type
            )
            or ""
        )
    kinds = ", ".join(filter(None, (op_type and f"op {op_type}", opcode and f"HLO {opcode}")))
    return _described(f"{op_name} ({kinds})" if op_name else kinds, line)


def _described(what: str, line: str) -> str:
    return f"{what} at {line}" if line else what


def _with_reproducer(
    experiments: Experiments,
    found: Explanation,
    sample: Sample,
    symptom: Symptom,
    folder: Path,
    call: str = "",
    earlier: Sequence[tuple[Sample, Symptom]] = (),
) -> Explanation:
    if (forms := experiments.ask(samples.forms_of, sample)) is None:
        return replace(found, caveats=(*found.caveats, "XLA could not print the module"))
    given = flags.affecting_code(" ".join(experiments.flags()))
    evidence = reproducer.Reproducer(sample, forms, symptom, experiments.setup, given, call)
    found = replace(found, reproducer=str(folder / reproducer.HLO_FILE))
    reproducer.write(folder, evidence, found)  # at once, since Ctrl-C may end what follows
    if not call:
        found = standalone.with_script(experiments, folder, evidence, earlier, found)
        reproducer.write(folder, evidence, found)
    return found
