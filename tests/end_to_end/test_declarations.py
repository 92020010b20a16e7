"""Known faults, overridden tolerances and weak goldens, against real faults of XLA."""

import pytest

WRONG_MAX = """
@xg.case()
def peak():
    x = np.array([3, np.nan, 8, 1], "float32")
    return xg.Program(lambda x: {"max": tf.reduce_max(x), "twice": 2 * x}, [x])
"""


def test_a_known_fault_is_strict_and_narrow(project):
    project.cases(WRONG_MAX)
    assert project.run("record").kinds() == {"outputs"}
    project.edit("case()", "case(known=[xg.Known('outputs', 'drops NaN', outputs='max')])")
    assert (project.run("check").code, project.run("record").code) == (1, 0)
    run = project.run("check")
    assert (run.code, run.statuses) == (0, {"m/peak": "xfail"})
    mended = project.run("check", XLA_FLAGS="--xla_cpu_enable_fast_min_max=false")
    assert (mended.code, mended.kinds()) == (1, {"fixed", "weak-golden"})  # 'max' is only a NaN
    project.edit("reduce_max(x)", "reduce_max(x)[None]")
    assert "outputs" in project.run("check", "--hlo", "off").kinds()
    project.edit("[None]", "")
    project.edit("outputs='max'", "outputs='twice'")
    assert project.run("check").kinds() == {"outputs", "fixed"}
    project.edit("outputs='twice'", "outputs='twise'")
    assert "Did you mean 'twice'" in project.run("check").message("bad-case")


def test_a_lowering_fault_is_stored_and_its_declaration_replays(project):
    project.cases("""
        @xg.case()
        def clamped():
            return xg.Program(tf.gather, [xg.normal(3), np.array([0, 7], "int32")])
    """)
    assert project.run("record").kinds() == project.run("check").kinds() == {"lowering"}
    assert project.run("check", "--platform", "interpreter").kinds() == {"lowering"}
    project.edit("case()", "case(known=xg.Known('lowering', 'clamps', match='not in'))")
    assert project.run("record").statuses == {"m/clamped": "xfail"}
    (project.root / "models/m.py").unlink()
    assert project.run("check", "--platform", "interpreter").statuses == {"m/clamped": "xfail"}


def test_a_stored_lowering_fault_is_judged_afresh_once_the_program_changes(project):
    project.cases("""
        @xg.case
        def clamped():
            return xg.Program(lambda t, i: tf.gather(t, i), [xg.normal(3), np.int32([0, 7])])
    """)
    project.run("record")
    project.edit("gather(t, i)", "gather(t, i + 0 * i)")
    assert project.run("check", "--hlo", "off").kinds() == {"lowering"}
    project.edit("i + 0 * i", "tf.minimum(i, 2)")
    assert project.run("check", "--hlo", "off").statuses == {"m/clamped": "pass"}
    assert project.run("record").code == 0
    project.edit("tf.minimum(i, 2)", "i")  # the same outputs, and a new fault
    assert project.run("check", "--hlo", "off").kinds() == {"lowering"}


@pytest.mark.parametrize(
    "refused",
    [
        "tf.image.resize(x[None, :, None, None], (2, 2), 'bicubic')",  # while lowering
        "tf.bitcast(tf.where(x > 0), tf.int32)",  # by the compiler and the interpreter
    ],
)
def test_a_refused_program_can_be_declared_and_is_tried_again(project, refused):
    project.cases(f"""
        @xg.case(known=xg.Known("compile-error", "no kernel"))
        def refused():
            return xg.Program(lambda x: {refused}, [xg.normal(4)])
    """)
    assert project.run("record").statuses == project.run("check").statuses == {"m/refused": "xfail"}
    assert list(project.files()) == ["m/refused/no-reference.json"]
    project.edit(refused, "x + 1")
    assert project.run("check").kinds() == {"missing-golden", "fixed"}


def test_an_assert_that_comes_or_goes_is_seen_though_the_hlo_stays(project):
    checked = "tf.debugging.check_numerics(x, 'x')"
    project.cases(
        f"""
        @xg.case
        def nan():
            return xg.Program(lambda x: {checked} * 2, [np.float32([1, np.nan])])
    """
    )
    assert project.run("record").kinds() == {"lowering"}
    project.edit(checked, "(x)")
    assert project.run("check").result()["findings"] == []
    project.run("record")
    project.edit("(x)", checked)
    assert project.run("check").kinds() == {"lowering"}


def test_a_tolerance_replaces_the_budget_of_its_outputs_only(project):
    project.cases("""
        @xg.case()
        def scaled():
            return xg.Program(lambda x: {"a": x * 1.5, "b": x * 1.5}, [xg.normal(4)])
    """)
    project.run("record")
    project.edit("1.5", "1.5001")
    project.edit("case()", "case(tolerance=xg.Tolerance(rtol=1e-3, outputs='a', reason='why'))")
    assert [f["output"] for f in project.run("check", "--hlo", "off").findings()] == ["b"]
    project.edit("rtol=1e-3", "atol=99")
    (weak,) = project.run("check", "--hlo", "off").findings(severity="warning")
    assert (weak["kind"], weak["output"]) == ("weak-golden", "a")


def test_a_weak_golden_warns_unless_the_case_means_it(project):
    project.cases("@xg.case()\ndef dead():\n    return xg.Program(tf.zeros_like, [xg.normal(4)])")
    run = project.run("record")
    assert (run.code, run.kinds(severity="warning")) == (0, {"weak-golden"})
    assert project.run("check").kinds(severity="warning") == {"weak-golden"}
    project.edit("case()", "case(weak='zeros by definition')")
    assert project.run("check").result()["findings"] == []
