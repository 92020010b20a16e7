"""No comparison switches itself off, and no declaration excuses more than it saw."""

from dataclasses import replace

import numpy as np
import pytest

from xla_golden.store.golden_file import write_golden

ROWS = """
@xg.case(known=xg.Known("{kind}", "drops NaN"), weak="NaN is right")
def rows():
    x = np.float32([[3, np.nan, 8, 1], [1, 2, 3, 4], [5, 6, 7, 8]])
    return xg.Program(lambda x: {program}, [x])
"""


def test_a_result_shows_each_comparison_that_it_owed(recorded):
    def outcomes(*options):
        run = recorded.run("check", *options)
        return run, {check: ended["outcome"] for check, ended in run.result()["checks"].items()}

    owed = ["data", "lowered-hlo", "outputs", "optimized-hlo", "eager"]
    assert outcomes()[1] == dict.fromkeys(owed, "matched")
    run, ended = outcomes("--hlo", "off")
    assert [check for check in owed if ended[check] == "waived"] == ["lowered-hlo", "optimized-hlo"]
    assert "1 passed; not compared: 1 lowered-hlo, 1 optimized-hlo" in run.text


@pytest.mark.parametrize(
    ("required", "words"),
    [
        ('"cpu_x86_64"', "Did you mean 'cpu-x86_64'"),
        ('"cpu"', "no platform or snapshot has that target"),
        ('"offline-h10"', "Did you mean 'offline-h100'"),
        ('{ target = "offline-h100", tags = ["smal"] }', "Did you mean 'small'"),
    ],
)
def test_a_misspelled_requirement_is_refused(recorded, required, words):
    recorded.write(
        "pyproject.toml", f'[tool.xla-golden]\nrequired-targets = ["gpu-h200", {required}]'
    )
    run = recorded.run("check")
    assert (run.code, words in run.text) == (2, True), run.text


def test_an_output_that_may_be_anything_fails_unless_that_is_meant(recorded):
    golden = recorded.golden("m/net")
    free = {p: {"output": np.full((2, 3), np.inf)} for p in golden.budgets.limits}
    write_golden(
        recorded.goldens / "m/net/golden.h5",
        replace(golden, budgets=replace(golden.budgets, limits=free)),
    )
    run = recorded.run("check")
    assert (run.kinds(), run.result()["checks"]["outputs"]["outcome"]) == (
        {"weak-golden"},
        "missing",
    )
    recorded.edit("case(", "case(weak='meant', ")
    run = recorded.run("check")
    assert (run.code, run.result()["checks"]["outputs"]["outcome"]) == (0, "waived")


def test_an_empty_output_fails_alone_and_warns_beside_another(project):
    project.cases("""
        @xg.case(params={"alone": slice(1), "beside": slice(2)})
        def empty(kept):
            return xg.Program(lambda x: (x[:0], 2 * x)[kept], [xg.normal(3)])
    """)
    run = project.run("record")
    assert run.kinds("empty-alone") == run.kinds("empty-beside", "warning") == {"weak-golden"}
    assert run.statuses["m/empty-beside"] == "pass"


def test_a_persistent_compilation_cache_hides_no_miscompile(project, tmp_path):
    project.cases(
        "@xg.case\ndef nan():\n    return xg.Program(lambda x: x - x, [np.float32([1, np.nan])])"
    )
    project.run("record")
    cache = {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={tmp_path}"}
    assert project.spawn("check", **cache).code == 0
    assert project.spawn("check", "--config", "fast-math", **cache).kinds() == {"outputs"}
    assert list(tmp_path.iterdir()) == []


def test_a_known_wrong_row_excuses_no_other_program(project):
    project.cases(
        ROWS.format(kind="outputs", program="tf.stack([tf.reduce_max(r) for r in tf.unstack(x)])")
    )
    assert project.run("record").statuses == project.run("check").statuses == {"m/rows": "xfail"}
    project.edit("reduce_max(r)", "reduce_max(r) + 0 * r[0]")
    run = project.run("check", "--hlo", "warn")
    assert (run.code, "recorded for another program" in run.message("outputs")) == (1, True)


def test_a_known_lowering_fault_excuses_no_other_row_and_no_other_program(project):
    program = "tf.argmax(x, 1) + (np.int64([1, 0, 0]) * 9 if tf.executing_eagerly() else 0)"
    project.cases(ROWS.format(kind="lowering", program=program))
    assert project.run("record").statuses == project.run("check").statuses == {"m/rows": "xfail"}
    project.edit("[1, 0, 0]", "[1, 0, 1]")
    assert "does not cover 1 of the 2" in project.run("check").message("lowering")
    project.edit("[1, 0, 1]", "__import__('os').abort()")
    assert project.run("check").kinds() == {"lowering"}
    project.edit("__import__('os').abort()", "[1, 0, 0]")
    project.edit("argmax(x, 1)", "argmax(2 * x, 1)")
    assert project.run("check", "--hlo", "warn").kinds() == {"lowering"}


def test_the_words_of_an_exception_do_not_end_the_eager_comparison(project):
    project.cases("""
        def run(x):
            if tf.executing_eagerly():
                raise ValueError("this is not yet supported")
            return 2 * x

        @xg.case
        def picky():
            return xg.Program(run, [xg.normal(3)])
    """)
    assert project.run("record").kinds() == project.run("check").kinds() == {"lowering"}


def test_a_changed_assert_is_seen_though_the_hlo_stays(project):
    project.cases("""
        def run(x):
            tf.debugging.assert_greater(x, -90.0)
            return 2 * x

        @xg.case
        def checked():
            return xg.Program(run, [xg.normal(3)])
    """)
    assert project.run("record").code == 0
    project.edit("-90.0", "90.0")
    assert "lowering" in project.run("check", "--hlo", "off").kinds()


def test_a_declared_refusal_holds_only_for_its_program_and_its_platform(project):
    project.cases("""
        @xg.case(known=xg.Known("compile-error", "no strings", platforms="cpu"))
        def refused():
            return xg.Program(lambda x: tf.strings.as_string(x), [xg.normal(3)])
    """)
    assert project.run("record").statuses == {"m/refused": "xfail"}
    project.edit("tf.strings.as_string(x)", "tf.numpy_function(abs, [x], x.dtype)")
    assert project.run("check").kinds() == {"compile-error"}
    project.edit('"cpu"', '"gpu"')
    project.run("record")
    assert project.run("check", "--platform", "interpreter").kinds() == {"no-reference"}
