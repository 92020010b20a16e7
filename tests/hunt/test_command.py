"""`hunt` as it is run, on a fault of jaxlib's: https://github.com/openxla/xla/issues/48718."""

import functools
import json
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import Mock

import jaxlib.version
import pytest

from xla_golden.cases.settings_file import load_settings
from xla_golden.commands.explain import samples
from xla_golden.commands.explain.samples import Symptom
from xla_golden.commands.hunt import search
from xla_golden.commands.hunt.causes import failure_of
from xla_golden.commands.hunt.faults import Suspect, Triage
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner

CASES = """
@xg.case
def bump():
    axes = jax.lax.ScatterDimensionNumbers((), (0,), (0,))
    inputs = [xg.normal(280), np.int32([[150]]), xg.normal(1)]
    return xg.Program(jax.jit(lambda *given: jax.lax.scatter_add(*given, axes)), inputs)
"""
HUNT = ("hunt", "m/bump", "--seed", "31", "--json", "hunt.json", "--programs")


def report(project):
    return json.loads((project.root / "hunt.json").read_text())


@pytest.fixture(scope="module")
def healthy(new_project):
    (project := new_project()).jax_cases(CASES)
    assert project.run("record").code == 0
    return project


@pytest.mark.skipif(jaxlib.version.__version__ != "0.10.2", reason="others may lack the fault")
def test_a_fault_beside_a_healthy_golden_is_found_and_can_then_be_declared(project, healthy):
    run = project.copy_of(healthy).run(*HUNT, 1)
    (fault,) = report(project)["faults"]
    assert (run.code, fault["case"], fault["kind"]) == (1, "m/bump", "outputs"), run.text
    assert report(project)["programs"] == 1 and project.files() == healthy.files()
    folder = Path(fault["path"])
    assert "xla_golden" not in (folder / "standalone.py").read_text()
    done = subprocess.run(
        [sys.executable, folder / "standalone.py"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "XLA gives" in done.stderr

    (folder / "report.md").write_text("My notes.")
    with pytest.MonkeyPatch.context() as patch:  # Ctrl-C, while the fault is being reduced
        patch.setattr(search, "_finish", lambda _: signal.raise_signal(signal.SIGINT))
        assert project.run(*HUNT, 1).code == 130
    assert Path(report(project)["faults"][0]["path"]) != folder
    assert (folder / "report.md").read_text() == "My notes."

    shutil.copytree(folder, project.root / "models/found")
    known = '@xg.case(known=xg.Known("outputs", "narrow indices"))'
    project.edit("@xg.case", known, "models/found/reproduce.py")
    assert set(project.run("record", "found").statuses.values()) == {"xfail"}
    run = project.run(*HUNT, 1)
    assert (run.code, report(project)["faults"]) == (0, []), run.text
    assert [each["case"] for each in report(project)["known"]] == ["found/reproduce/reproducer"]


def test_the_interpreter_has_no_fault_and_no_time_is_no_pass(project, healthy):
    run = project.copy_of(healthy).run(*HUNT, 20, "--platform", "interpreter")
    assert (run.code, report(project)["programs"], report(project)["faults"]) == (0, 20, [])
    run = project.run(*HUNT, 1, "--minutes", 0)
    assert run.code == 2 and "No variant was judged" in run.text
    assert "among the goldens" in project.run("hunt", "--output", "goldens/x").text


def test_ctrl_c_still_gives_the_report(project, healthy):
    script = "from xla_golden.commands import _output as o; o.LINE_SECONDS = 0.2; "
    script += "from xla_golden.cli import main; main()"
    command = [sys.executable, "-c", script, *HUNT[:-1], "--platform", "interpreter"]
    root = project.copy_of(healthy).root
    with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Variants: " in line)
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and report(project)["programs"] > 0


def test_two_failed_checks_of_one_pass_are_two_causes():
    trial, sample = Mock(), Mock(devices=1)
    trial.settings.all_configs, trial.ask.return_value = defaultdict(Mock), None
    start = "algebraic_simplifier.cc: Check failed: computation->Accept(this) is OK (INTERNAL: "
    causes = "(x.cc:1) Compatible %dot.1", "(x.cc:2) Compatible %dot.22", "(y.cc:1) rank > 0"
    symptoms = (Symptom("crash", "", cause=f"{start}RET_CHECK failure {e}") for e in causes)
    a, b, c = (failure_of(trial, sample, each).signs for each in symptoms)
    assert a == b != c


UPDATES = """
def update(table, start):
    nine = np.float32([9])
    return jax.lax.dynamic_update_slice(table, nine, [start], allow_negative_indices=False)

@xg.case(known=[xg.Known("outputs", "a start of 2**63 is folded wrongly")])
def folded():
    start = lambda: jax.numpy.uint64(2**63)
    run = jax.jit(lambda x: x + update(np.float32([1, 2, 3]), start()))
    return xg.Program(run, [xg.normal(3, "float64")])

@xg.case(known=[xg.Known(kind, "a start of 8 bits wraps") for kind in ("outputs", "lowering")])
def narrow():
    return xg.Program(jax.jit(update), [xg.normal(280), np.uint8(150)])
"""


@pytest.mark.skipif(jaxlib.version.__version__ != "0.10.2", reason="others may lack the faults")
def test_a_declared_fault_hides_no_other_in_the_same_op(project):
    project.jax_cases(UPDATES)
    assert set(project.run("record").statuses.values()) == {"xfail"}
    with Runner(settings := load_settings(project.root)) as runner:
        folded, narrow = listing.cases(runner, from_models=False)
        (setup,) = suite.setups_for(runner, suite.Request(platforms=("pjrt-cpu",)))
        triage = Triage(runner, [narrow], project.root / "found")
        for case in (narrow, narrow, folded):
            job = functools.partial(samples.whole_program, settings, case, None)
            (sample,) = runner.run_in_reference(job).events
            triage.take(Suspect(case, setup, sample, Symptom("outputs", "")))
    known, new = triage.faults
    assert known.cause.signs.ops == new.cause.signs.ops
    assert (known.case, known.variants, new.case, new.known) == ("m/narrow", 2, "m/folded", None)
