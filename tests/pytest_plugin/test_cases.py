"""A project's cases as pytest tests, in a real pytest."""

from harness import IMPORTS

CASES = """
@xg.case(tags=["quick"])
def good():
    return xg.Program(tf.tanh, [xg.normal(3)])

@xg.case(known=xg.Known("compile-error", "no strings"))
def refused():
    return xg.Program(tf.strings.as_string, [xg.normal(3)])

@xg.case
def crashes():
    import os; os.abort()
"""


def test_one_line_of_settings_makes_each_case_a_test(pytester):
    pytester.makepyprojecttoml(
        '[tool.xla-golden]\n[tool.pytest.ini_options]\ntestpaths = ["tests"]'
    )
    pytester.makepyfile(
        **{"models/m": IMPORTS + CASES, "tests/test_own": "def test_own(): assert 1"}
    )
    recorded = pytester.runpytest_subprocess("--snapshot-update")
    recorded.assert_outcomes(passed=2, xfailed=1, failed=1)
    recorded.stdout.fnmatch_lines(["*crash: the worker died of SIGABRT*"])

    pytester.makepyfile(**{"models/m": IMPORTS + CASES.replace("tanh", "sin")})
    checked = pytester.runpytest_subprocess("models/m.py", "-k", "quick")
    checked.assert_outcomes(failed=1, deselected=2)
    checked.stdout.fnmatch_lines(
        ["*output 'output' differs in 3 of 3*", "*xla-golden record m/good*"]
    )


def test_a_project_that_does_not_use_it_pays_nothing(pytester):
    pytester.makepyfile(
        **{"models/m": "raise SystemExit"},
        test_own="""
        import sys

        def test_own():
            assert not {"numpy", "h5py", "tensorflow", "typer"} & set(sys.modules)
            assert {name for name in sys.modules if name.startswith("xla_golden")} == {
                "xla_golden", "xla_golden.version", "xla_golden.pytest_plugin",
                "xla_golden.errors", "xla_golden.cases", "xla_golden.cases.paths",
            }
        """,
    )
    others = ("-p", "no:hypothesispytest", "-p", "no:jaxtyping")  # plugins that import NumPy
    pytester.runpytest_subprocess(*others).assert_outcomes(passed=1)
