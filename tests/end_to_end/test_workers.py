"""A worker's death is one case's finding, and a command's death leaves nothing behind."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

DEATHS = """
import ctypes, os, pathlib

def program(fn=tf.tanh):
    return xg.Program(fn, [xg.normal(2)])

@xg.case
def healthy():
    return program()

@xg.case
def segfault():
    ctypes.string_at(0)

@xg.case
def abort():
    return program(lambda x: os.abort())

@xg.case
def memory():
    hoard = [np.ones(10**7) for _ in range(80)]

@xg.case
def eager():
    return program(lambda x: os.abort() if tf.executing_eagerly() else x + 1)

@xg.case
def once():
    marker = pathlib.Path(__file__).with_name("died")
    if not marker.exists():
        marker.touch()
        os.abort()
    return program()
"""
SLOW = """
import os, pathlib, time

@xg.case
def slow():
    pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {os.getppid()}")
    pathlib.Path("pids.tmp").rename("pids")
    time.sleep(600)
"""


def test_each_death_costs_one_case_and_names_its_stage(project):
    project.cases(DEATHS)
    project.write("pyproject.toml", "[tool.xla-golden]\nmemory-limit = 1.5")
    run = project.run("record")
    assert [case for case, status in run.statuses.items() if status == "pass"] == ["m/healthy"]
    assert run.message("crash", "segfault") == "the worker died of SIGSEGV while building the model"
    assert run.message("crash", "abort") == "the worker died of SIGABRT while tracing"
    assert "ran out of memory" in run.message("crash", "memory")
    assert "eager TensorFlow crashes" in run.message("lowering", "eager")
    assert "not when tried again" in run.findings("once")[0]["message"]


def test_a_loop_that_never_ends_is_a_timeout(recorded):
    recorded.edit(
        "Program(model,",
        "Program(lambda x: "
        "tf.while_loop(lambda y: y < 9, lambda y: [tf.sin(y)], [model(x)[0, 0]]),",
    )
    run = recorded.run("check", "--timeout", 5, "--hlo", "off")
    assert run.kinds() == {"timeout"}
    assert "while compiling and running" in run.message("timeout")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_record_leaves_no_process_and_no_file(recorded, original, tmp_path, how):
    recorded.cases(SLOW, "z")
    terminal, far_end = pty.openpty()
    command = subprocess.Popen(
        [sys.executable, "-m", "xla_golden", "record", "z"],
        cwd=recorded.root,
        env={**os.environ, "TMPDIR": str(tmp_path), "TERM": "xterm"},
        stderr=far_end,
    )
    shown = bytearray()
    until(
        lambda: (
            shown.extend(os.read(terminal, 65536))
            or ((recorded.root / "pids").exists() and b"0/1" in shown)
        )
    )
    command.send_signal(how)
    assert command.wait(60) == (130 if how == signal.SIGINT else -9)
    pids = (recorded.root / "pids").read_text().split()
    until(lambda: not any(map(is_running, pids)))
    assert b"Recording" in shown
    assert b"oneDNN" not in shown
    assert recorded.files() == original.files()
    assert list(tmp_path.glob("xla-golden-*")) == []
