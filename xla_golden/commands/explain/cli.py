"""`explain`: follows each failing case from its findings to an explanation."""

import functools
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.backends import flags
from xla_golden.cache import tracer
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.explain import blame, reproducer, samples
from xla_golden.commands.explain.blame import errors, with_workaround
from xla_golden.commands.explain.difference.job import first_difference
from xla_golden.commands.explain.experiments import (
    Experiments,
    Limits,
    Reduction,
    rerun,
    same_failure,
)
from xla_golden.commands.explain.samples import Explained, Explanation, Sample, Symptom
from xla_golden.engine import frameworks, listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import plan
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, terminal
from xla_golden.reports.text import counted, title
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, Folder
from xla_golden.verdict.finding import Finding, Kind
from xla_golden.verdict.judge import exit_status
from xla_golden.verdict.observations import last_of
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run
from xla_golden.verdict.stages import Stage

#: What a finding says of the model, where the compiler does its work rightly.
_MODEL_CAUSES = {
    Kind.BAD_CASE: "The case itself does not run.",
    Kind.STALE_GOLDEN: "The inputs or weights are not the recorded ones.",
    Kind.LOWERED_HLO: "The program is not the recorded one.",
    Kind.MISSING_GOLDEN: "The case has no current golden.",
    Kind.BAD_GOLDEN: "The golden is damaged.",
    Kind.OUTPUTS: "The golden's outputs are not what the interpreter gives for this program.",
    Kind.SAME_AS: "The program and its same_as compute different things.",
}
_BROKEN_RULE = (
    "The HLO breaks a rule in expect=. Mend the program or the compiler, or change the rule; "
    "recording does not help."
)
_ENDING_A_CHECK = (Kind.CRASH, Kind.TIMEOUT, Kind.COMPILE_ERROR)
COMPILER_FAULTS = (Kind.OUTPUTS, *_ENDING_A_CHECK)
_STAGES = {
    "model": "the model or its data",
    "lowering": "the lowering",
    "pass": "an HLO pass",
    "codegen": "code generation or the runtime",
    "rule": "a rule of the case",
}


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    time_limit: Annotated[
        float, typer.Option(min=0, help="Seconds for a case, after which the reduction stops.")
    ] = Limits.seconds,
    max_compiles: Annotated[
        int, typer.Option(min=0, help="Compiles for a case, after which the reduction stops.")
    ] = Limits.compiles,
    folder: Annotated[Path, typer.Option("--output", help="The folder for reproducers.")] = Path(
        "xla-explain"
    ),
    json_file: options.Json = None,
) -> None:
    """Find where a failing case goes wrong: the stage, the pass, the layer and a reproducer."""
    output.clear(json_file)
    settings = options.settings_with(timeout=timeout)
    request = options.request_of(cases, tag, platform, config, jobs)
    limits = Limits(time_limit, max_compiles)
    output.refuse_goldens(folder)
    with output.progress_bar() as progress:
        explained = explain(settings, request, limits, folder.absolute(), progress)
    results = [each.result for each in explained]
    output.show(terminal.render(list(map(_without_advice, results))))
    for each in explained:
        output.show(f"\n{render(each)}")
    if json_file:
        output.write(json_file, render_json(explained))
    raise typer.Exit(130 if explained[-1].interrupted else exit_status(results))


def _without_advice(result: Result) -> Result:
    """The explanation takes its place and, after an edit, that of the HLO's diff."""
    bare = (replace(e, remedy="", detail="" if result.edit else e.detail) for e in result.findings)
    return replace(result, findings=tuple(bare))


def explain(
    settings: Settings,
    request: suite.Request,
    limits: Limits,
    output: Path,
    progress: suite.Progress = suite.no_progress,
) -> list[Explained]:
    explained: list[Explained] = []
    with Runner(settings) as runner:
        progress("Starting", 0, 0)
        runner.tracer = tracer.built()  # it shows whether edits to a case can safely be tried
        setups = suite.setups_for(runner, request)
        traced = settings.has_cases or any(setup.platform.traces for setup in setups)
        listings = listing.chosen(runner, request.selection, traced)
        runner.require_interpreter()
        for case in listings:
            for setup in setups:
                name = ".".join([setup.platform.name, *{setup.config.name} - {"default"}])
                folder = output / case.id / name
                own = plan(settings, case, setup).setup  # with the config that the case needs
                experiments = Experiments(runner, settings, case, own, limits, progress)
                explained.append(_explain_case(experiments, folder))
                if explained[-1].interrupted:
                    return explained
    return explained


