"""`check --changed` gives the verdicts of a full check, and runs only what an edit touched."""

import os
import py_compile
import random
import shutil
import signal
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest
from harness import CPU_HLO, IMPORTS

from xla_golden.cache import files, machine

#: By case, a builder's line that sets `scale` from something outside its file.
READERS = {
    "own_file": "scale = 2.0",
    "helper": "scale = _helper.SCALE",
    "helper_too": "scale = _helper.SCALE",  # the first file has imported it by now
    "late": "import _late; scale = _late.SCALE",
    "shadowed": "import _shadowed; scale = _shadowed.SCALE",
    "python": "scale = float(open('data/python.txt').read())",
    "gfile": "scale = float(tf.io.gfile.GFile('data/gfile.txt').read())",
    "kernel": "scale = float(tf.io.read_file('data/kernel.txt').numpy())",
    "hdf5": "import h5py; scale = float(h5py.File('data/x.h5')['x'][()])",
    "listing": "scale = 1.0 + len(tf.io.gfile.glob('shards/*'))",
    "presence": "scale = 3.0 if tf.io.gfile.exists('data/flag') else 2.0",
    "mode": "scale = 3.0 if os.stat('data/mode.txt').st_mode & 0o100 else 2.0",
    "access": "scale = 3.0 if os.access('data/access.txt', os.X_OK) else 2.0",
    "link": "scale = float(open('data/link').read())",
    "outside": "scale = float(open('../outside.txt').read())",
    "golden": "scale = 2.0",
    "snapshot": "scale = 2.0",
}
CASE = """
    @xg.case
    def net():
        {}
        return xg.Program(lambda x: tf.tanh(x) * scale, [xg.normal((4,))])
"""


def keeping_its_time(path, write):
    """An edit that neither the size nor the modification time gives away."""
    before = path.stat()
    write()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def set_to_three(path):
    keeping_its_time(path, lambda: path.write_text(path.read_text().replace("2.0", "3.0")))


def write_hdf5(path, value):
    with h5py.File(path, "w") as file:
        file["x"] = value


def relink(link, target):
    link.unlink()
    link.symlink_to(target)


def write_inputs(project):
    for name in ("python", "gfile", "kernel", "two", "mode", "access"):
        project.write(f"data/{name}.txt", "2.0")
    project.write("data/three.txt", "3.0")
    project.write("../outside.txt", "2.0")
    project.write("shards/0", "")
    for name in ("_helper", "_late", "_shadowed"):
        project.write(f"models/{name}.py", "SCALE = 2.0")
    py_compile.compile(project.root / "models/_late.py")
    write_hdf5(project.root / "data/x.h5", 2.0)
    (project.root / "data/link").symlink_to("two.txt")


def edits(project):
    """Each with the cases that it must fail."""
    root = project.root
    return [
        ({"own_file"}, lambda: set_to_three(root / "models/own_file.py")),
        ({"helper", "helper_too"}, lambda: set_to_three(root / "models/_helper.py")),
        ({"late"}, lambda: set_to_three(root / "models/_late.py")),
        ({"shadowed"}, lambda: project.write("_shadowed.py", "SCALE = 3.0")),
        ({"python"}, lambda: set_to_three(root / "data/python.txt")),
        ({"gfile"}, lambda: set_to_three(root / "data/gfile.txt")),
        ({"kernel"}, lambda: set_to_three(root / "data/kernel.txt")),
        ({"hdf5"}, lambda: write_hdf5(root / "data/x.h5", 3.0)),
        ({"listing"}, lambda: project.write("shards/1", "")),
        ({"presence"}, lambda: project.write("data/flag", "")),
        ({"mode"}, lambda: (root / "data/mode.txt").chmod(0o755)),
        ({"access"}, lambda: (root / "data/access.txt").chmod(0o755)),
        ({"link"}, lambda: relink(root / "data/link", "three.txt")),
        ({"outside"}, lambda: set_to_three(root.parent / "outside.txt")),
        ({"golden"}, lambda: (root / "goldens/golden/net/golden.h5").write_bytes(b"damaged")),
        ({"snapshot"}, lambda: project.edit("tanh(", "sine(", f"goldens/snapshot/net/{CPU_HLO}")),
    ]


