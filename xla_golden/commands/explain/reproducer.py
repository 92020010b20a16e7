"""Writes a reproducer: a module, its data, a script that shows the fault, and a bug report."""

import functools
import os
import re
import runpy
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from xla_golden.cases.frameworks import Framework
from xla_golden.commands import _output as output
from xla_golden.commands.explain import samples
from xla_golden.commands.explain.experiments import Experiments, is_cpu, message_pattern
from xla_golden.commands.explain.samples import Explanation, Forms, PassDumps, Sample, Symptom
from xla_golden.engine.task import Setup
from xla_golden.engine.verify import death_finding
from xla_golden.native import messages
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.reports import markdown
from xla_golden.verdict.finding import Kind
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

HLO_FILE, SCRIPT, SCRIPT_DATA = "reproducer.hlo", "standalone.py", "standalone.npz"
_DATA, _LITERALS, _BEFORE, _AFTER = "data.npz", "inputs.txtpb", "before.hlo", "after.hlo"
_CASE, _REPORT = "reproduce.py", "report.md"
#: The first is written first and removed last, since it marks the others as ours.
_FILES = (_CASE, _REPORT, HLO_FILE, SCRIPT, SCRIPT_DATA, _DATA, _LITERALS, _BEFORE, _AFTER)
_CASE_STARTS = (b'"""Shows the fault: `python reproduce.py`', b'"""Shows that an op gives one ')
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters |= {"repr": repr, "code": markdown.code, "fenced": markdown.fenced}
#: Whether a text is short enough for a bug report, which must hold several.
_TEMPLATES.tests["quotable"] = lambda text: 0 < len(text) <= 12_000 and text.count("\n") <= 150
#: With more numbers than this in all, the script reads its data from a file.
_MOST_INLINE = 300
_STEPS_BACK = (0, 2, 6, 14)
_FRAMEWORKS = {"tensorflow": "TensorFlow", "jaxlib": "JAX"}


@dataclass(frozen=True)
class Reproducer:
    sample: Sample
    forms: Forms
    symptom: Symptom
    setup: Setup
    flags: Sequence[str]
    #: For a lowering fault: the expression that calls the op on `inputs`, and all its inputs.
    call: str = ""

    def inputs(self) -> dict[str, Array]:
        names = self.sample.arrays if self.call else self.sample.lowered.parameters
        return {f"input{i}": self.sample.arrays[name] for i, name in enumerate(names)}

    def expected(self) -> dict[str, Array]:
        outputs = self.sample.expected["full"].outputs if self.sample.expected else {}
        return {f"expected{i}": values for i, values in enumerate(outputs.values())}

    def budgets(self) -> dict[str, Array]:
        if not self.sample.expected:
            return {}
        own = self.sample.expected[self.setup.target.precision]
        return {f"budget{i}": own.widest(name) for i, name in enumerate(own.outputs)}


def clear(folder: Path) -> None:
    """Removes an earlier reproducer, which must not pass for this run's. Refuses other files."""
    if files := [folder / name for name in _FILES if (folder / name).exists()]:
        with output.writing(script := folder / _CASE):
            ours = script.is_file() and script.read_bytes().startswith(_CASE_STARTS)
            for file in files:
                output.require_replaceable(file, lambda _: ours)
            for file in reversed(files):
                file.unlink()


def write(folder: Path, evidence: Reproducer, explanation: Explanation) -> None:
    shown = evidence.inputs() | evidence.expected()
    pass_dumps = explanation.pass_dumps or PassDumps("")
    context = {
        "evidence": evidence,
        "explanation": explanation,
        "pass_dumps": pass_dumps,
        "compiler": evidence.setup.target.compiler,
        "platform": platform_for_modules(evidence.setup),
        "flags": " ".join(evidence.flags),
        "command": _run_hlo_module(evidence),
        "script": (folder / SCRIPT).read_text("utf-8") if explanation.script else "",
        "types": [array.dtype.name for array in evidence.inputs().values()],
        "values": {name: _shown(array) for name, array in shown.items()},
        "machine": f"{os.uname().sysname} {os.uname().machine}",
    }
    texts = {name: _from_template(name, context) for name in (_CASE, _REPORT)}
    texts |= {HLO_FILE: evidence.forms.hlo, _BEFORE: pass_dumps.before, _AFTER: pass_dumps.after}
    texts[_LITERALS] = "" if evidence.call else evidence.forms.literals
    for name, text in texts.items():
        if text:
            write_text(folder / name, text)
    write_arrays(folder / _DATA, shown)


def _from_template(name: str, context: Mapping[str, object]) -> str:
    return _TEMPLATES.get_template(f"{name}.jinja").render(context)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    stored: dict[str, Any] = {name: _storable(array) for name, array in arrays.items()}
    with output.writing(path):
        np.savez(path, **stored)


def write_text(path: Path, text: str) -> None:
    with output.writing(path):
        path.write_text(text.strip() + "\n", encoding="utf-8")


def platform_for_modules(setup: Setup) -> str:
    """On `cpu` and `gpu`, an HLO file would go to TensorFlow's XLA, and not to JAX's."""
    platform = setup.platform
    return f"pjrt-{platform.name}" if platform.framework is Framework.JAX else platform.name


