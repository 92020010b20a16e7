"""`bench` on real runtimes. No test asserts a speed, beyond a difference of a hundred times."""

import json
from pathlib import Path

import pytest

from xla_golden.cases.declarations import Declarations
from xla_golden.commands.bench.runtimes import base
from xla_golden.store.folder import failed_record_text
from xla_golden.store.golden import FailedRecord
from xla_golden.verdict.finding import Finding
from xla_golden.workers.worker import Worker

CASES = """
    @xg.case
    def network():
        x = start = keras.Input((3, 4), batch_size=2)
        x = keras.layers.LSTM(4)(keras.layers.Dense(4, "gelu")(x))
        model = keras.Model(start, {"z": x, "a": keras.layers.Dense(2)(x)})
        run = lambda unused, x, y: {"first": x[0] - y, **model(x)}
        return xg.Program(run, [xg.normal(2), xg.normal((2, 3, 4)), xg.normal(4)])

    @xg.case
    def step():
        total = tf.Variable([1.0, 2.0])

        @tf.function(jit_compile=True)
        def run(x):
            if x[0] > -9:
                total.assign_add(tf.sin(x))
            return total * 2

        return xg.Program(run, [xg.normal(2)])

    @xg.case
    def difference():
        return xg.Program(lambda x: x - x, [np.float32([1, np.inf])])

    @xg.case
    def loop():
        def run(x, count):
            return tf.while_loop(lambda i, x: i < count, lambda i, x: (i + 1, tf.cos(x)), (0, x))[1]

        return xg.Program(run, [xg.normal(64), np.int32(20)])

    @xg.case
    def dropout():
        layer = keras.layers.Dropout(0.5, seed=1)
        return xg.Program(lambda x: (layer(x, training=True), x + 1), [xg.normal(64)])
"""


def bench(project, *arguments, code=0, to="bench.json"):
    run = project.run("bench", *arguments, "--rounds", 6, "--json", to)
    assert run.code == code, run.text
    (result,) = json.loads((project.root / to).read_text())["results"]
    return run, result, {(t["runtime"], t["config"]): t for t in result["timings"]}


@pytest.fixture(scope="module")
def recorded(new_project):
    project = new_project()
    project.cases(CASES)
    assert project.run("record").code == 0
    return project


def test_every_runtime_is_converted_checked_and_timed(recorded):
    run, _, timings = bench(recorded, "m/network", "--config", "default")
    names = ["eager", "function", "xla", "pjrt-cpu", "litert", "onnxruntime", "iree"]
    assert {name: t["reason"] for (name, _), t in timings.items()} == dict.fromkeys(names, "")
    for each in timings.values():
        assert len(each["rounds"]) == 6
        assert 0 < each["steady"]["low"] <= each["steady"]["median"] <= each["steady"]["high"]
        assert each["version"] in run.text
    xla = timings["xla", "default"]
    assert all(xla[key] > 0 for key in ("trace", "lower", "compile", "peak_bytes", "temp_bytes"))
    assert timings["function", "default"]["speedup"]["median"] == 1


def test_updated_variables_and_an_inner_jit_compile(recorded):
    chosen = [f"--runtime={name}" for name in ("eager", "function", "pjrt-cpu", "litert")]
    run, _, timings = bench(recorded, "m/step", *chosen)
    assert [t["status"] for t in timings.values()] == ["timed", "timed", "timed", "unable"]
    assert "cannot take it: it updates variables" in run.text


def test_a_wrong_result_gets_no_time_and_fails(recorded):
    configs = ["--config", "default", "--config", "fast-math"]
    run, _, timings = bench(recorded, "m/difference", "--runtime", "xla", *configs, code=1)
    wrong = timings["xla", "fast-math"]
    assert (wrong["status"], wrong["steady"], wrong["compile"]) == ("wrong", None, None)
    assert timings["xla", "default"]["status"] == "timed"
    assert "is wrong, so it gets no time: output 'output' differs" in run.text


