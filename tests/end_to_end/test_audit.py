import json
from dataclasses import replace

import numpy as np

from xla_golden.store.golden_file import write_golden

KINDS = {
    "dropped term",
    "lowered precision",
    "nudged constant",
    "shifted padding or slice",
    "swapped operands",
    "wrong reducer",
}


def test_every_kind_is_planted_and_only_harmless_faults_are_set_aside(project):
    project.cases("""
        @xg.case
        def small():
            def fn(x, zero):
                return tf.reduce_sum((x[:, 1:] - x[:, :-1]) * 1e-9, 1) + zero
            return xg.Program(fn, [xg.normal((4, 6)), np.zeros(4, "float32")])
    """)
    project.run("record")
    run = project.run("audit", "--min-caught", 100)
    result = run.result()
    assert run.code == 0
    assert {trial["kind"] for trial in result["trials"]} == KINDS
    assert [(t["kind"], t["place"]) for t in result["trials"] if t["set_aside"]] == [
        ("dropped term", "add in add")
    ]
    assert result["caught"] == result["counted"] > 2 * result["caught_by"]["1e-6"]
    assert project.run("audit").results == run.results
    few = [project.run("audit", "--faults", 3, "--seed", s).result()["trials"] for s in (1, 2)]
    assert len(few[0]) == 3
    assert few[0] != few[1]


def test_loose_budgets_let_faults_survive(recorded):
    golden = recorded.golden("m/net")
    loose = {p: {"output": np.full((2, 3), 0.01, "float32")} for p in golden.budgets.limits}
    write_golden(
        recorded.goldens / "m/net/golden.h5",
        replace(golden, budgets=replace(golden.budgets, limits=loose)),
    )
    run = recorded.run("audit", "--min-caught", 95)
    assert run.code == 1
    assert "survived: lowered precision, tanh in sequential/dense/Tanh" in run.text
    assert json.loads((recorded.root / "result.json").read_text())["total"]["caught"] == 0


def test_a_golden_that_already_fails_is_not_counted_as_catching(recorded):
    golden = recorded.golden("m/net")
    wrong = replace(golden, outputs={"output": golden.outputs["output"] + 1})
    write_golden(recorded.goldens / "m/net/golden.h5", wrong)
    run = recorded.run("audit")
    assert (run.code, run.result()["trials"]) == (1, [])


def test_a_fault_that_a_declaration_would_excuse_is_no_catch(project):
    project.cases("""
        @xg.case(known=xg.Known("outputs", "loses NaN"))
        def excused():
            return xg.Program(lambda x: tf.reduce_max(x) + 1, [np.float32([1, np.nan, 6, 2])])
    """)
    project.run("record")
    run = project.run("audit")
    assert (run.code, run.result()["caught"]) == (2, 0)
    assert "a known fault excuses" in run.text