def ran(run):
    return {result["case"].partition("/")[0] for result in run.results if not result["cached"]}


def failed(run):
    return {case.partition("/")[0] for case, status in run.statuses.items() if status == "fail"}


@pytest.fixture
def project(project):
    """Workers read relative paths from the folder that their pool started in."""
    project.root = project.root / "project"
    project.goldens = project.root / "goldens"
    project.root.mkdir()
    return project


def add_case(project, name, line):
    start = f"import os; os.chdir({str(project.root)!r}); "
    imports = "\n    import _helper" if name.startswith("helper") else ""
    project.cases(imports + CASE.format(start + line), file=name)


@pytest.fixture
def one_case(project):
    add_case(project, "m", "scale = 2.0")
    assert project.run("record").code == 0
    assert ran(project.run("check", "--changed")) == {"m"}
    return project


def test_each_kind_of_edit_reruns_just_its_cases_and_gives_a_full_checks_verdicts(project):
    write_inputs(project)
    for name, line in READERS.items():
        add_case(project, name, line)
    assert project.run("record").code == 0
    assert project.run("check").code == 0
    for path in project.root.rglob("*"):
        os.utime(path, (1, 1))
    py_compile.compile(project.root / "models/_late.py")
    project.write("README.md", "No case reads this.")
    unchanged = project.run("check", "--changed")
    assert ran(unchanged) == set()
    assert f"{len(READERS)} passed, {len(READERS)} cached" in unchanged.text

    shuffled, broken = random.Random(0).sample(edits(project), 16), set()
    for batch in (shuffled[:4], shuffled[4:9], shuffled[9:]):
        for cases, edit in batch:
            edit()
            broken |= cases
        run = project.run("check", "--changed")
        assert ran(run) == failed(run) == broken, run.text
    assert broken == set(READERS)
    assert project.run("check").statuses == run.statuses


def test_settings_flags_the_processor_and_our_own_code_count(one_case, monkeypatch, tmp_path):
    def why(*arguments, **environment):
        run = one_case.run("check", "--changed", "--verbose", *arguments, **environment)
        assert f"ran because {run.result()['ran_because']}" in run.text
        return run.result()["ran_because"]

    one_case.write("pyproject.toml", "[tool.xla-golden]\nhlo = 'warn'")
    assert why() == "the settings changed"
    monkeypatch.setattr(machine, "processor", lambda: ["another"])
    assert why() == "the processor changed"
    own = [*machine.own_files(), __file__]
    monkeypatch.setattr(machine, "own_files", lambda: own)
    assert why() == "xla-golden's own code changed"
    assert why(XLA_FLAGS="--xla_cpu_enable_fast_math=true") == "XLA's flags changed"


def test_variables_and_packages_count_and_an_unchanged_project_starts_no_worker(project, tmp_path):
    add_case(project, "m", "scale = 4.0")
    assert project.run("record").code == 0
    line = "import os, package; scale = float(os.getenv('SCALE')) * package.FACTOR"
    add_case(project, "m", line)
    (tmp_path / "package.py").write_text("FACTOR = 2.0")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    usual = {"SCALE": "2", "PYTHONPATH": path, "KERAS_HOME": str(tmp_path / "keras")}
    (tmp_path / "keras").mkdir()  # as on a new machine, where Keras writes keras.json anew
    assert project.spawn("check", **usual).code == 0
    (tmp_path / "keras/keras.json").unlink()

    def lookup(**changed):
        """Stops where a worker would start."""
        script = (
            "from xla_golden.engine import runner; from xla_golden.cli import main; "
            "runner.Pool = lambda *_: exit('a worker is needed'); main(['check', '--changed'])"
        )
        environment = {**os.environ, **usual, **changed}
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True)
        return (done.stdout + done.stderr).decode().strip()

    assert lookup(UNREAD="1") == "1 passed, 1 cached"
    assert lookup(SCALE="3") == "a worker is needed"
    assert lookup(TF_ENABLE_ONEDNN_OPTS="0") == "a worker is needed"  # only C++ reads it
    set_to_three(tmp_path / "package.py")
    assert lookup() == "a worker is needed"


