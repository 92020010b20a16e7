"""A backend that is wrong, dies, skips or stays silent at any step never gives a false pass."""

import json
import random
import shutil
from pathlib import Path

import pytest
from harness import CPU_HLO

from xla_golden.backends import registry

LENGTHS = (2, 3, 4)
CASES = f"""
@xg.case(params={LENGTHS}, known=())
def double(length):
    return xg.Program(lambda x: {{f"y{{length}}": 2 * x}}, [xg.normal(length)])
"""
SCRIPTED = ("--platform", "scripted")
ENDINGS = ["die", "kill", "kill", "exit", "skip", "refuse", "raise"]
ACTIONS = {
    "compile": ENDINGS,
    "run": [*ENDINGS, "wrong", "wrong", "silent"],
    "optimized": [*ENDINGS, "wrong", "silent"],
}
EARNED = ["compile fine", "run fine", "optimized fine"]


@pytest.fixture(scope="module")
def script_folder(tmp_path_factory):
    """Installs the platform `scripted`, as another package would."""
    site = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("scripted") / "scripted_backend.py", site)
    (site / "scripted-1.0.dist-info").mkdir()
    (site / "scripted-1.0.dist-info/METADATA").write_text("Name: scripted\nVersion: 1.0\n")
    (site / "scripted-1.0.dist-info/entry_points.txt").write_text(
        "[xla_golden.platforms]\nscripted = scripted_backend:PLATFORM\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=":")
        patch.setenv("SCRIPT_FOLDER", str(site / "script"))
        registry._entry_points.cache_clear()
        yield site / "script"
    registry._entry_points.cache_clear()


@pytest.fixture(scope="module")
def script(script_folder):
    """Sets the plans for each length's tries, and clears the logs."""

    def write(plans):
        shutil.rmtree(script_folder, ignore_errors=True)
        script_folder.mkdir()
        for length, tries in plans.items():
            (script_folder / f"{length}.json").write_text(json.dumps(tries))

    return write


@pytest.fixture(scope="module")
def original(new_project, script):
    project = new_project()
    project.cases(CASES)
    script({})
    assert project.run("record", "--platform", "cpu", *SCRIPTED).code == 0
    return project


@pytest.fixture
def recorded(project, original, script):
    script({})
    return project.copy_of(original)


def random_plans(draw):
    def one_try():
        return {step: draw.choice(some) for step, some in ACTIONS.items() if draw.random() < 0.4}

    faulty = draw.sample(LENGTHS, draw.choice([1, 1, 1, 3]))
    return {length: [one_try(), one_try() if draw.random() < 0.3 else {}] for length in faulty}


def earned(script_folder, recording):
    """Reads from the backend's own logs whether it gave right answers to all, and no wrong one.

    Only a kill from outside may come before the try that gave them.
    """
    for length in LENGTHS:
        log = (script_folder / f"{length}.log").read_text()
        log = (log.replace("optimized wrong", "optimized fine") if recording else log).splitlines()
        if log[-3:] != EARNED or not all(line.endswith(("fine", "kill")) for line in log):
            return False
    return True


def assert_nothing_lost(before, after, recording):
    kept = {name for name in before if recording and name.endswith("scripted.hlo")}
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before.keys() - kept)


@pytest.mark.parametrize("seed", range(60))
def test_the_command_exits_with_0_only_if_every_comparison_was_made(
    recorded, script, script_folder, seed
):
    script(random_plans(random.Random(seed)))
    before, recording = recorded.files(), seed % 3 == 0
    run = recorded.run("record" if recording else "check", *SCRIPTED)
    assert run.code == (0 if earned(script_folder, recording) else 1), run.text
    assert_nothing_lost(before, recorded.files(), recording)
    for result in run.results:
        outcomes = {check: ended["outcome"] for check, ended in result["checks"].items()}
        assert outcomes.keys() == {"lowered-hlo", "outputs", "optimized-hlo"}
        assert set(outcomes.values()) == {"matched"} or result["status"] == "fail"
    assert (
        recorded.run("report", "--platform", "scripted", recorded.keep_result_file()).code
        == run.code
    )


