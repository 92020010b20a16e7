"""A remedy works when it is followed, and one case's bad folder costs only that case."""

import re
import shlex

import pytest
from harness import CPU_HLO

FAST_MATH = "--xla_cpu_enable_fast_math=true"
SINE = "return xg.Program(tf.sin, [xg.normal(3)])"


def follow(project, run, **environment):
    """Runs the last command that the run's text advises, in the same environment."""
    *_, advice = re.findall(r"[Rr]un:? `?((?:XLA_FLAGS=\S+ )?xla-golden [^`\n]*)", run.text)
    words = shlex.split(advice)
    start = words.index("xla-golden")
    environment |= dict(word.split("=", 1) for word in words[:start])
    return project.run(*words[start + 1 :], **environment)


def test_a_missing_snapshot_under_xla_flags(recorded):
    (recorded.goldens / "m/net" / CPU_HLO).unlink()
    run = recorded.run("record", XLA_FLAGS=FAST_MATH)
    assert run.kinds() == {"missing-hlo"}
    assert follow(recorded, run, XLA_FLAGS=FAST_MATH).result()["files"][CPU_HLO] == "added"


def test_hlo_that_xla_flags_change_cannot_be_recorded(recorded):
    run = recorded.run("check", XLA_FLAGS="--xla_disable_hlo_passes=fusion,algsimp")
    assert run.kinds() == {"optimized-hlo"}
    assert "xla-golden record" not in run.text
    assert "check again without it" in run.text


@pytest.mark.parametrize("settings", ["", 'platforms = ["pjrt-cpu"]'])
def test_a_replay_that_lacks_a_file_names_a_platform_that_writes_it(recorded, settings):
    recorded.write("pyproject.toml", f"[tool.xla-golden]\n{settings}")
    (recorded.goldens / "m/net/lowered.hlo").unlink()
    run = recorded.run("record", "--platform", "pjrt-cpu")
    assert run.kinds() == {"missing-hlo"}
    assert follow(recorded, run).result()["files"]["lowered.hlo"] == "added"


def test_the_first_record_of_a_project_that_only_replays(project):
    project.write("pyproject.toml", '[tool.xla-golden]\nplatforms = ["pjrt-cpu"]')
    project.cases(f"@xg.case\ndef sine():\n    {SINE}")
    assert follow(project, project.run("record")).statuses == {"m/sine": "pass"}


def test_removing_an_unused_golden_records_nothing_else(recorded):
    (recorded.goldens / "m/old").mkdir()
    before = recorded.files()
    (recorded.goldens / "m/old/golden.h5").write_bytes(before["m/net/golden.h5"])
    run = recorded.run("check")
    recorded.edit("tanh", "sigmoid")
    assert (follow(recorded, run).code, recorded.files()) == (0, before)


def test_a_damaged_file_of_known_elements(project):
    project.cases("""
        @xg.case(known=xg.Known("lowering", "a planted difference"))
        def f():
            return xg.Program(lambda x: x + 1 if tf.executing_eagerly() else x, [xg.normal(3)])
    """)
    (project.goldens / "m/f").mkdir(parents=True)
    (damaged := project.goldens / "m/f/eager.known.json").write_text("<<<<<<< HEAD")
    assert "delete it and record" in project.run("record").message("bad-golden")
    damaged.unlink()
    assert project.run("record").statuses == {"m/f": "xfail"}


def test_an_id_that_cannot_be_a_folder_costs_one_case(project):
    project.cases(f"@xg.case(params=['ok', 'x' * 300, 'é' * 150, 'file'])\ndef f(_):\n    {SINE}")
    project.write("goldens/m/f-file", "in the way")
    run = project.run("record")
    assert (run.code, run.statuses["m/f-ok"], "space" in run.text) == (1, "pass", False)
    assert f"Move {project.goldens}/m/f-file out of the way" in run.message("bad-case", "f-file")
    for each in (run, project.run("check")):
        for name in ("x" * 300, "é" * 150):
            assert "its name has 302 bytes" in each.message("bad-case", f"f-{name}")