def _explain_case(experiments: Experiments, folder: Path) -> Explained:
    settings, case = experiments.settings, experiments.listing
    stored = Folder(settings.goldens / case.id)
    experiments.say(f"Checking {case.id}")
    recorded = stored.has(GOLDEN) or stored.has(FAILED_RECORD)
    own = experiments.check() if recorded or case.error else None
    if own and own.status in ("pass", "compiled"):
        return Explained(own)
    if own and not stored.has_data():
        return Explained(
            own, Explanation("model", "It has no data, so its findings say all that is known.")
        )
    with experiments.runner.scratch() as scratch:
        # A replay is about the stored module. A fresh trace gets a fresh reference, so that a
        # changed model is not taken for a miscompile.
        replays = own and not experiments.setup.platform.traces and not stored.has(FAILED_RECORD)
        record = case.can_be_built and not case.error and not replays
        goldens = scratch / "goldens" if record else settings.goldens
        experiments.settings = replace(settings, goldens=goldens, hlo="off", max_growth={})
        experiments.listing = replace(case, declarations=replace(case.declarations, known=()))
        experiments.say("Asking the interpreter")
        fresh = experiments.check(record=record)
        framework = frameworks.expected(experiments.settings, case)
        experiments.setup = frameworks.setup_for(experiments.runner, experiments.setup, framework)
        note = "it has no golden, so it was held against the interpreter directly"
        result = own or replace(fresh, notes=(*fresh.notes, note))
        found, interrupted = _investigate(experiments, result, fresh, folder)
        if found and found.stage == "model" and record:
            # A port that has no golden yet is explained with the one that was just made.
            found = _with_first_difference(experiments, settings if own else None, result, found)
    return Explained(result, found and replace(found, compiles=experiments.compiles), interrupted)


def _investigate(
    experiments: Experiments, result: Result, fresh: Result, folder: Path
) -> tuple[Explanation | None, bool]:
    # What is declared is explained only if nothing else fails.
    declared = {(f.kind, f.output) for f in result.findings if f.severity == "known"}
    found = [
        each
        for each in fresh.findings
        if each.severity == "error"
        and (result.status != "fail" or (each.kind, each.output) not in declared)
    ]
    errors = {each.kind: each for each in reversed(found)}
    fault = next((errors[kind] for kind in COMPILER_FAULTS if kind in errors), None)
    if fault is None and Kind.LOWERING not in errors:
        return _without_compiler_fault(result), False
    experiments.say("Loading the HLO tools (their first use builds them)")
    load_tools(experiments.runner)
    reproducer.clear(folder)
    if fault and fault.stage == Stage.BUILDING:
        return Explanation("model", "The case's builder does not finish."), False
    if fault:
        return compiler_fault(experiments, fault, fresh, folder)
    disagreeing = [each.output for each in found if each.kind == Kind.LOWERING]
    return lowering_fault(experiments, list(filter(None, disagreeing)), folder), False


def load_tools(runner: Runner) -> None:
    if death := runner.run_in_reference(samples.load_tools).death:
        raise UsageError(f"The HLO tools do not work: {death.message}.\n{death.detail}")


def _with_first_difference(
    experiments: Experiments, stored: Settings | None, result: Result, found: Explanation
) -> Explanation:
    """Adds where the program parts from its golden's or, if it does not, from its `same_as`."""
    wrong = [each for each in result.findings if each.severity == "error" and each.output]
    kind = next((k for k in (Kind.OUTPUTS, Kind.SAME_AS) if any(e.kind == k for e in wrong)), None)
    if kind is None:
        return found
    experiments.say("Comparing values")
    names = [each.output for each in wrong if each.kind == kind and each.output]
    case, seconds = experiments.listing, experiments.limits.seconds
    settings, same_as = stored or experiments.settings, kind == Kind.SAME_AS
    job = functools.partial(first_difference, settings, case, names, same_as, seconds)
    outcome = experiments.runner.run_in_reference(job)
    first = last_of(Explanation, outcome.events) or Explanation("model", "")
    when = "the tries of edits" if outcome.events else "the search"
    died = [f"{when} ended early: {outcome.death.message}"] if outcome.death else []
    cause = f"{found.cause} {first.cause}".strip()
    return replace(first, cause=cause, caveats=(*found.caveats, *first.caveats, *died))


