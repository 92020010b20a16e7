"""Decides between an HLO pass and code generation, from the compiler's dumps."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from xla_golden.commands.explain import partitioning
from xla_golden.commands.explain.dumps import around, is_right
from xla_golden.commands.explain.experiments import Experiments, same_failure
from xla_golden.commands.explain.explanation import Explanation, Sample, Symptom

_DUMP = re.compile(r"\.\d{4}\..+?\.after_(.+)\.before_(.+?)\.hlo\.pb$")


@dataclass(frozen=True)
class _Dump:
    path: Path
    after: str
    before: str


def blame(experiments: Experiments, sample: Sample, symptom: Symptom) -> Explanation:
    if found := partitioning.blame(experiments, sample, symptom):
        return found
    if sample.devices > 1 and symptom.kind == "outputs":  # it is wrong on one device too
        sample = experiments.ask(partitioning.on_one_device, sample) or sample
    experiments.say("Dumping every pass")
    with experiments.runner.pool().scratch() as folder:
        # Under ".*", XLA dumps only after the passes that changed the program.
        passes = ".*" if symptom.kind == "outputs" else ".+"
        dump = [f"--xla_dump_to='{folder}'", f"--xla_dump_hlo_pass_re={passes}"]
        experiments.attempt_once(sample, [*dump, "--xla_dump_hlo_as_proto=true"])
        names = ((path, _DUMP.search(path.name)) for path in sorted(folder.iterdir()))
        dumps = [_Dump(path, found[1], found[2]) for path, found in names if found]
        if symptom.kind == "outputs":
            found = _first_wrong(experiments, sample, dumps)
        else:
            found = _where_it_stopped(dumps, any(folder.glob("*after_optimizations*")), symptom)
            if found.pass_name:
                found = replace(found, around=experiments.ask(around, dumps[-1].path, None, sample))
    return _confirmed(experiments, sample, symptom, found) if found.pass_name else found


def _where_it_stopped(dumps: list[_Dump], finished: bool, symptom: Symptom) -> Explanation:
    verb = {"crash": "crashes", "timeout": "hangs"}.get(symptom.kind, "refuses the program")
    if finished or not dumps or dumps[-1].before == "pipeline-end":
        caveats = () if dumps else ("the compiler left no dumps, so no pass could be examined",)
        return Explanation("codegen", f"XLA {verb} outside its HLO passes.", caveats=caveats)
    if "[hlo verifier]" in symptom.message:  # which runs after a pass's dump
        return Explanation("pass", "This pass leaves invalid HLO.", dumps[-1].after)
    return Explanation("pass", f"XLA {verb} inside this pass.", dumps[-1].before)


def _first_wrong(experiments: Experiments, sample: Sample, dumps: list[_Dump]) -> Explanation:
    """Bisects. `right` and `wrong` are positions; the input counts as right, the end as wrong."""
    right, wrong, skipped = -1, len(dumps), []
    while candidates := [i for i in range(right + 1, wrong) if i not in skipped]:
        # The last dump first: if that one is right, no pass is at fault.
        at = candidates[-1] if wrong == len(dumps) else candidates[len(candidates) // 2]
        experiments.say(f"Interpreting the dump after {dumps[at].after}")
        verdict = experiments.ask(
            is_right, dumps[at].path, sample, experiments.setup.target.precision
        )
        if verdict is None:
            skipped.append(at)
        elif verdict:
            right = at
        else:
            wrong = at
    unseen = dict.fromkeys(dumps[i].after for i in sorted(skipped) if right < i < wrong)
    caveats = (
        (f"the interpreter cannot run the dumps after: {', '.join(unseen)}",) if unseen else ()
    )
    if right < 0:
        cause = "No dump could be shown to be right, so no pass can be named."
        return Explanation("codegen", cause, caveats=caveats or ("the passes were not examined",))
    if wrong == len(dumps):
        which = (
            "The last HLO that the interpreter can run" if unseen else "The HLO after all passes"
        )
        return Explanation(
            "codegen", f"{which} is still right in the interpreter.", caveats=caveats
        )
    texts = experiments.ask(around, dumps[right].path, dumps[wrong].path, sample)
    diff = texts.diff if texts else ""
    cause = "In the interpreter, the HLO is right before this pass and wrong after it."
    return Explanation("pass", cause, dumps[wrong].after, diff=diff, around=texts, caveats=caveats)


def _confirmed(
    experiments: Experiments, sample: Sample, symptom: Symptom, found: Explanation
) -> Explanation:
    experiments.say(f"Compiling without {found.pass_name}")
    without = experiments.attempt(sample, [f"--xla_disable_hlo_passes={found.pass_name}"])
    if without is None:
        return replace(found, confirmed=True)
    how = "it fails in the same way" if same_failure(without, symptom) else without.message
    caveat = f"not confirmed: without the pass, {how.splitlines()[0][:200]}"
    return replace(found, confirmed=False, caveats=(*found.caveats, caveat))
