"""Each way in which a project can go wrong gives the right finding."""

from xml.etree import ElementTree

import pytest
from harness import CPU_HLO

FAST_MATH = "--xla_cpu_enable_fast_math=true"
NAN_CASE = """
@xg.case
def nan():
    return xg.Program(lambda x: x - x, [np.array([1, np.nan], "float32")])
"""


def test_an_unchanged_project_passes_and_nothing_is_written(recorded):
    before = recorded.files()
    run = recorded.run("check")
    assert (run.code, run.statuses, run.result()["findings"]) == (0, {"m/net": "pass"}, [])
    assert recorded.files() == before


def test_a_changed_weight_is_stale_and_the_stored_one_is_used(recorded):
    recorded.edit("    return", "    model.weights[1].assign([0, 0, 0.01])\n    return")
    run = recorded.run("check")
    assert (run.code, run.kinds()) == (1, {"stale-golden"})
    assert "weight 'sequential/dense/bias' differs in 1 of 3" in run.text


def test_a_changed_op_shows_in_the_outputs_and_both_snapshots(recorded):
    recorded.edit('"tanh"', '"sigmoid"')
    run = recorded.run("check", "--junit", "junit.xml")
    assert (run.code, run.kinds()) == (1, {"outputs", "lowered-hlo", "optimized-hlo"})
    for expected in (
        "output 'output' differs in 6 of 6",
        "times over budget",
        "] got ",
        "logistic",
    ):
        assert expected in run.text
    assert "xla-golden record m/net" in run.text
    failure = ElementTree.parse(recorded.root / "junit.xml").find(".//testcase/failure")
    assert "differs in 6 of 6" in failure.text
    assert recorded.run("check", "--hlo", "off").kinds() == {"outputs"}
    assert recorded.run("record").code == recorded.run("check").code == 0


def test_a_change_of_hlo_alone_can_be_a_warning(recorded):
    recorded.edit("Program(model,", "Program(lambda x: model(x * 2 / 2),")
    assert "lowered-hlo" in recorded.run("check").kinds()
    run = recorded.run("check", "--hlo", "warn")
    assert (run.code, run.result()["status"]) == (0, "pass")
    assert "lowered-hlo" in run.kinds(severity="warning")


def test_other_layers_built_first_change_nothing(recorded):
    recorded.edit(
        "    model =",
        "    keras.Sequential([keras.layers.Dense(1, kernel_initializer='ones')])\n    model =",
    )
    assert recorded.run("check").result()["findings"] == []


@pytest.mark.parametrize(
    ("file", "change", "kind"),
    [
        ("golden.h5", None, "missing-golden"),
        ("golden.h5", lambda b: b[:5000] + bytes([b[5000] ^ 1]) + b[5001:], "bad-golden"),
        ("lowered.hlo", None, "missing-hlo"),
        ("lowered.hlo", lambda b: b.replace(b"tanh(", b"sine("), "lowered-hlo"),
        (CPU_HLO, lambda b: b.replace(b"tanh(", b"sine("), "optimized-hlo"),
        (CPU_HLO, lambda b: b"<<<<<<< ours\n" + b, "bad-golden"),
    ],
)
def test_a_damaged_or_deleted_file_fails_until_recorded(recorded, original, file, change, kind):
    path = recorded.goldens / "m/net" / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    run = recorded.run("check")
    assert (run.code, run.kinds()) == (1, {kind})
    assert recorded.run("record").code == 0
    assert recorded.files() == original.files()


def test_a_missing_optimized_snapshot_fails_only_where_required(recorded):
    (recorded.goldens / "m/net" / CPU_HLO).unlink()
    recorded.write("pyproject.toml", "[tool.xla-golden]\nrequired-targets = []")
    run = recorded.run("check")
    assert (run.code, run.kinds(severity="warning")) == (0, {"missing-hlo"})
    recorded.write("pyproject.toml", f'[tool.xla-golden]\nrequired-targets = ["{CPU_HLO[:-4]}"]')
    assert recorded.run("check", cwd="models").kinds() == {"missing-hlo"}


def test_files_from_different_records_are_noticed(recorded, original):
    recorded.edit("Program(model,", "Program(lambda x: model(x * 2 / 2),")
    recorded.run("record")
    (recorded.goldens / "m/net/golden.h5").write_bytes(original.files()["m/net/golden.h5"])
    assert recorded.run("check", "--hlo", "off").kinds() == {"bad-golden"}


def test_fast_math_fails_a_nan_case_and_recording_does_not_bless_it(project):
    project.cases(NAN_CASE)
    assert project.run("record").code == 0
    before = project.files()
    for command in ("check", "record", "check"):
        run = project.run(command, XLA_FLAGS=FAST_MATH)
        assert run.code == 1
        assert "[1] got 0.0, expected nan" in run.message("outputs")
        assert FAST_MATH in run.text
    assert project.files() == before


def test_the_optimized_hlo_is_of_the_executable_that_ran(recorded, tmp_path):
    run = recorded.run(
        "check", XLA_FLAGS=f"--xla_dump_to={tmp_path} --xla_disable_hlo_passes=fusion"
    )
    assert run.kinds() == {"optimized-hlo"}
    assert len(list(tmp_path.glob("*program*after_optimizations.txt"))) == 1


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["m/nett"], {}, "Did you mean 'm/net'"),
        (["--tag", "smal"], {}, "Did you mean 'small'"),
        (["--platform", "cpuu"], {}, "Did you mean 'cpu'"),
        ([], {"XLA_FLAGS": "--xla_no_such_flag"}, "xla_no_such_flag"),
    ],
)
def test_what_stops_the_command_is_status_2(recorded, arguments, environment, message):
    run = recorded.run("check", *arguments, **environment)
    assert run.code == 2
    assert message in run.text
    assert "Traceback" not in run.text


def test_the_interpreter_is_a_platform_too(recorded):
    run = recorded.run("check", "--platform", "interpreter")
    assert run.statuses == {"m/net": "pass"}
    assert "not traced" in run.text


def test_list_and_show(recorded):
    assert recorded.run("list").text.split() == ["m/net", "recorded", "small"]
    shown = recorded.run("show", "m/net").text
    assert "weight sequential/dense/kernel: float32[4,3]" in shown
    assert "output output: float32[2,3]" in shown
    assert "tanh(" in recorded.run("show", "--hlo", "goldens/m/net/golden.h5").text
