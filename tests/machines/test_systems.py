"""Containers, macOS and Windows, as far as Linux can stand in for them."""

import textwrap

import pytest
from harness import CPU_HLO, REPO

from xla_golden.workers import resources

GB = 10**9
#: Gives the system another name, but not for the libraries, which would believe it.
RENAMED = """
class OnlyForUs(type(sys)):
    @property
    def platform(self):
        ours = sys._getframe(1).f_globals.get("__name__", "").startswith("xla_golden")
        return NAME if ours else "linux"

sys.__class__ = OnlyForUs
"""
#: These take away what the system lacks.
MACOS = """
import builtins, ctypes, io, os, sys
NAME = "darwin"
del os.memfd_create, os.sched_getaffinity, os.sched_setaffinity, os.waitid, os.O_PATH, os.confstr

def without_proc(file, *arguments, **options):
    callers = (sys._getframe(depth).f_globals["__name__"] for depth in (1, 2, 3))
    if str(file).startswith("/proc/") and "self/cgroup" not in str(file):
        if next(each for each in callers if each != "pathlib").startswith("xla_golden"):
            raise FileNotFoundError(file)
    return builtins.open(file, *arguments, **options)

def without_prctl(library, name, original=ctypes.CDLL.__getitem__):
    return original(library, "absent" if name == "prctl" else name)

io.open, ctypes.CDLL.__getitem__ = without_proc, without_prctl
"""
WINDOWS = """
import os, signal, sys
NAME = "win32"
sys.modules.update(fcntl=None, resource=None, psutil=None)
del os.fork, os.sysconf, signal.SIGKILL, signal.pthread_sigmask
"""


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A host with 64 cores and 256 GB, and the control groups that a test writes."""
    monkeypatch.setattr(resources, "allowed_cores", lambda: list(range(64)))
    memory = resources.psutil.virtual_memory()._replace(total=256 * GB)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("files", "cores", "memory", "workers"),
    [
        ({}, 64, 256, 64),
        ({"membership": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 64, 256, 64),
        ({"membership": "0::/", "cpu.max": "250000 100000"}, 3, 256, 3),
        ({"membership": "0::/", "cpu.max": "5000 100000", "memory.max": GB}, 1, 1, 1),
        (
            {
                "membership": "0::/pod/job",
                "pod/cpu.max": "800000 100000",
                "pod/memory.max": 4 * GB,
                "pod/job/cpu.max": "max 100000",
                "pod/job/memory.max": 6 * GB,
                "other/memory.max": GB,
            },
            8,
            4,
            3,
        ),
        (
            {  # version 1, where a container sees its own group at the root
                "membership": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:cpuset:/",
                "cpu/cpu.cfs_quota_us": 200000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 8 * GB,
            },
            2,
            8,
            2,
        ),
        (
            {
                "membership": "4:memory:/\n2:cpu:/",
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
            },
            64,
            256,
            64,
        ),
    ],
)
def test_the_limits_of_a_container(container, files, cores, memory, workers):
    container(files)
    assert (resources.cores(), resources.memory_bytes()) == (cores, memory * GB)
    assert resources.workers() == workers


def test_a_container_with_one_core_gets_one_worker(container, recorded):
    container({"membership": "0::/", "cpu.max": "100000 100000"})
    recorded.edit(
        "import keras\n",
        textwrap.dedent("""
            import os, pathlib, time
            with open(pathlib.Path(__file__).with_name("log"), "a", buffering=1) as log:
                print("in", file=log), time.sleep(0.3), print("out", file=log)
            import keras
        """),
    )
    assert recorded.run("check").code == 0
    assert (recorded.root / "models/log").read_text().split() == ["in", "out"] * 3


def on(system, project):
    project.write("site/sitecustomize.py", system + RENAMED)
    return f"{project.root / 'site'}:{REPO}"


def test_without_linux_a_check_works_and_never_reuses_a_pass(recorded):
    path = on(MACOS, recorded)
    for _ in range(2):
        run = recorded.spawn("check", "--changed", "--platform", "pjrt-cpu", PYTHONPATH=path)
        assert [(r["status"], r.get("cached", False)) for r in run.results] == [
            ("pass", False)
        ] * 2, run.text
    watch = recorded.spawn("check", "--watch", PYTHONPATH=path)
    assert watch.code == 2 and "only Linux" in watch.text


def test_on_windows_a_command_says_to_use_wsl(project):
    run = project.spawn("check", PYTHONPATH=on(WINDOWS, project))
    assert run.code == 2 and "Use WSL" in run.text and "Traceback" not in run.text


def test_on_windows_only_our_tests_fail(recorded, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", on(WINDOWS, recorded))
    recorded.write("pyproject.toml", "[tool.xla-golden]\n")
    recorded.write(
        "tests/test_m.py",
        """
        def test_text(snapshot):
            assert "plain" == snapshot

        def test_model(xla_snapshot):
            raise AssertionError("the fixture has let it start")
        """,
    )
    golden = f"tests/__snapshots__/test_m/test_model.xla/{CPU_HLO}"
    recorded.write(golden, "kept")
    everything = recorded.pytest()
    assert everything.code == 4 and "Use WSL" in everything.text
    others = recorded.pytest("tests", "--snapshot-update")
    assert "1 passed, 1 error" in others.text and "Use WSL" in others.text
    assert (recorded.root / golden).exists()