@pytest.mark.parametrize("seed", range(100, 112))
def test_pytest_exits_with_0_only_if_every_comparison_was_made(
    recorded, script, script_folder, seed
):
    shutil.rmtree(recorded.root / "models")
    script(random_plans(random.Random(seed)))
    before, recording = recorded.files(), seed % 3 == 0
    run = recorded.pytest("--xla-platform=scripted", *["--snapshot-update"] * recording)
    assert run.code == (0 if earned(script_folder, recording) else 1), run.text
    assert_nothing_lost(before, recorded.files(), recording)


def test_a_retry_keeps_the_wrong_outputs_of_the_first_try(recorded, script):
    script({2: [{"run": "wrong", "optimized": "die"}], 3: [{"optimized": "die"}]})
    run = recorded.run("check", *SCRIPTED)
    assert (run.kinds("double-2"), run.kinds("double-3")) == ({"outputs", "crash"}, {"crash"})


def test_only_a_kill_from_outside_is_retried_into_a_pass(recorded, script):
    recorded.edit("known=()", "known=xg.Known('crash', 'why', platforms='scripted', strict=False)")
    recorded.run("record")
    script({2: [{"run": "kill"}], 3: [{"run": "kill"}] * 2, 4: [{"run": "die"}]})
    run = recorded.run("check", *SCRIPTED)
    assert run.statuses == {"m/double-2": "pass", "m/double-3": "fail", "m/double-4": "xfail"}
    assert run.kinds("double-2", "warning") == {"crash"}


def test_a_missing_optimized_hlo_switches_no_check_off(recorded, script):
    script({2: [{"optimized": "silent"}] * 2})
    run = recorded.run("check", "m/double-2", *SCRIPTED)
    assert run.kinds() == {"not-compared"}
    assert "not compared: 1 optimized-hlo" in run.text
    limited = recorded.run("check", "m/double-2", *SCRIPTED, "--hlo=off", "--max-growth=flops=5")
    assert (limited.code, limited.result()["checks"]["cost"]["outcome"]) == (1, "missing")


def test_a_skip_is_free_only_where_nothing_requires_the_target(recorded, script):
    def check(*skipping, platforms=SCRIPTED):
        script({length: [{"compile": "skip"}] for length in skipping})
        return recorded.run("check", *platforms)

    assert check(2).kinds("double-2") == {"compile-error"}  # it has a snapshot
    for snapshot in recorded.goldens.rglob("scripted.hlo"):
        snapshot.unlink()
    run = check(2)
    assert (run.code, run.result("double-2")["checks"]["outputs"]["outcome"]) == (0, "skipped")
    everything = check(*LENGTHS, platforms=("--platform=interpreter", *SCRIPTED))
    assert (everything.code, "skipped on 'scripted'" in everything.text) == (2, True)
    recorded.write("pyproject.toml", '[tool.xla-golden]\nrequired-targets = ["scripted"]')
    assert set(check(*LENGTHS).statuses.values()) == {"fail"}


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_pytest_fails_where_every_case_is_skipped(recorded, script, workers):
    shutil.rmtree(recorded.root / "models")
    for snapshot in recorded.goldens.rglob("scripted.hlo"):
        snapshot.unlink()
    script({length: [{"compile": "skip"}] for length in LENGTHS})
    run = recorded.pytest("--xla-platform=scripted", *workers)
    assert (run.code, "Every case was skipped" in run.text) == (2, True), run.text


def test_a_known_crash_covers_no_python_exception(recorded, script):
    recorded.edit("known=()", "known=xg.Known('crash', 'why', platforms='scripted', strict=False)")
    recorded.run("record")
    script({2: [{"run": "die"}] * 2, 3: [{"run": "raise"}] * 2})
    run = recorded.run("check", *SCRIPTED)
    assert run.statuses == {"m/double-2": "xfail", "m/double-3": "fail", "m/double-4": "pass"}
    assert run.result("double-2")["checks"]["outputs"]["outcome"] == "waived"


