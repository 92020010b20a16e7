"""pytest collects every case of a project, or says why it cannot."""

import pytest

CASE = "@xg.case\ndef one():\n    return xg.Program(tf.tanh, [xg.normal(3)])"


def test_no_spelling_of_the_table_and_no_folders_name_hides_a_case(project):
    project.write("pyproject.toml", '[tool."xla-golden"]')
    for file in ("m", "dist/m", "deep/build/m", "node_modules/m"):
        project.cases(CASE, file)
    project.write("goldens/gone/one/lowered.hlo", "")
    run = project.pytest("--collect-only", "-q", "--ignore=models/node_modules")
    assert {line for line in run.text.splitlines() if line.endswith("::one[cpu]")} == {
        f"models/{file}.py::one[cpu]" for file in ("m", "dist/m", "deep/build/m", "gone")
    }


@pytest.mark.parametrize(
    ("settings", "files", "words"),
    [
        ('[tool.xla-golden]\nmodels = "modles"', ["models/m.py"], "There is no folder"),
        ("[tool.xla-golden]", ["goldens/m/one/lowered.hlo"], "There is no folder"),
        ("[tool.xla-golden]", ["goldens/m/one/lowered.hlo", "models/_m.py"], "There is no case"),
        ("[tool.xla-golden]", ["goldens/m/one/lowered.hlo", "models/m.py"], "There is no case"),
        ("[tool.xla_golden]", ["models/m.py"], "with a dash"),
    ],
)
def test_settings_that_find_no_case_are_an_error(project, settings, files, words):
    project.write("pyproject.toml", settings)
    project.write("test_own.py", "def test_own():\n    assert 1")
    for file in files:
        project.write(file, "")
    run = project.pytest()
    assert (run.code, words in run.text) == (pytest.ExitCode.USAGE_ERROR, True), run.text


def test_a_project_with_settings_and_no_cases_runs_its_other_tests(project):
    project.write("pyproject.toml", '[tool.xla-golden]\nhlo = "warn"')
    project.write("test_own.py", "def test_own():\n    assert 1")
    assert project.pytest().code == 0
