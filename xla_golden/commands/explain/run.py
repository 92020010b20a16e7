"""Picks the cases, and decides for each which stage to look into."""

import re
from dataclasses import replace
from pathlib import Path

from xla_golden.cases.settings import Settings
from xla_golden.commands.explain import investigation, reproducer, samples
from xla_golden.commands.explain.experiments import Experiments, Limits
from xla_golden.commands.explain.explanation import Explained, Explanation
from xla_golden.engine import frameworks, listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import plan
from xla_golden.errors import UsageError
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, Folder
from xla_golden.verdict.result import Result
from xla_golden.verdict.stages import Stage

#: What a finding says of the model, where the compiler does its work rightly.
_MODEL_CAUSES = {
    "bad-case": "The case itself does not run.",
    "stale-golden": "The inputs or weights are not the recorded ones.",
    "lowered-hlo": "The program is not the recorded one.",
    "missing-golden": "The case has no current golden.",
    "bad-golden": "The golden is damaged.",
    "outputs": "The golden's outputs are not what the interpreter gives for this program.",
}
_BROKEN_RULE = (
    "The HLO breaks a rule in expect=. Mend the program or the compiler, or change the rule; "
    "recording does not help."
)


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
        setups = suite.setups_for(runner, request)
        traced = settings.models.is_dir() or any(setup.platform.traces for setup in setups)
        listings = request.selection.apply(listing.cases(runner, traced))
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
    with experiments.runner.scratch() as scratch:
        # A replay is about the stored module. A fresh trace gets a fresh reference, so that a
        # changed model is not taken for a miscompile.
        replays = own and not experiments.setup.platform.traces and not stored.has(FAILED_RECORD)
        record = case.file is not None and not case.error and not replays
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
    fault = next((errors[kind] for kind in investigation.COMPILER_FAULTS if kind in errors), None)
    if fault is None and "lowering" not in errors:
        return _without_a_fault(result), False
    experiments.say("Loading the HLO tools (their first use builds them)")
    if death := experiments.runner.run_in_reference(samples.load_tools).death:
        raise UsageError(f"The HLO tools do not work: {death.message}.\n{death.detail}")
    reproducer.clear(folder)
    if fault and fault.stage == Stage.BUILDING:
        return Explanation("model", "The case's builder does not finish."), False
    if fault:
        return investigation.compiler_fault(experiments, fault, fresh, folder)
    disagreeing = [each.output for each in found if each.kind == "lowering"]
    return investigation.lowering_fault(experiments, list(filter(None, disagreeing)), folder), False


def _without_a_fault(result: Result) -> Explanation | None:
    """Today's program compiles rightly, so what fails is a rule or its likeness to the golden."""
    errors = {each.kind: each for each in result.findings if each.severity == "error"}
    broken = _BROKEN_RULE if "hlo-expectation" in errors else ""
    for kind, cause in _MODEL_CAUSES.items():
        if kind in errors:
            named = re.search(r"`([^`\n]+)`|(?:weight|input) '([^'\n]+)'", errors[kind].message)
            source = (named[1] or named[2]) if named and kind != "bad-golden" else None
            fine = "" if kind == "bad-case" else " XLA compiles the program as it is now rightly."
            caveats = (broken,) if broken else ()
            return Explanation("model", cause + fine, source=source, caveats=caveats)
    if broken:
        return Explanation("rule", f"No output is wrong. {broken}")
    if "optimized-hlo" in errors:
        return Explanation(
            "pass", "The outputs are right. The passes only give other HLO than they did."
        )
    return None