def _without_compiler_fault(result: Result) -> Explanation | None:
    """Today's program compiles rightly, so what fails is a rule or its likeness to the golden."""
    errors = {each.kind: each for each in result.findings if each.severity == "error"}
    broken = _BROKEN_RULE if Kind.HLO_EXPECTATION in errors else ""
    for kind, cause in _MODEL_CAUSES.items():
        if kind in errors:
            named = re.search(r"`([^`\n]+)`|(?:weight|input) '([^'\n]+)'", errors[kind].message)
            source = (named[1] or named[2]) if named and kind != Kind.BAD_GOLDEN else None
            fine = (
                "" if kind == Kind.BAD_CASE else " XLA compiles the program as it is now rightly."
            )
            caveats = (broken,) if broken else ()
            return Explanation("model", cause + fine, source=source, caveats=caveats)
    if broken:
        return Explanation("rule", f"No output is wrong. {broken}")
    if Kind.OPTIMIZED_HLO in errors:
        return Explanation(
            "pass", "The outputs are right. The passes only give other HLO than they did."
        )
    return None


def compiler_fault(
    experiments: Experiments, finding: Finding, checked: Result, folder: Path
) -> tuple[Explanation, bool]:
    """Of one of `checked`'s findings. Also says whether Ctrl-C cut the search short."""
    sample = experiments.ask(
        samples.whole_program, experiments.settings, experiments.listing, finding.output
    )
    if sample is None:
        return _refused_while_lowering(experiments, finding), False
    sample = blame.with_failing_split(experiments, sample, finding)
    if finding.output in sample.lowered.results:
        sample = replace(sample, focus=finding.output)
    # A flag that ends the check early would hide the fault, and not mend it.
    others = {each for each in errors(checked) if each[0] not in _ENDING_A_CHECK}
    others -= {(finding.kind, finding.output)}
    errors_under = functools.partial(blame.errors_of_check, experiments)
    return explain_sample(experiments, sample, finding.kind, folder, errors_under, others)


def explain_sample(
    experiments: Experiments,
    sample: Sample,
    kind: str,
    folder: Path,
    errors_under: Callable[[str], blame.Errors],
    others: blame.Errors,
    seen: Symptom | None = None,
) -> tuple[Explanation, bool]:
    """Blames, reduces and writes the reproducer. `errors_under` and `others` judge a workaround.

    `seen` is how the sample has failed before, in case it does not now.
    """
    symptom, varies = rerun(experiments, sample, kind)
    if (symptom := symptom or seen) is None:
        cause = "The module compiles and runs rightly on its own, so the fault is in the runtime."
        caveat = "a fault that shows only now and then would look the same"
        return with_workaround(
            experiments, Explanation("codegen", cause, caveats=(caveat,)), errors_under, others
        ), False
    found = blame.blame(experiments, sample, symptom)
    found = with_workaround(experiments, found, errors_under, others)
    reduction, interrupted = Reduction(experiments, sample, symptom), False
    try:
        reduction.run()
    except KeyboardInterrupt:
        interrupted = True
    best = reduction.best
    if not interrupted:
        found = _blame_again_in_reproducer(experiments, found, reduction, sample)
    found = replace(
        found,
        varies=varies,
        elements=(reduction.elements, best.elements),
        source=_source(experiments, reduction.place),
        sizes=(sample.size, best.size),
        caveats=(*found.caveats, *_reduction_caveats(experiments, found, reduction, interrupted)),
    )
    found = _with_reproducer(
        experiments, found, best, reduction.symptom, folder, earlier=reduction.earlier
    )
    return found, interrupted