def test_a_case_runs_again_where_its_pass_is_in_doubt(project):
    doubts = {
        "it starts another program": "import subprocess; subprocess.run('true')",
        "log.txt changed": "open('log.txt', 'a').write('x')",
        "its worker died the last time": "os.path.exists('x') or (open('x', 'w'), os.abort())",
    }
    for number, line in enumerate(doubts.values()):
        add_case(project, f"m{number}", f"{line}; scale = 2.0")
    project.write("x", "")
    assert project.run("record").code == 0
    (project.root / "x").unlink()
    assert failed(project.run("check", "--changed")) == {"m2"}
    assert [each["ran_because"] for each in project.run("check", "--changed").results] == [*doubts]


def test_a_damaged_cache_is_only_slow(project, tmp_path, monkeypatch):
    add_case(project, "m", "scale = 2.0")
    assert project.run("record").code == 0
    (tmp_path / "checks").mkdir()
    for kept in (*files.cache_folder().glob("*.so"), *files.cache_folder().glob("checks/dig*")):
        shutil.copy(kept, tmp_path / kept.relative_to(files.cache_folder()))
    monkeypatch.setenv("XLA_GOLDEN_CACHE", str(tmp_path))
    assert project.run("check").code == 0
    generator = np.random.default_rng(0)
    for kind in ("job", "imports", "tracer"):
        for path in tmp_path.glob(f"checks/{kind}-*"):
            content = bytearray(path.read_bytes())
            content[generator.integers(len(content))] ^= 1
            path.write_bytes(content)
        run = project.run("check", "--changed")
        assert run.statuses == {"m/net": "pass"}
        assert run.result()["cached"] == (kind == "tracer"), run.result()["ran_because"]


def test_pytest_reuses_a_pass_only_when_asked(one_case):
    one_case.write("pyproject.toml", "[tool.xla-golden]")
    assert "xla-golden: 1 passed\n" in one_case.pytest("--xla-changed").text
    assert "xla-golden: 1 passed, 1 cached" in one_case.pytest("--xla-changed").text


def test_watch_checks_what_each_edit_touches(project):
    project.write("data/python.txt", "2.0")
    for name in ("own_file", "python"):
        add_case(project, name, READERS[name])
    assert project.run("record").code == 0
    command = [sys.executable, "-m", "xla_golden", "check", "--watch"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as watch:

        def next_round():
            signal.alarm(200)  # ends the test, in place of waiting for ever
            lines = list(iter(watch.stdout.readline, "Waiting for an edit. Ctrl-C stops.\n"))
            signal.alarm(0)
            return "".join(lines)

        def save(path, text):
            project.write("saving", text)
            (project.root / "saving").replace(project.root / path)

        def replace_case(line):
            save("models/own_file.py", IMPORTS + textwrap.dedent(CASE.format(line)))

        try:
            assert "2 passed" in next_round()
            save("data/python.txt", "3.0")
            assert "fail     python/net" in (shown := next_round())
            assert "own_file" not in shown
            save("models/own_file.py", (project.root / "models/own_file.py").read_text() + "#")
            assert "pass     own_file/net" in (shown := next_round())
            assert "Not touched, and still failing: python/net" in shown
            replace_case("open('log.txt', 'a').write('x'); scale = 2.0")
            assert "log.txt" not in next_round()
            assert "log.txt changed during the last two checks" in next_round()
            save("models/new.py", "def broken(")
            assert "new.py cannot be imported" in next_round()
            replace_case("raise OSError(28, 'the disk is full')")
            assert "Error: A file cannot be written" in next_round()  # which ends the workers
            replace_case("scale = 2.0")
            assert "pass     own_file/net" in next_round()
            save("pyproject.toml", "[tool.xla-golden]\nhlo = 3")
            assert "Error: " in next_round()
            watch.send_signal(signal.SIGINT)
            assert watch.wait(60) == 130
        finally:
            watch.kill()
