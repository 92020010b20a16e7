"""What Python warns of while a case is built or traced reaches the user."""

import re

import pytest

CASES = """
import importlib
import warnings

def sine():
    return xg.Program(tf.sin, [xg.normal(3)])

@xg.case(params=[2, 3])
def masked(size):
    ids = keras.Input((4,), dtype="int32")
    x = keras.layers.Embedding(5, 4, mask_zero=True)(ids)
    model = keras.Model(ids, keras.layers.Conv1D(size, 2)(x))
    return xg.Program(model, [xg.integers((2, 4), 5)])

@xg.case
def while_tracing():
    def fn(x):
        warnings.warn("fn is going away", DeprecationWarning)
        return x * 2

    return xg.Program(fn, [xg.normal(3)])

@xg.case
def noise():
    # Where a library's own code is at fault, and what a library says when it is imported.
    warnings.warn_explicit("an old name", DeprecationWarning, np.__file__, 1)
    warnings.warn_explicit("a default will change", FutureWarning, np.__file__, 1)
    warnings.simplefilter("always")
    importlib.import_module("importlib._bootstrap")._call_with_frames_removed(
        exec, compile("warnings.warn('imported')", np.__file__, "exec"), {"warnings": warnings}
    )
    return sine()

@xg.case
def broken():
    warnings.warn("the reason")
    raise ValueError("the effect")
"""


@pytest.fixture(scope="module")
def warned(new_project):
    project = new_project()
    project.cases(CASES)
    return project, project.run("record")


def test_a_lost_mask_is_shown_once_for_all_its_cases(warned):
    _, run = warned
    (finding,) = run.findings("masked-2", "warning")
    assert (finding["kind"], run.statuses["m/masked-2"]) == ("python-warning", "pass")
    assert re.search(r"at models/m\.py:\d+", finding["remedy"])
    assert run.text.count("will therefore destroy the mask") == 1
    assert "warning  m/masked-2 [cpu], m/masked-3 [cpu]" in run.text


def test_only_what_the_user_can_mend_is_shown(warned):
    _, run = warned
    assert run.message("python-warning", "while_tracing") == "DeprecationWarning: fn is going away"
    assert run.result("noise")["findings"] == []


def test_a_case_that_raises_keeps_its_warnings(warned):
    assert warned[1].message("python-warning", "broken") == "UserWarning: the reason"


def test_a_cached_result_warns_until_the_remedy_is_followed(warned, project):
    project.copy_of(warned[0])
    first, again = (project.run("check", "--changed", "m/masked-2") for _ in range(2))
    assert (again.result()["cached"], again.result()["findings"]) == (
        True,
        first.result()["findings"],
    )
    (finding,) = again.findings(severity="warning")
    project.edit("import warnings", finding["remedy"].partition("file: ")[2])
    assert project.run("check", "--changed", "m/masked-2").result()["findings"] == []


def test_the_suggested_filter_silences_no_other_warning(project):
    project.cases("""
        import warnings

        @xg.case
        def twice():
            warnings.warn('Argument `alpha` is deprecated (since "3.0").\\nUse dense_12.')
            warnings.warn("Argument `decay` will be ignored")
            return xg.Program(tf.sin, [xg.normal(3)])
    """)
    first, second = project.run("record").findings(severity="warning")
    project.edit("import warnings", first["remedy"].partition("file: ")[2])
    assert [f["message"] for f in project.run("check").findings(severity="warning")] == [
        second["message"]
    ]


def test_it_is_shown_but_fails_no_test_where_warnings_are_errors(warned, project):
    project.copy_of(warned[0]).write("pyproject.toml", "[tool.xla-golden]")
    run = project.pytest("-k", "while_tracing", "-W", "error")
    assert (run.code, "fn is going away" in run.text) == (0, True), run.text
