"""Writes a script that shows a fault with only TensorFlow or JAX, and tests that it does."""

import functools
import re
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from xla_golden.commands.explain import reproducer, samples
from xla_golden.commands.explain.experiments import Experiments, gist, is_cpu
from xla_golden.commands.explain.explanation import Explanation, Sample, Symptom
from xla_golden.engine.verify import death_finding
from xla_golden.numerics.dtypes import Array
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

#: With more numbers than this in all, the script reads its data from a file.
_MOST_INLINE = 300
_STEPS_BACK = (0, 2, 6, 14)
_FRAMEWORKS = {"tensorflow": "TensorFlow", "jaxlib": "JAX"}


def with_script(
    experiments: Experiments,
    folder: Path,
    evidence: reproducer.Reproducer,
    earlier: Sequence[tuple[Sample, Symptom]],
    found: Explanation,
) -> Explanation:
    """Neither framework takes HLO, and the way through StableHLO can lose a fault.

    It drops a loop's unchanging state, for example. So where the reproducer does not show the
    fault, the script is made of an `earlier` step of the reduction.
    """
    target = experiments.setup.target
    framework = _FRAMEWORKS.get(target.compiler.partition(" ")[0])
    if not framework or not target.runs:
        return found
    shown = False
    try:
        for each in _candidates(experiments, evidence, earlier):
            experiments.say("Trying the script")
            script = _write(folder, each, framework)
            if shown := any(_shows(experiments, script, each) for _ in range(experiments.tries)):
                caveat = f"{script.name} has {each.sample.size} instructions, since by way of "
                caveat += "StableHLO the smallest module does not show the fault"
                caveats = (*found.caveats, *[caveat] * (each is not evidence))
                return replace(found, script=str(script), caveats=caveats)
    finally:
        for name in () if shown else (reproducer.SCRIPT, reproducer.SCRIPT_DATA):
            (folder / name).unlink(missing_ok=True)
    caveat = (
        f"there is no script for {framework} alone: by way of StableHLO the fault does not show"
    )
    return replace(found, caveats=(*found.caveats, caveat))


def _candidates(
    experiments: Experiments,
    evidence: reproducer.Reproducer,
    earlier: Sequence[tuple[Sample, Symptom]],
) -> Iterator[reproducer.Reproducer]:
    if not evidence.forms.stablehlo:
        return
    yield evidence
    for step in sorted({min(back, len(earlier) - 1) for back in _STEPS_BACK} if earlier else ()):
        sample, symptom = earlier[step]
        if (forms := experiments.ask(samples.forms_of, sample)) and forms.stablehlo:
            yield replace(evidence, sample=sample, forms=forms, symptom=symptom)


def _write(folder: Path, evidence: reproducer.Reproducer, framework: str) -> Path:
    inputs, sample = evidence.inputs(), evidence.sample
    judged = evidence.symptom.kind == "outputs"
    arrays = inputs | (evidence.expected() | evidence.budgets() if judged else {})
    inline = sum(each.size for each in arrays.values()) <= _MOST_INLINE and not any(
        each.dtype.kind == "c" or not each.size for each in arrays.values()
    )
    values = {name: _expression(name, array, inline) for name, array in arrays.items()}
    names = list(sample.expected["full"].outputs) if sample.expected and judged else []
    context = {
        "framework": framework,
        "devices": sample.devices,
        "on_a_cpu": is_cpu(evidence.setup.target),
        "flags": " ".join(evidence.flags),
        "module": evidence.forms.stablehlo.strip(),
        "results": evidence.forms.results,
        "inline": inline,
        "inputs": [values[name] for name in inputs],
        "judged": [
            (i, values[f"expected{i}"], values[f"budget{i}"])
            for i, name in enumerate(names)
            if name in evidence.symptom.outputs
        ],
    }
    script, data = folder / reproducer.SCRIPT, folder / reproducer.SCRIPT_DATA
    data.unlink(missing_ok=True)
    if not inline:
        reproducer.write_arrays(data, arrays)
    reproducer.write_text(script, reproducer.filled(script.name, context))
    return script


def _expression(name: str, array: Array, inline: bool) -> str:
    if not inline:
        return f'data["{name}"].view("{array.dtype.name}")'
    # A float32 prints with the few digits that tell it from its neighbours.
    values = array.astype(str).astype(float) if array.dtype == "float32" else array
    text = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(values.tolist()))
    return f'np.array({text}, "{array.dtype.name}")'


def _shows(experiments: Experiments, script: Path, evidence: reproducer.Reproducer) -> bool:
    experiments.compiles += 1
    pool, symptom = experiments.runner.pool(experiments.setup.platform), evidence.symptom
    outcome = pool.run(functools.partial(_run, script), {"XLA_FLAGS": " ".join(evidence.flags)})
    if outcome.death:
        return death_finding(outcome.death).kind == symptom.kind
    if not outcome.events or outcome.events[0].kind != symptom.kind:
        return False
    # Each route puts its own words before XLA's.
    refusal = re.sub(r"^XLA [a-z ]+: ([A-Z_]+: )?", "", symptom.message)
    return symptom.kind == "outputs" or gist(refusal) in gist(outcome.events[0].message, None)


def _run(script: Path) -> Iterator[Symptom]:
    """Yields how the script fails, if it does."""
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        yield Symptom("outputs", str(stop))
    except Exception as error:
        yield Symptom("compile-error", " ".join(str(error).split()))