def test_a_known_fault_covers_only_the_elements_that_were_wrong(recorded, script):
    def run(command, *wrong):
        script({4: [{"run": list(wrong)}]})
        return recorded.run(command, "m/double-4", *SCRIPTED)

    recorded.edit("known=()", "known={'4': xg.Known('outputs', 'why', platforms='scripted')}")
    recorded.run("record")
    assert "none are stored" in run("check", 0, 1).message("outputs")
    assert run("record", 0, 1).statuses == run("check", 1).statuses == {"m/double-4": "xfail"}
    stored = json.loads(recorded.files()["m/double-4/scripted.known.json"])
    assert stored["wrong_elements"]["y4"] == "0-1"
    for command in ("check", "record", "check"):
        assert "does not cover 1 of the 2 wrong elements" in run(command, 1, 3).message("outputs")
    (recorded.goldens / "m/double-4/scripted.known.json").unlink()
    script({4: [{"run": [1]}]})
    assert recorded.run("compare", "m/double-4", "--platform=pjrt-cpu,scripted").code == 1
    assert (run("check", 1).code, run("record", 1, 3).code) == (1, 0)
    (recorded.goldens / "m/double-4/scripted.known.json").unlink()
    recorded.edit("platforms='scripted'", "platforms='scripted', whole_outputs=True")
    recorded.run("record")
    assert run("check", 2).statuses == {"m/double-4": "xfail"}


def test_report_notices_an_absent_platform_or_required_target(recorded):
    def report(settings, *options):
        recorded.write("pyproject.toml", f"[tool.xla-golden]\n{settings}")
        files = []
        for name in ("interpreter", "scripted"):
            recorded.run("check", "--platform", name)
            files.append(recorded.keep_result_file())
        assert recorded.run("report", *files, *options).code == 0
        return recorded.run("report", files[0], *options)

    for run in (
        report('platforms = ["interpreter", "scripted"]'),
        report('required-targets = ["scripted"]'),
        report("", "--platform", "scripted"),
    ):
        assert (run.code, run.text.count("fail (missing-platform)")) == (1, 3)
    assert report('required-targets = ["scripted"]', "--platform", "interpreter").code == 0


def test_no_second_death_and_no_death_in_the_builder_is_declared_by_accident(recorded, script):
    known = "xg.Known('crash', 'why', match='while compiling$', platforms='scripted', strict=False)"
    recorded.edit(
        "known=()", f"known=[{known}, xg.Known('crash', 'why', platforms='cpu', strict=False)]"
    )
    recorded.run("record")
    script({2: [{"run": "die"}, {"compile": "die"}], 3: [{"compile": "die"}] * 2})
    run = recorded.run("check", *SCRIPTED)
    assert (run.kinds("double-2"), run.statuses["m/double-3"]) == ({"crash"}, "xfail")
    recorded.edit("    return xg", "    __import__('os')._exit(3)\n    return xg")
    assert recorded.run("check", "m/double-2").kinds() == {"crash"}


def test_a_target_gets_its_own_elements_even_where_another_has_the_same(recorded, script):
    recorded.edit("known=()", "known={'4': xg.Known('outputs', 'why', platforms='scripted')}")
    recorded.run("record")
    folder = recorded.goldens / "m/double-4"
    for wrong, code in (([0], 0), ([0], 0), ([0, 1], 1)):
        script({4: [{"run": wrong}]})
        assert recorded.run("record", "m/double-4", *SCRIPTED).code == code
        if not (folder / "other.known.json").exists():
            (folder / "scripted.known.json").rename(folder / "other.known.json")


def test_report_wants_every_case_and_the_config_that_keeps_the_snapshot(recorded):
    def report(settings, *commands):
        recorded.write("pyproject.toml", f"[tool.xla-golden]\n{settings}")
        files = [recorded.run("check", *each) and recorded.keep_result_file() for each in commands]
        return recorded.run("report", *files).text.count("fail (missing-platform)")

    platforms = 'platforms = ["interpreter", "scripted"]'
    assert report(platforms, ["--platform=interpreter"], ["m/double-2", *SCRIPTED]) == 2
    assert report(f'required-targets = ["{CPU_HLO[:-4]}"]', ["m/double-2", "--config=O0"]) == 1