def test_all_workers_but_one_are_stopped(recorded, monkeypatch):
    seen, running, advance = {}, [], Worker.advance

    def spy(worker):
        outcome = advance(worker)
        others = [pid for pid, paused in seen.items() if paused and pid != worker.pid]
        if outcome.paused:
            running.append([Path(f"/proc/{pid}/stat").read_text().split()[2] for pid in others])
        seen[worker.pid] = outcome.paused
        return outcome

    monkeypatch.setattr(Worker, "advance", spy)
    bench(recorded, "m/loop", "--runtime", "xla", "--runtime", "function")
    assert set(running[-1]) == {"T"}


def test_a_heavier_model_fails_against_its_baseline(recorded, project):
    project.copy_of(recorded)
    bench(project, "m/loop", "--runtime", "xla", "--runtime", "function", to="base.json")
    project.edit("np.int32(20)", "np.int32(8000)")  # the same module, and `function` slows too
    assert project.run("record", "m/loop").code == 0
    run, result, _ = bench(project, "--baseline", "base.json", code=1)
    assert [(c["label"], c["verdict"]) for c in result["changes"]] == [("xla", "slower")]
    assert "xla: SLOWER" in run.text
    again = project.run("report", "bench.json", "--format", "markdown")
    assert (again.code, "SLOWER" in again.text) == (1, True)
    project.edit("def loop", "def loop2")
    assert "no such case now" in bench(project, "--baseline", "base.json", code=1)[1]["error"]


def test_other_random_numbers_are_not_called_wrong(recorded):
    run, _, timings = bench(recorded, "m/dropout", "--runtime", "function")
    assert timings["function", "default"]["status"] == "timed"
    assert "draws its own random numbers" in run.text


def test_a_builder_that_dies_is_the_cases_fault(recorded, project):
    project.copy_of(recorded).edit("def loop():", "def loop():\n    __import__('os').abort()")
    assert "SIGABRT" in bench(project, "m/loop", "--runtime", "function", code=1)[1]["error"]


def test_a_case_without_a_current_golden_is_not_timed(recorded, project):
    project.copy_of(recorded).edit("xg.normal(64)", "xg.normal(64, stddev=2)")
    _, result, timings = bench(project, "m/loop", "--runtime", "xla", code=1)
    assert "stale" in result["error"]
    assert result["error"].endswith("xla-golden record m/loop")
    assert not timings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runtime", "onxruntime"], "Did you mean 'onnxruntime'"),
        (["--platform", "interpreter"], "cannot be timed"),
        (["--runtime", "xla", "--config", "O9"], "There is no config 'O9'"),
        (["--threads", "9999"], "9999 threads need as many cores"),
        (["--baseline", "models/m.py"], "is not a benchmark's file"),
        (["--baseline", "b.json", "--json", "b.json"], "is the baseline"),
    ],
)
def test_bad_usage(recorded, arguments, message):
    run = recorded.run("bench", *arguments)
    assert (run.code, message in run.text) == (2, True), run.text


def test_a_runtime_that_was_asked_for_and_is_absent_says_what_to_install(recorded, monkeypatch):
    find = base.importlib.util.find_spec
    monkeypatch.setattr(
        base.importlib.util, "find_spec", lambda n: None if n == "iree" else find(n)
    )
    run = recorded.run("bench", "--runtime", "iree")
    assert (run.code, "xla-golden[peers]" in run.text) == (2, True)


def test_a_case_without_a_reference_is_skipped_only_if_it_says_so(recorded, project):
    failed = FailedRecord(Finding("no-reference", "the interpreter refuses it"), Declarations())
    project.copy_of(recorded).write("goldens/m/step/no-reference.json", failed_record_text(failed))
    assert "no reference" in bench(project, "m/step", "--runtime=xla", code=1)[1]["error"]
    declared = '@xg.case(known=xg.Known("no-reference", "it is refused"))\ndef step'
    project.edit("@xg.case\ndef step", declared)
    assert bench(project, "m/step", "--runtime=xla", code=2)[1]["skipped"]
