"""A declared fault that ends the check holds only for the program that was recorded."""

import pytest

HEAD = """
from _helper import scaled

@xg.case(known=xg.Known("{kind}", "why"), tags="old")
def f():
    "What it is."
    return xg.Program({fn}, [xg.normal((3, 3))])

@xg.case
def other():
    return xg.Program(lambda x: x + 1, [xg.normal(3)])
"""
HELPER = """
import pathlib

def scaled(x):
    return x * 2 + float((pathlib.Path(__file__).parent / "offset.txt").read_text())
"""
PROGRAMS = {
    "tensorflow": ("compile-error", "lambda x: tf.linalg.eigvals(scaled(x))"),
    "jax": ("no-reference", "jax.jit(lambda x: jax.numpy.linalg.eigvals(scaled(x)))"),
}


@pytest.fixture(scope="module", params=PROGRAMS)
def original(request, new_project):
    project, (kind, fn) = new_project(), PROGRAMS[request.param]
    (project.jax_cases if "jax" in fn else project.cases)(HEAD.format(kind=kind, fn=fn))
    project.write("models/_helper.py", HELPER)
    project.write("models/offset.txt", "0")
    assert project.run("record", "m/f").statuses["m/f"] == "xfail"
    return project


@pytest.mark.parametrize(
    "edit", [("x * 2", "x * 0 - 7", "models/_helper.py"), ("0", "1", "models/offset.txt")]
)
def test_an_edit_fails_until_it_is_recorded(project, original, edit):
    project.copy_of(original).edit(*edit)
    run = project.run("check", "m/f")
    assert (run.code, "recorded for another program" in run.text) == (1, True), run.text
    assert project.run("record", "m/f").code == project.run("check", "m/f").code == 0


def test_an_edit_fails_also_where_another_toolchain_recorded_it(project, original):
    project.copy_of(original).edit(
        "traced by ", "traced by an old ", "goldens/m/f/no-reference.json"
    )
    before = project.files()
    assert project.run("record", "m/f").statuses == {"m/f": "xfail"}
    assert project.files() == before
    project.edit("x * 2", "x * 0 - 7", "models/_helper.py")
    assert project.run("check", "m/f").code == 1


def test_words_tags_and_other_cases_are_no_edit_of_it(project, original):
    project.copy_of(original)
    for old, new in (("What it is.", "Other words."), ('"old"', '"new"'), ("x + 1", "x + 2")):
        project.edit(old, new)
    project.edit("def scaled", "# A comment.\ndef scaled", "models/_helper.py")
    assert project.run("check", "m/f").statuses == {"m/f": "xfail"}


def test_a_declared_fault_that_was_never_recorded_excuses_nothing(project):
    project.cases(HEAD.format(kind="crash", fn="lambda x: __import__('os').abort()"))
    project.write("models/_helper.py", HELPER)
    project.edit('"why"', '"why", match="SIGABRT"')
    assert project.run("check", "m/f").kinds() == {"crash"}
    assert project.run("record", "m/f").statuses == {"m/f": "xfail"}
    assert project.run("check", "m/f", "--platform", "pjrt-cpu").statuses == {"m/f": "skip"}
    project.edit("(3, 3)", "(3, 4)")
    assert project.run("check", "m/f").kinds() == {"crash"}
    project.edit('"What it is."', "__import__('os').abort()")
    assert project.run("check", "m/f").kinds() == {"crash"}  # `match` does not name the builder


def test_an_array_that_an_inner_jit_closes_over_is_part_of_the_program(project):
    project.write("models/_helper.py", HELPER)
    project.write("models/offset.txt", "0")
    inner = "jax.jit(lambda x: x + scaled(np.ones((3, 3), 'f')))"
    fn = f"jax.jit(lambda x: jax.numpy.linalg.eigvals({inner}(x)))"
    project.jax_cases(HEAD.format(kind="no-reference", fn=fn))
    assert project.run("record", "m/f").statuses == {"m/f": "xfail"}
    project.write("models/offset.txt", "1")
    assert project.run("check", "m/f").code == 1


def test_an_edit_of_a_test_that_cannot_be_traced_fails(project):
    project.write(
        "test_x.py",
        """
        import numpy as np, pytest, xla_golden as xg

        @pytest.mark.xla_golden(known=xg.Known("compile-error", "it takes text"))
        def test_x(xla_snapshot):
            assert xg.Program(lambda x: x * 2, [np.array(["a"])]) == xla_snapshot
        """,
    )
    assert "1 xfailed" in project.pytest("--snapshot-update").text
    project.edit("x * 2", "x * 0 - 7", "test_x.py")
    assert "1 failed" in project.pytest().text
