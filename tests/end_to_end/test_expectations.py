"""Rules in `expect=`, and the config that a case needs."""

import shutil

import numpy as np
import pytest
from harness import CPU_HLO

import xla_golden as xg
from xla_golden import hlo
from xla_golden.hlo import counting

CASE = """
def small(module):
    assert len(module.computations) < 3, "too many computations"

def forgetful(module):
    if not module.computations:
        raise ValueError("empty")
    len(module.computations) == 99

@xg.case(expect=[
    xg.Count("fusion", exactly=1, platforms="cpu"),
    xg.Count("*", dtype="float64", exactly=0),
    xg.Count("tanh", at_least=1, at_most=1, stage="lowered"),
    xg.Count("sine", at_least=1, configs="O0"),
    small,
])
def rules():
    return xg.Program(lambda x: tf.tanh(x * x) + x, [xg.normal((4, 8))])
"""
BROKEN = "(tf.tanh(tf.sort(x)), tf.tanh(tf.cast(x, 'float64')))"


@pytest.fixture(scope="module")
def ruled(new_project):
    project = new_project()
    project.cases(CASE)
    assert project.run("record").result()["checks"]["hlo-expectation"]["outcome"] == "matched"
    return project


def test_neither_recording_nor_hlo_off_mends_a_broken_rule(project, ruled):
    project.copy_of(ruled).edit("tf.tanh(x * x) + x", BROKEN)
    for run in (project.run("record"), project.run("check", "--hlo", "off")):
        assert (run.code, run.kinds(), len(run.findings())) == (1, {"hlo-expectation"}, 4)
        message = run.message("hlo-expectation")
        assert "stage='lowered') does not hold: the lowered HLO has 2" in message
        assert "= f64[4,8]{1,0} convert  // Cast" in message
        assert "too many computations (models/m.py:" in message
    assert len(project.run("check", "--platform", "pjrt-cpu").findings()) == 3
    assert len(project.run("check", "--platform", "interpreter").findings()) == 1


def test_a_rule_holds_under_a_config_that_keeps_no_snapshot(ruled):
    (finding,) = ruled.run("check", "--config", "O0").findings()
    assert finding["message"].endswith("configs=['O0']) does not hold: the optimized HLO has none")


def test_explain_says_that_the_rule_is_what_fails(ruled):
    run = ruled.run("explain", "--config", "O0")
    assert (run.code, run.result()["explanation"]["stage"]) == (1, "rule")
    assert "breaks a rule in expect=" in run.text


def test_a_replay_without_the_case_file_fails_for_its_functions(project, ruled):
    shutil.rmtree(project.copy_of(ruled).root / "models")
    run = project.run("check", "--platform", "pjrt-cpu")
    assert (run.code, run.result()["checks"]["hlo-expectation"]["outcome"]) == (1, "missing")
    assert "xg.Rule(small) cannot be called" in run.message("hlo-expectation")
    assert "expects: xg.Count('*', dtype='f64', exactly=0)" in project.run("show", "m/rules").text


@pytest.mark.parametrize(
    ("rule", "kind", "message"),
    [
        ("lambda m: np.False_", "hlo-expectation", "makes it return False"),
        ("lambda m: ['copy.1']", "bad-case", "returned ['copy.1']"),
        ("lambda m: None", "bad-case", "returned None"),
        ("forgetful", "bad-case", "returned None"),
        (
            "lambda m: not m.computations.clear(), lambda m: not m.computations",
            "hlo-expectation",
            "return False",
        ),
        ("lambda m: m.nothing", "bad-case", "raised AttributeError"),
        ("xg.Rule(small, platforms='cpuu')", "bad-case", "Did you mean 'cpu'?"),
        ("xg.Rule(small, configs=['O1', '!O1'])", "bad-case", "applies on no platform"),
        ("xg.Rule(small, platforms='interpreter')", "bad-case", "applies on no platform"),
    ],
)
def test_a_rule_never_passes_by_mistake(project, ruled, rule, kind, message):
    project.copy_of(ruled).edit("    small,", f"    {rule},")
    run = project.run("check")
    assert run.code == 1
    assert message in run.message(kind)


@pytest.mark.parametrize(
    ("opcode", "arguments", "message"),
    [
        ("all_gather", {"exactly": 0}, "Did you mean 'all-gather'"),
        ("dot", {}, "cannot fail"),
        ("dot", {"at_least": 0}, "cannot fail"),
        ("dot", {"at_least": 2, "at_most": 1}, "cannot hold"),
        ("dot", {"exactly": 1, "at_most": 1}, "keep one"),
        ("dot", {"exactly": -1}, "whole number"),
        ("dot", {"exactly": 0, "dtype": "float46"}, "no element type"),
        ("dot", {"exactly": 0, "stage": "optimised"}, "Did you mean 'optimized'"),
    ],
)
def test_a_count_that_makes_no_sense_is_refused(opcode, arguments, message):
    with pytest.raises(ValueError, match=message):
        xg.Count(opcode, **arguments)


def test_what_counts():
    module = hlo.parse("""HloModule m
        f {
          p = f16[2] parameter(0)
          ROOT c = bf16[2] convert(p)
        }
        ENTRY e {
          x = f16[2] parameter(0)
          y = bf16[2] fusion(x), kind=kLoop, calls=f
          s = (bf16[2], bf16[4]) all-gather-start(y), dimensions={0}
          ROOT d = bf16[4] all-gather-done(s)
        }""")

    def names(opcode, dtype=None):
        count = xg.Count(opcode, dtype=dtype, exactly=0)
        return [each.name for each in counting.matching(module, count.opcode, count.dtype)]

    assert names("all-gather") == names("all-gather", "bfloat16") == ["s"]
    assert names("convert") == ["c"]
    assert names("*", np.float16) == names("*", "f16") == ["x"]


def test_every_opcode_of_the_installed_xla_is_known():
    from xla_golden.frontends.tensorflow import inventory

    assert inventory.opcodes() <= counting.OPCODES


def test_a_case_always_gets_the_flags_of_the_config_that_it_needs(project):
    project.cases("""
        @xg.case(params=["plain", "needy"], config={"needy": "no-algsimp"},
                 expect=[xg.Count("power", exactly=0),
                         xg.Count("sine", exactly=1, configs="no-algsimp")])
        def square(_):
            return xg.Program(lambda x: x ** 2, [xg.uniform(4, 1, 2)])
    """)
    recorded = project.run("record")
    assert "xg.Count('sine'" in recorded.text
    for run in (recorded, project.run("check", "--config", "O1")):
        assert run.statuses == {"m/square-plain": "pass", "m/square-needy": "fail"}
        assert run.kinds("square-needy") == {"hlo-expectation"}
    assert "algsimp" in (project.goldens / "m/square-needy" / CPU_HLO).read_text()
    project.edit("no-algsimp", "mine")
    assert "needs the config 'mine'" in project.run("check", "m/square-needy").message("bad-case")

    project.write("pyproject.toml", "[tool.xla-golden.configs.mine]\ndisable-passes = ['algsim']")
    run = project.run("check")
    assert (run.code, "Did you mean 'algsimp'" in run.text) == (2, True)
