"""`xla_snapshot`, in a real pytest."""

import pytest
from harness import CPU_HLO, IMPORTS

TESTS = """
import pytest

def test_text(snapshot):
    assert "plain" == snapshot

@pytest.mark.parametrize("name", ["a/b"])
def test_model(xla_snapshot, name):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "tanh")])
    assert xg.Program(model, [xg.normal((2, 3))]) == xla_snapshot

def test_nan(xla_snapshot):
    assert xg.Program(lambda x: x - x, [np.array([1, np.nan], "float32")]) == xla_snapshot
"""
MODEL, NAN = "test_m/test_model[a%2Fb].xla", "test_m/test_nan.xla"


@pytest.fixture
def files(pytester):
    root = pytester.path / "__snapshots__"
    return lambda: {
        str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*.*") if p.is_file()
    }


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_updates_and_unused_snapshots(pytester, files, workers):
    def run(*options):
        return pytester.runpytest_subprocess(*workers, *options)

    pytester.makepyfile(test_m=IMPORTS + TESTS)
    run("--snapshot-update").stdout.fnmatch_lines(["3 snapshots generated*", "*3 passed*"])
    assert {f"{MODEL}/golden.h5", f"{NAN}/lowered.hlo", f"{NAN}/{CPU_HLO}"} < set(files())
    other_target = pytester.path / "__snapshots__" / MODEL / "some-gpu.hlo"
    other_target.write_bytes(files()[f"{MODEL}/{CPU_HLO}"])
    pytester.makepyprojecttoml(f'[tool.xla-golden]\nrequired-targets = ["{CPU_HLO[:-4]}"]')

    pytester.makepyfile(test_m=IMPORTS + TESTS.replace("tanh", "relu").split("def test_nan")[0])
    before = files()
    checked = run()
    checked.stdout.fnmatch_lines(["*output 'output' differs*"])
    checked.stdout.fnmatch_lines(["*1 snapshot failed*1 snapshot unused*"])
    assert files() == before

    updated = run("--snapshot-update")
    updated.stdout.fnmatch_lines(["*1 snapshot updated*1 unused snapshot deleted*", "*2 passed*"])
    assert {name for name in before if files().get(name) == before[name]} == {
        "test_m.ambr",
        f"{MODEL}/some-gpu.hlo",
    }
    assert not (pytester.path / "__snapshots__" / NAN).exists()


def test_an_update_blesses_no_miscompile_and_a_broken_test_loses_no_golden(
    pytester, files, monkeypatch
):
    pytester.makepyfile(test_m=IMPORTS + TESTS)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=3)
    before = files()
    pytester.makepyfile(test_m=IMPORTS + TESTS.replace("    model =", "    model = 1 / 0 +"))
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    updated = pytester.runpytest_subprocess("--snapshot-update")
    updated.assert_outcomes(passed=1, failed=2)
    updated.stdout.fnmatch_lines(["*got 0.0, expected nan*"])
    assert files() == before


def test_a_marker_declares_a_known_fault(pytester):
    tests = """
import pytest

@pytest.mark.xla_golden(known=xg.Known("outputs", "drops NaN"), weak="NaN is right")
@pytest.mark.parametrize("second", [np.nan, 2])
def test_max(xla_snapshot, second):
    assert xg.Program(tf.reduce_max, [np.float32([1, second, 6, 2])]) == xla_snapshot
"""
    pytester.makepyfile(test_m=IMPORTS + tests)
    run = pytester.runpytest_subprocess("--snapshot-update")
    run.assert_outcomes(xfailed=1, failed=1)
    run.stdout.fnmatch_lines(["*fixed: the known 'outputs' fault no longer occurs*"])


def test_an_update_deletes_only_the_goldens_of_tests_that_are_gone(pytester, files):
    pytester.makepyfile(
        test_skipped="import pytest\npytest.importorskip('no_such_module')",
        test_broken="1 / 0",
        test_ignored="def test_a(): assert 1",
        test_kept="""
        import pytest

        def test_a(): pytest.importorskip("no_such_module")
        def test_other(): assert 1
        """,
    )
    spared = [
        f"test_{name}/test_a.xla/golden.h5" for name in ("skipped", "broken", "ignored", "kept")
    ]
    for name in [*spared, "test_kept/test_gone.xla/golden.h5", "test_gone/test_a.xla/golden.h5"]:
        (pytester.path / "__snapshots__" / name).parent.mkdir(parents=True)
        (pytester.path / "__snapshots__" / name).touch()
    for workers in ([], ["-n", "2"]):
        options = ["--continue-on-collection-errors", "--ignore=test_ignored.py", *workers]
        pytester.runpytest_subprocess("--snapshot-update", *options)
        assert set(files()) == set(spared)


def test_an_hlo_file_has_an_optimized_snapshot_too(pytester, files):
    pytester.makefile(
        ".hlo", m="HloModule m\nENTRY e {\n x = f32[3] parameter(0)\n ROOT y = f32[3] tanh(x)\n}"
    )
    pytester.makepyfile(
        test_m="""
        import xla_golden as xg

        def test_file(xla_snapshot):
            assert xg.from_hlo("m.hlo", [xg.normal(3)]) == xla_snapshot
        """
    )
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=1)
    snapshot = pytester.path / "__snapshots__/test_m/test_file.xla" / CPU_HLO
    snapshot.write_text(snapshot.read_text().replace("tanh(", "sine("))
    pytester.runpytest_subprocess().stdout.fnmatch_lines(["*optimized-hlo: the HLO differs*"])


@pytest.mark.parametrize(
    "options",
    [
        ["-x"],
        ["--collect-only"],
        ["--setup-plan"],
        ["-k", "first"],
        ["--deselect=test_m.py::test_last"],
        ["-k", "not first"],
    ],
    ids=" ".join,
)
def test_an_update_that_does_not_run_a_test_spares_its_golden(pytester, files, options):
    pytester.makepyfile(
        test_m="""
        def test_first(): assert 0
        def test_interrupted(): raise KeyboardInterrupt
        def test_last(): assert 1
        """
    )
    (pytester.path / "__snapshots__/test_m/test_last.xla").mkdir(parents=True)
    (pytester.path / "__snapshots__/test_m/test_last.xla/golden.h5").touch()
    for more in ([], ["-n", "1"]):
        pytester.runpytest_subprocess("--snapshot-update", *options, *more)
        assert list(files()) == ["test_m/test_last.xla/golden.h5"]
