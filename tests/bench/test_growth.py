"""The gate on counted costs."""

import re

import pytest
from harness import CPU_HLO

CASE = """
    @xg.case
    def product():
        def run(x, w):
            return (x @ w)[:2]

        return xg.Program(run, [xg.normal((2, 8)), xg.normal((8, 8))])
"""
#: The same outputs, from more arithmetic and a temporary buffer.
WASTEFUL = "(tf.concat([x] * 8, 0) @ w)[:2]"


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.cases(CASE)
    assert project.run("record").code == 0
    return project


@pytest.mark.parametrize("mode", ["warn", "off"])
def test_growth_fails_whatever_an_hlo_change_counts_as(recorded, project, mode):
    project.copy_of(recorded)
    limits = ["--max-growth", "flops=5", "--max-growth", "temp-bytes=10%", "--max-growth=fusions=0"]
    assert project.run("check", "--hlo", mode, *limits).code == 0
    project.edit("(x @ w)[:2]", WASTEFUL)
    run = project.run("check", "--hlo", mode, *limits)
    assert run.kinds() == {"cost"}
    assert re.search(r"(?s)FLOPs 256 → .*temporary memory 0 → .*fusions 1 → ", run.message("cost"))
    assert project.run("check", "--hlo", mode, "--max-growth", "flops=5000").code == 0


def test_more_steps_of_a_loop_count_as_more_flops(project):
    project.cases("""
        @xg.case
        def loop():
            step = lambda i, x: (i + 1, tf.cos(x))
            run = lambda x: tf.while_loop(lambda i, x: i < 200, step, (0, x))[1]
            return xg.Program(run, [xg.normal(4)])
    """)
    project.run("record")
    project.edit("i < 200", "i < 300")
    run = project.run("check", "--hlo", "off", "--max-growth", "flops=5")
    assert "(+50.0%)" in run.message("cost")


def test_no_loop_escapes_the_limit_on_flops(project):
    project.cases("""
        def repeat(count, step, x):
            return tf.while_loop(lambda i, x: i < count, lambda i, x: (i + 1, step(x)), (0, x))[1]

        @xg.case
        def unknown():
            return xg.Program(lambda x, n: repeat(1 * n, tf.cos, x), [xg.normal(4), np.int32(200)])

        @xg.case
        def heavier():
            run = lambda x, m: (repeat(1000, lambda x: tf.cos(x), x), m @ m)
            return xg.Program(run, [xg.normal(4), xg.normal((64, 64))])
    """)
    project.run("record")
    limited = ("check", "--hlo", "off", "--max-growth", "flops=1")
    assert project.run(*limited).code == 0
    project.edit("1 * n", "9 * n")
    project.edit("tf.cos(x), x)", "tf.cos(tf.cos(tf.cos(tf.cos(x)))), x)")
    assert "over the 1% allowed" in project.run(*limited, "m/heavier").message("cost")
    run = project.run("check", "m/unknown", "--hlo", "off", "--max-growth", "flops=50")
    assert "does not know how often a loop runs" in run.message("cost")


def test_a_limit_on_a_config_without_snapshots_is_refused(recorded):
    run = recorded.run("check", "--config", "O1", "--max-growth", "flops=5")
    assert (run.code, "snapshot-configs" in run.text) == (2, True)


def test_record_accepts_a_cost_that_grew_under_the_same_hlo(recorded, project):
    project.copy_of(recorded).edit(
        "peak_bytes=", "peak_bytes=1 old=", f"goldens/m/product/{CPU_HLO}"
    )
    project.write("pyproject.toml", "[tool.xla-golden]\nmax-growth = { peak-bytes = 20 }")
    assert "peak memory 1 bytes →" in project.run("check").message("cost")
    assert project.run("record").result()["files"][CPU_HLO] == "changed"
    assert project.run("check").code == 0


def test_a_limit_that_cannot_be_checked_is_not_passed(recorded, project):
    project.copy_of(recorded).edit("temp_bytes=", "old=", f"goldens/m/product/{CPU_HLO}")
    project.edit("(x @ w)[:2]", WASTEFUL)
    run = project.run("check", "--hlo", "warn", "--max-growth", "temp-bytes=5")
    assert "cannot be checked" in run.findings()[0]["message"]


@pytest.mark.parametrize(
    ("option", "setting", "message"),
    [
        ("flop=5", "", "Did you mean 'flops'"),
        ("flops", "", "COST=PERCENT"),
        ("flops=5", "max-growth = { temp_bytes = 5 }", "Did you mean 'temp-bytes'"),
        ("flops=5", "max-growth = { flops = '5%' }", "a number of percent"),
        ("flops=5", "max-growth = 5", "must be a table"),
    ],
)
def test_a_bad_limit(project, option, setting, message):
    project.write("pyproject.toml", f"[tool.xla-golden]\n{setting}")
    run = project.run("check", "--max-growth", option)
    assert (run.code, message in run.text) == (2, True), run.text
