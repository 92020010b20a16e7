"""On a platform that traces, no mix of warnings, retries and missing files gives a false pass."""

import json
import random
import shutil

import pytest
from harness import CPU_HLO

CASES = """
import json, os, pathlib, signal, warnings

def act(name):
    plan = pathlib.Path(__file__).parents[1] / f"{name}.json"
    actions = json.loads(plan.read_text()) if plan.exists() else []
    if actions:
        plan.write_text(json.dumps(actions[1:]))
        if "warn" in actions[0]:
            warnings.warn("as scripted")
        if "kill" in actions[0] or "abort" in actions[0]:
            os.kill(os.getpid(), signal.SIGKILL if "kill" in actions[0] else signal.SIGABRT)

@xg.case
def plain():
    return xg.Program(lambda x: act("plain") or 2 * x, [xg.normal(3)])

@xg.case(known=xg.Known("lowering", "eager adds 1"))
def declared():
    act("declared")
    return xg.Program(lambda x: x + float(tf.executing_eagerly()), [xg.normal(3)])
"""
#: What a case does in each try, and whether it may then pass.
TRIES = [
    (["warn"], True),
    (["kill"], True),
    (["warn kill", "warn"], True),
    (["abort"], False),
    (["warn abort", "warn"], False),
    (["kill", "kill"], False),
    (["kill", "abort"], False),
]
#: A file that can go missing, and the settings under which the check may pass without it.
FILES = {
    "m/plain/golden.h5": (),
    "m/plain/lowered.hlo": ("hlo = 'off'", "hlo = 'warn'"),
    f"m/plain/{CPU_HLO}": ("hlo = 'off'", "hlo = 'warn'", "required-targets = []"),
    "m/declared/eager.known.json": (),
}
SETTINGS = [None, "", "platforms = ['cpu']", "hlo = 'off'", "hlo = 'warn'", "required-targets = []"]


@pytest.fixture(scope="module")
def original(new_project):
    project = new_project()
    project.cases(CASES)
    assert project.run("record").statuses == {"m/declared": "xfail", "m/plain": "pass"}
    return project


def check_after(project, settings=None, tries=None, missing=(), undecorated=False):
    if settings is not None:
        project.write("pyproject.toml", f"[tool.xla-golden]\n{settings}")
    for name, actions in (tries or {}).items():
        project.write(f"{name}.json", json.dumps(actions))
    for file in missing:
        (project.goldens / file).unlink()
    if undecorated:
        project.edit("@xg.case\n", "")
    return project.run("check")


@pytest.mark.parametrize("seed", range(30))
def test_the_exit_status_is_0_only_if_all_was_compared_or_waived(project, original, seed):
    draw = random.Random(seed)
    settings, undecorated = draw.choice(SETTINGS), draw.random() < 0.1
    tries = {name: draw.choice(TRIES) for name in ("plain", "declared") if draw.random() < 0.4}
    missing = [file for file in FILES if draw.random() < 0.15]
    may_pass = (
        all(harmless for _, harmless in tries.values())
        and all(settings in FILES[file] for file in missing)
        and not undecorated
    )
    actions = {name: each for name, (each, _) in tries.items()}
    run = check_after(project.copy_of(original), settings, actions, missing, undecorated)
    assert run.code == (0 if may_pass else 1), run.text
    for result in run.results:
        outcomes = {ended["outcome"] for ended in result["checks"].values()}
        assert result["status"] == "fail" or outcomes <= {"matched", "known", "waived"}


@pytest.mark.parametrize("settings", [None, "", "platforms = ['cpu']"])
def test_a_deleted_snapshot_fails_under_bare_settings(project, original, settings):
    missing = [f"m/{case}/{CPU_HLO}" for case in ("plain", "declared")]
    run = check_after(project.copy_of(original), settings, missing=missing)
    assert run.kinds("plain") == run.kinds("declared") == {"missing-hlo"}


def test_a_golden_whose_decorator_was_lost_fails(project, original):
    run = check_after(project.copy_of(original), undecorated=True)
    assert (run.code, run.kinds("plain")) == (1, {"unused-golden"})
    assert project.run("check", "m/declared").code == 0
    assert project.run("record").code == 1
    assert project.run("record", "--prune", "m/pl").code == 2  # only a whole id prunes
    assert project.run("record", "--prune", "m/plain").code == project.run("check").code == 0


def test_pytest_fails_for_a_golden_without_a_case(project, original):
    project.copy_of(original).write("pyproject.toml", "[tool.xla-golden]")
    shutil.copytree(project.goldens / "m/plain", project.goldens / "gone/f")
    project.edit("@xg.case\n", "")
    run = project.pytest("-k", "not declared")
    assert (run.code, "2 failed" in run.text, "--prune gone/f" in run.text) == (1, True, True)


def test_a_hang_that_a_second_try_survives_fails(project):
    project.cases("""
        import os, time

        @xg.case(timeout=6)
        def f():
            if os.path.exists(flag := os.path.dirname(__file__) + "/hang"):
                os.remove(flag), time.sleep(600)
            return xg.Program(lambda x: x + 1, [xg.normal(3)])
    """)
    project.run("record")
    project.write("models/hang", "")
    assert "but not when tried again" in project.run("check").findings()[0]["message"]


@pytest.mark.parametrize("fn", ["tf.sqrt", "lambda x: tf.exp(-99 * x)"], ids=["nan", "overflow"])
def test_a_golden_without_a_finite_value_fails_unless_it_is_meant(project, fn):
    project.cases(f"@xg.case()\ndef f():\n    return xg.Program({fn}, [xg.uniform(3, -2, -1)])")
    assert project.run("record").kinds() == project.run("check").kinds() == {"weak-golden"}
    assert project.run("check", "--platform", "pjrt-cpu").kinds() == {"weak-golden"}
    project.edit("case()", "case(weak='the domain is the point')")
    assert project.run("check").code == 0


@pytest.mark.parametrize(
    ("required", "severity"), [(["other"], "error"), (None, "error"), ([], "warning")]
)
def test_another_targets_outdated_snapshot_fails_if_it_is_required(
    project, original, required, severity
):
    folder = project.copy_of(original).goldens / "m/plain"
    shutil.copy(folder / CPU_HLO, folder / "other.hlo")
    if required is not None:
        project.write("pyproject.toml", f"[tool.xla-golden]\nrequired-targets = {required}")
    project.edit("2 * x", "3 * x")
    for command in ("record", "check"):
        assert project.run(command, "m/plain").kinds(None, severity) == {"optimized-hlo"}