def _run_hlo_module(evidence: Reproducer) -> str:
    """Returns the command for XLA's own tool, which also compares with the interpreter."""
    target = evidence.setup.target
    if (devices := evidence.sample.devices) > 1:  # this one only runs it
        options = [f"--num_partitions={devices}", "--use_spmd_partitioning=true"]
        options += ["--use_shardy_partitioner=true"] * ("xla.sdy." in evidence.forms.hlo)
        return shlex.join(["hlo_runner_main", *options, HLO_FILE])
    device = "cpu" if is_cpu(target) else "tpu" if "tpu" in (target.name or "") else "gpu"
    reference = "interpreter" if evidence.symptom.kind == Kind.OUTPUTS else ""
    options = [f"--platform={device}", f"--reference_platform={reference}", "--input_format=hlo"]
    options += [f"--input_literals_file={_LITERALS}"] if evidence.forms.literals else []
    command = shlex.join(["run_hlo_module", *options, HLO_FILE])
    return (
        f"XLA_FLAGS={shlex.quote(' '.join(evidence.flags))} {command}"
        if evidence.flags
        else command
    )


def _storable(array: Array) -> Array:
    """NumPy's format lacks ml_dtypes' types, so those go in as their bits."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"u{array.itemsize}")


def _shown(array: Array) -> str:
    values = array if array.dtype.type.__module__ == "numpy" else dtypes.widened(array)
    text = np.array2string(values, threshold=32, separator=", ")
    return f"{dtypes.describe(array)} {' '.join(text.split())}"


def with_script(
    experiments: Experiments,
    folder: Path,
    evidence: Reproducer,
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
            if shown := any(
                _script_fails(experiments, script, each) for _ in range(experiments.tries)
            ):
                caveat = f"{script.name} has {each.sample.size} instructions, since by way of "
                caveat += "StableHLO the smallest module does not show the fault"
                caveats = (*found.caveats, *[caveat] * (each is not evidence))
                return replace(found, script=str(script), caveats=caveats)
    finally:
        for name in () if shown else (SCRIPT, SCRIPT_DATA):
            (folder / name).unlink(missing_ok=True)
    caveat = (
        f"there is no script for {framework} alone: by way of StableHLO the fault does not show"
    )
    return replace(found, caveats=(*found.caveats, caveat))


def _candidates(
    experiments: Experiments,
    evidence: Reproducer,
    earlier: Sequence[tuple[Sample, Symptom]],
) -> Iterator[Reproducer]:
    if not evidence.forms.stablehlo:
        return
    yield evidence
    for step in sorted({min(back, len(earlier) - 1) for back in _STEPS_BACK} if earlier else ()):
        sample, symptom = earlier[step]
        if (forms := experiments.ask(samples.forms_of, sample)) and forms.stablehlo:
            yield replace(evidence, sample=sample, forms=forms, symptom=symptom)


def _write(folder: Path, evidence: Reproducer, framework: str) -> Path:
    inputs, sample = evidence.inputs(), evidence.sample
    judged = evidence.symptom.kind == Kind.OUTPUTS
    arrays = inputs | (evidence.expected() | evidence.budgets() if judged else {})
    inline = sum(each.size for each in arrays.values()) <= _MOST_INLINE and not any(
        each.dtype.kind == "c" or not each.size for each in arrays.values()
    )
    values = {name: _expression(name, array, inline) for name, array in arrays.items()}
    expected = sample.expected["full"] if sample.expected and judged else None
    names, signed = (expected.outputs, expected.signed_zeros) if expected else ((), ())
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
            (i, values[f"expected{i}"], values[f"budget{i}"], name in signed)
            for i, name in enumerate(names)
            if name in evidence.symptom.outputs
        ],
    }
    script, data = folder / SCRIPT, folder / SCRIPT_DATA
    data.unlink(missing_ok=True)
    if not inline:
        write_arrays(data, arrays)
    write_text(script, _from_template(script.name, context))
    return script


def _expression(name: str, array: Array, inline: bool) -> str:
    if not inline:
        return f'data["{name}"].view("{array.dtype.name}")'
    # A float32 prints with the few digits that tell it from its neighbours.
    values = array.astype(str).astype(float) if array.dtype == "float32" else array
    text = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(values.tolist()))
    return f'np.array({text}, "{array.dtype.name}")'


def _script_fails(experiments: Experiments, script: Path, evidence: Reproducer) -> bool:
    experiments.compiles += 1
    pool, symptom = experiments.runner.pool(experiments.setup.platform), evidence.symptom
    outcome = pool.run(functools.partial(_run, script), {"XLA_FLAGS": " ".join(evidence.flags)})
    if outcome.death:
        return death_finding(outcome.death).kind == symptom.kind
    if not outcome.events or outcome.events[0].kind != symptom.kind:
        return False
    said = message_pattern(outcome.events[0].message, None)
    return symptom.kind == Kind.OUTPUTS or message_pattern(symptom.cause) in said


def _run(script: Path) -> Iterator[Symptom]:
    """Yields how the script fails, if it does."""
    enter_stage(Stage.COMPILING_AND_RUNNING)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        yield Symptom(Kind.OUTPUTS, str(stop))
    except Exception as error:
        yield Symptom(Kind.COMPILE_ERROR, messages.summary(error, 10_000))
