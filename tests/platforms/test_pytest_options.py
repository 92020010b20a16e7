import shutil
import subprocess
import sys

import pytest

#: Serves one connection on a port of loopback that the system picks.
SERVER = """
import execnet
from execnet.script import socketserver
socketserver.execmodel = execnet.gateway_base.get_execmodel("main_thread_only")
socket = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print("port", socket.getsockname()[1], flush=True)
socketserver.startserver(socket, loop=False)
"""


def run_pytest(project, *arguments):
    run = project.pytest("-v", "-rs", *arguments)
    return run.code, run.text


@pytest.fixture
def replaying(recorded):
    shutil.rmtree(recorded.root / "models")
    return recorded


def test_platforms_and_configs_multiply_the_tests(recorded):
    recorded.write("test_own.py", "def test_own(xla_snapshot):\n    raise AssertionError\n")
    options = ["--xla-platform=cpu", "--xla-platform=pjrt-cpu"]
    options += ["--xla-config=O0", "--xla-config=fast-math"]
    code, text = run_pytest(recorded, *options, "-k", "nan or own")
    assert code == 1
    for line in ("nan[cpu-O0] PASSED", "nan[pjrt-cpu-O0] PASSED", "nan[cpu-fast-math] FAILED"):
        assert f"models/m.py::{line}" in text
    assert "xla_snapshot runs only on platform 'cpu'" in text


def test_a_remote_worker_checks_the_cases(recorded, rewrite):
    rewrite("m/dense", outputs={"output": recorded.golden("m/dense").outputs["output"] + 1})
    recorded.write("pyproject.toml", "[tool.xla-golden]\n")
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, cwd=recorded.root, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = next(line for line in server.stdout if line.startswith("port")).split()[1]
            remote = f"socket=127.0.0.1:{port}//chdir={recorded.root}"
            code, text = run_pytest(
                recorded, "-d", "--tx", remote, "--xla-platform=cpu", "--xla-platform=pjrt-cpu"
            )
        finally:
            server.kill()
    assert code == 1 and "2 failed, 4 passed" in text, text
    assert "output 'output' differs" in text


def test_local_workers_record_and_replay_without_models(replaying):
    code, text = run_pytest(replaying, "-n2", "--xla-platform=pjrt-cpu", "--snapshot-update")
    assert code == 0 and "3 passed" in text, text
    assert sum("pjrt-cpu" in name for name in replaying.files()) == 3


def test_an_absent_platform_stops_workers_with_its_reason(replaying, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    code, text = run_pytest(replaying, "-n1", "--xla-platform=pjrt-gpu")
    assert code == 2 and "Platform 'pjrt-gpu' is not available" in text, text


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--xla-platform=pjrt_cpu", "Did you mean 'pjrt-cpu'?"),
        ("--xla-config=fastmath", "Did you mean 'fast-math'?"),
        ("--xla-platform=gpu", "There is no folder"),
    ],
)
def test_a_request_that_cannot_be_met_is_a_usage_error(project, option, words):
    code, text = run_pytest(project, option)
    assert code == pytest.ExitCode.USAGE_ERROR and words in text