def lowering_fault(experiments: Experiments, disagreeing: list[str], folder: Path) -> Explanation:
    framework = experiments.setup.platform.framework
    cause = f"Eager {framework} and XLA's interpreter disagree before any compiler pass has run."
    experiments.say("Lowering each op alone")
    ops = (
        experiments.ask(blame.faulty_ops, experiments.settings, experiments.listing, disagreeing)
        if experiments.listing.file
        else None
    )
    if not ops:
        caveat = (
            "no single op disagrees: look at loops, conditionals, TensorArrays and code that asks "
            "whether it is eager"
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
    if not op.call:
        return replace(found, caveats=(f"there, eager {op.difference}", *caveats))
    symptom = Symptom(Kind.LOWERING, f"Eager {op.difference}")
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


def _blame_again_in_reproducer(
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
        return replace(found, pass_dumps=own.pass_dumps or found.pass_dumps, caveats=caveats)
    if found.confirmed:
        caveat = "the HLO before and after the pass is the whole program's, not the reproducer's"
        return replace(found, caveats=(*found.caveats, caveat))
    caveat = f"the program has a second fault, in the pass {found.pass_name}"
    return replace(own, caveats=(*own.caveats, caveat))


def _reduction_caveats(
    experiments: Experiments, found: Explanation, reduction: Reduction, interrupted: bool
) -> Iterator[str]:
    if interrupted or experiments.exhausted:
        why = "was interrupted" if interrupted else "reached --time-limit or --max-compiles"
        yield f"the reduction {why}, so the reproducer is the smallest one so far"
    if found.workaround and not interrupted:
        still = experiments.attempt(reduction.best, [found.workaround])
        if same_failure(still, reduction.symptom):
            yield "the workaround does not mend the reproducer, which may show a second fault"


def _source(experiments: Experiments, place: tuple[str, str, str] | None) -> str | None:
    if place is None:
        return None
    opcode, op_type, op_name = place
    line = ""
    if experiments.listing.can_be_built and op_name:
        experiments.say("Finding the source line")
        line = (
            experiments.ask(
                blame.line_of, experiments.settings, experiments.listing, op_name, op_type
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
        found = reproducer.with_script(experiments, folder, evidence, earlier, found)
        reproducer.write(folder, evidence, found)
    return found


def render(explained: Explained) -> str:
    result, found = explained.result, explained.explanation
    if found is None:
        state = "passes" if result.status in ("pass", "compiled") else "shows no fault to trace"
        return f"{title(result)} {state}: there is nothing to explain."
    rows = (
        f"  {name:11} {textwrap.indent(text, ' ' * 14).lstrip()}" for name, text in _rows(found)
    )
    return "\n".join([title(result), *rows])


def render_json(explained: Sequence[Explained]) -> str:
    report = json_report.fields_of(Run(tuple(each.result for each in explained)))
    for row, each in zip(report["results"], explained, strict=True):
        fields = asdict(each.explanation).items() if each.explanation else ()
        kept = {key.removesuffix("_name"): value for key, value in fields if key != "pass_dumps"}
        row["explanation"] = kept or None
    return json_report.dumps(report)


def _rows(found: Explanation) -> Iterator[tuple[str, str]]:
    yield "Stage:", f"{_STAGES[found.stage]}. {found.cause}"
    if found.pass_name:
        confirmed = ", confirmed by compiling without it" if found.confirmed else ""
        yield "Pass:", "\n".join(filter(None, (found.pass_name + confirmed, found.diff.rstrip())))
    if found.varies:
        yield "Varies:", found.varies
    if found.source:
        yield "Place:", found.source
    rows = {
        "Scope:": found.scope,
        "Difference:": found.difference,
        "Other side:": found.counterpart,
        "Candidates:": "\n".join(found.candidates),
    }
    yield from ((name, text) for name, text in rows.items() if text)
    if found.workaround:
        yield "Workaround:", f"XLA_FLAGS={found.workaround}"
    elif found.sizes:
        yield "Workaround:", "none of the known flags helps"
    if found.reproducer:
        sizes = ["{1} of {0} instructions".format(*found.sizes)] if found.sizes else []
        if found.elements and found.elements[1] < found.elements[0]:
            sizes.append("arrays of up to {1:,} elements, down from {0:,}".format(*found.elements))
        size = f" ({'; '.join(sizes)})" if sizes else ""
        folder = Path(found.reproducer).parent
        yield (
            "Reproducer:",
            f"{found.reproducer}{size}\nrun {folder}/reproduce.py; paste {folder}/report.md",
        )
    for caveat in found.caveats:
        yield "Note:", caveat
    yield "Cost:", counted(found.compiles, "compile")
