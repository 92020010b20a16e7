import json
import shutil

import pytest
from harness import CPU_HLO

from xla_golden import hlo
from xla_golden.commands import compare
from xla_golden.commands._builds import Compiled
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import Result

PLAIN = '[tool.xla-golden.configs.plain]\ndisable-passes = ["fusion"]\n'


def compared(project, *arguments):
    run = project.run("compare", *arguments, "--json", "c.json")
    found = json.loads((project.root / "c.json").read_text())
    return run, found, {each["case"]: each for each in found["cases"]}


def test_two_configs_give_changed_hlo_and_costs_in_every_format(recorded):
    recorded.write("pyproject.toml", PLAIN)
    before = recorded.files()
    reports = ("--html", "c.html", "--markdown", "c.md")
    run, found, cases = compared(recorded, "--config", "default,plain", *reports)
    assert (run.code, recorded.files()) == (0, before)
    assert (found["before"], found["after"]) == ("cpu", "cpu, plain")
    assert cases["m/nan"]["status"] == "changed"
    assert cases["m/nan"]["hlo"]["cause"].count("--xla_disable_hlo_passes=fusion") == 1
    assert "collective" not in run.text
    # The first side is what `record` stored.
    stored = [hlo.Snapshot.parse(before[f"{case}/{CPU_HLO}"].decode()) for case in cases]
    total = found["totals"]["bytes-accessed"]
    assert total["before"] == sum(int(each.notes["bytes_accessed"]) for each in stored)
    assert total["after"] == sum(each["costs"]["bytes-accessed"][1] for each in cases.values())
    assert total["after"] > total["before"] and total["mean_ratio"] > 1
    assert (total["cases"], total["shrank"]) == (3, 0)
    growth = f"{total['after'] / total['before'] - 1:+.1%}"
    for page in (run.text, *((recorded.root / name).read_text() for name in ("c.html", "c.md"))):
        assert growth in page and "m/nan" in page and "The HLO changed in" in page


def test_the_first_collective_counts_as_a_cost():
    def side(op):
        body = f'ENTRY %main {{\n  %x = f32[4] parameter("x")\n  ROOT %y = f32[4] {op}(%x)\n}}\n'
        return Compiled(
            Result("m/f", "cpu", "default", "pass"), hlo.Snapshot(f"HloModule m\n\n{body}")
        )

    costs = compare.of_case(side("negate"), side("all-to-all")).costs
    assert (costs["collectives"], costs["collective-bytes"]) == ((0, 1), (0, 16))


@pytest.mark.parametrize(
    ("status", "findings", "outcome"),
    [
        ("skip", (), "fail"),
        ("fail", (Finding("fixed", "it has gone"),), "fixed"),
        ("fail", (Finding("fixed", "it has gone"), Finding("crash", "it died")), "fail"),
    ],
)
def test_a_new_skip_fails_and_a_declared_fault_may_go(status, findings, outcome):
    before = Result("m/f", "cpu", "default", "xfail", (Finding("timeout", "slow", "known"),))
    after = Result("m/f", "cpu", "default", status, findings)
    assert compare.of_case(Compiled(before, None), Compiled(after, None)).outcome == outcome


def test_a_fault_that_comes_fails_and_one_that_goes_does_not(recorded):
    run, _, cases = compared(recorded, "m/nan", "--config", "default", "--config", "fast-math")
    assert (run.code, [each["kind"] for each in cases["m/nan"]["came"]]) == (1, ["outputs"])
    assert "1 case broke." in run.text
    run, _, cases = compared(recorded, "m/nan", "--config", "fast-math,default")
    assert (run.code, cases["m/nan"]["status"]) == (0, "fixed")


def test_a_failure_on_both_sides_is_no_pass(recorded, rewrite):
    outputs = recorded.golden("m/step").outputs
    rewrite("m/step", outputs={**outputs, "total": outputs["total"] + 1})
    run, _, cases = compared(recorded, "m/step", "m/dense", "--tensorflow", "installed,installed")
    assert (run.code, cases["m/dense"]["status"]) == (1, "unchanged")
    assert "1 case failed on both sides. The HLO changed in none of 2 cases." in run.text


def test_a_case_without_a_golden_is_held_against_the_interpreter(recorded):
    shutil.rmtree(recorded.goldens / "m/nan")
    run, _, cases = compared(recorded, "m/nan", "--config", "default,fast-math")
    assert (run.code, [each["kind"] for each in cases["m/nan"]["came"]]) == (1, ["outputs"])
    assert not (recorded.goldens / "m/nan").exists()


def test_two_platforms_need_no_stored_snapshot(recorded):
    run, found, _ = compared(recorded, "m/dense", "--platform", "cpu,pjrt-cpu")
    assert (run.code, found["totals"]["flops"]["cases"]) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "flags", "words"),
    [
        (["--config", "O0"], "", "two values"),
        (["--config", "O0,O1,O2"], "", "not 3 values"),
        (["--config", "O0,O4"], "", "There is no config 'O4'"),
        (["--jaxlib", "0.10.2,0.11.2", "--platform", "interpreter"], "", "does not use jaxlib"),
        (["--config", "O0,O1"], "--xla_cpu_enable_fast_math=true", "takes flags from configs"),
        (["m/dense", "--platform", "interpreter,cpu"], "", "nothing was compared"),
    ],
)
def test_bad_usage_is_refused(recorded, arguments, flags, words):
    run = recorded.run("compare", *arguments, XLA_FLAGS=flags)
    assert run.code == 2 and words in run.text
