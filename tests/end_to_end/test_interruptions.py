"""Ctrl-C at any moment is quiet, and the next run clears what a killed one left."""

import json
import os
import signal
import subprocess
import sys

import pytest

from xla_golden.workers import temporary

CASE = "@xg.case\ndef fine():\n    return xg.Program(lambda x: x + 1, [xg.normal((2,))])\n"
#: Signals itself in the midst of an import that, like NumPy's, turns any error into another.
SIGNAL_IN_AN_IMPORT = """
import os, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                os.kill(os.getpid(), {number})
                sum(range(100_000))
            except BaseException:
                raise ImportError(name)

sys.meta_path.insert(0, Finder())
from xla_golden.cli import main
main(["check"])
"""


@pytest.mark.parametrize(
    ("module", "number"),
    [("typer", signal.SIGINT), ("numpy", signal.SIGINT), ("numpy", signal.SIGTERM)],
)
def test_ctrl_c_during_the_imports_prints_no_traceback(project, module, number):
    script = SIGNAL_IN_AN_IMPORT.format(module=module, number=int(number))
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 130
    assert done.stderr == "Interrupted. Each file is whole: either as it was, or new.\n"


def test_whatever_a_users_code_raises_is_a_bad_case(project):
    project.cases("raise KeyboardInterrupt", "imported")
    project.cases("""
        import pytest

        def stop(_):
            raise KeyboardInterrupt

        @xg.case
        def built():
            raise KeyboardInterrupt

        @xg.case
        def skipped():
            pytest.skip("no")

        @xg.case
        def traced():
            return xg.Program(stop, [xg.normal((2,))])

        @xg.case(expect=stop)
        def ruled():
            return xg.Program(lambda x: x + 1, [xg.normal((2,))])
    """)
    run = project.run("record")
    assert [[f["kind"] for f in each["findings"]] for each in run.results] == [["bad-case"]] * 5
    assert "the builder raised KeyboardInterrupt" in run.message("bad-case", "built")
    assert "Report this" not in run.text


@pytest.mark.parametrize("command", ["record", "check"])
def test_the_next_run_clears_half_written_files(project, command):
    project.cases(CASE)
    project.run("record")
    for name in ("m/fine/.notes", "m/fine/.weights.h5", "notes/.todo.json", ".golden.h5"):
        project.write(f"goldens/{name}.partial", "not ours")
    whole = project.files()
    project.write("goldens/m/fine/.golden.h5.partial", "half")
    project.write("goldens/m/gone/.lowered.hlo.partial", "half")
    assert project.run(command).code == 0
    assert project.files() == whole
    assert not (project.goldens / "m/gone").exists()


def test_the_next_run_clears_only_the_temporary_folders_of_killed_ones(project, tmp_path):
    (users := tmp_path / "xla-golden-clone").mkdir()
    killed = (
        "import os; from xla_golden.workers import temporary\n"
        "with temporary.folder() as made: (made / 'dump').touch(); os.kill(os.getpid(), 9)"
    )
    with temporary.folder(tmp_path) as running:
        subprocess.run([sys.executable, "-c", killed], env={**os.environ, "TMPDIR": str(tmp_path)})
        assert len(list(tmp_path.iterdir())) == 3
        project.write("models/m.py", "")
        project.spawn("list", TMPDIR=str(tmp_path))
        assert set(tmp_path.iterdir()) == {users, running}


def test_ctrl_c_keeps_what_finished(project):
    project.cases("""
        import os, time

        @xg.case(params=["a", "b", "c"])
        def f(name):
            if name == "c" and os.path.exists("slow"):
                time.sleep(600)
            return xg.Program(lambda x: x + (name == "b" and os.path.exists("slow")) * 1.0, [1.0])
    """)
    assert project.run("record").code == 0
    project.write("slow", "")
    command = [sys.executable, "-m", "xla_golden", "check", "-j1", "--json", "cut.json"]
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith("m/f-b [cpu] fails: outputs") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        printed = process.communicate()[0]
    assert process.returncode == 130
    assert "1 failed, 1 passed, 1 unfinished (the run is incomplete)" in printed
    a, _, c = json.loads((project.root / "cut.json").read_text())["results"]
    assert (a["status"], c["status"], c["findings"][0]["kind"]) == ("pass", "fail", "interrupted")
    assert project.run("report", "cut.json").code == 1
