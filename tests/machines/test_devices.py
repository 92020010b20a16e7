"""How workers share a device. No accelerator is needed, and none has run these."""

import contextlib
import os
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from harness import IMPORTS

from xla_golden.backends import gpu, registry
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings_file import load_settings
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.workers.devices import Device

#: It imports no compiler.
BARE = replace(registry.PJRT_CPU, preload=())
BESIDE_A_GPU = """
    import importlib
    import pytest

    rnn = importlib.import_module("keras.src.backend.tensorflow.rnn")
    two = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
    rnn._is_gpu_available = lambda: True

    def test_state(xla_snapshot):
        with tf.device("CPU:1"):
            total = tf.Variable([1.0, 2.0], name="total")
            generator = tf.random.Generator.from_seed(1)

        def step(x, shape):
            return tf.reshape(total.assign_add(x + generator.uniform([2])), shape)

        assert xg.Program(step, [xg.normal(2), np.int32([2, 1])]) == xla_snapshot
        assert total.numpy().tolist() == [1, 2]

    @pytest.mark.parametrize("layer", ["LSTM", "GRU"])
    def test_recurrent(xla_snapshot, layer):
        with tf.device("CPU:1"):
            model = keras.Sequential([keras.Input((3, 2)), getattr(keras.layers, layer)(2)])
        assert xg.Program(model, [xg.normal((2, 3, 2))]) == xla_snapshot
"""


@pytest.fixture
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def holders(platform, job, tmp_path):
    """Runs the job eight times at once, from two runners, as two commands or xdist workers do."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        runners = [stack.enter_context(Runner(load_settings(tmp_path))) for _ in range(2)]
        outcomes = threads.map(lambda each: each.pool(platform).run(job), runners * 4)
        return [outcome.events[0] for outcome in outcomes]


@pytest.mark.parametrize("crash", [False, True])
def test_an_exclusive_device_is_handed_on_once_its_worker_is_gone(own_locks, job, tmp_path, crash):
    counting = job("count_holders", str(tmp_path), crash)
    assert holders(replace(BARE, exclusive=True), counting, tmp_path) == [1] * 8


def test_only_so_many_workers_share_a_gpu(own_locks, job, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_GOLDEN_GPU_WORKERS", "2")
    counting = job("count_holders", str(tmp_path), False)
    assert max(holders(replace(BARE, uses_gpu=True), counting, tmp_path)) <= 2
    assert max(holders(BARE, counting, tmp_path)) > 2


def test_a_thread_can_hold_a_device_twice_and_another_can_stop_waiting(own_locks):
    device = Device("test", 1)

    def wait():
        with device.held(lambda: False):
            pass

    with device.held(lambda: False), device.held(lambda: False), ThreadPoolExecutor() as threads:
        assert "waiting for the device" in str(threads.submit(wait).exception())
    wait()


SECOND_USER = """
import encodings.ascii, os, sys, tempfile  # Python itself may lie in root's home
from xla_golden.workers.devices import Device
tempfile.tempdir = sys.argv[1]
device = Device("test", 1)
os.setgid(65534), os.setuid(65534)
with device.held(lambda: False):
    pass
"""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_a_second_user_waits_for_the_device_and_then_gets_it(monkeypatch):
    def second_user():
        command = [sys.executable, "-c", SECOND_USER, shared]
        return subprocess.run(command, capture_output=True, text=True).stderr

    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        Path(shared).chmod(0o1777)
        monkeypatch.setattr("tempfile.tempdir", shared)
        with Device("test", 1).held(lambda: False):
            assert "waiting for the device" in second_user()
        assert second_user() == ""


@pytest.mark.parametrize("given", ["0", "half", "-1"])
def test_a_bad_number_of_gpu_workers(monkeypatch, given):
    monkeypatch.setenv("XLA_GOLDEN_GPU_WORKERS", given)
    with pytest.raises(UsageError, match="XLA_GOLDEN_GPU_WORKERS"):
        gpu.workers()


def test_running_out_of_its_share_says_how_to_get_more():
    assert "WORKERS=1" in gpu.with_memory_advice("RESOURCE_EXHAUSTED: Out of memory while")
    assert gpu.with_memory_advice("no kernel") == "no kernel"


@pytest.mark.parametrize(
    ("name", "framework"), [("gpu", "TensorFlow"), ("gpu", "JAX"), ("pjrt-gpu", "JAX")]
)
def test_a_gpu_worker_has_a_share_of_memory_and_does_not_autotune(in_worker, name, framework):
    platform = registry.for_framework(registry.platform_named(name), Framework(framework))
    assert platform.uses_gpu
    like = registry.CPU if framework == "TensorFlow" else registry.PJRT_CPU
    for given, level in (("", 0), ("--xla_gpu_autotune_level=3", 3)):
        variables = {"XLA_FLAGS": given, "XLA_GOLDEN_GPU_WORKERS": "8"}
        flags, share = in_worker(like, "gpu_settings", platform, **variables)
        assert [f for f in flags if "autotune" in f] == [f"--xla_gpu_autotune_level={level}"]
        assert share == pytest.approx(0.1)


@pytest.mark.parametrize(("dtype", "device"), [("int32", "CPU:0"), ("int64", "CPU:1")])
def test_a_variable_that_a_gpu_cannot_hold_still_runs(in_worker, dtype, device):
    lowered_for, outputs, optimized = in_worker(registry.CPU, "count_on_another_device", dtype)
    assert lowered_for.endswith(device)
    assert outputs == {"output": [12.0, 24.0], "count": 4, "scale": [3.0, 6.0]}
    assert "multiply" in optimized


def test_xla_snapshot_where_a_gpu_is_visible(project):
    """A second logical CPU stands for the GPU, on which TensorFlow would put the variables."""
    project.write("test_m.py", IMPORTS + textwrap.dedent(BESIDE_A_GPU))
    assert "3 passed" in project.pytest("--snapshot-update").text
    project.edit('"CPU:1"', '"CPU:0"', "test_m.py")
    project.edit("lambda: True", "lambda: False", "test_m.py")
    assert "3 passed" in project.pytest().text


def test_a_jax_case_that_chooses_cudnn_is_held_to_its_program_for_the_cpu(in_worker):
    compiled, lowered = in_worker(registry.PJRT_CPU, "jax_case_on_a_gpu")
    assert "@cudnn" in compiled and "cudnn" not in lowered and "tanh" in lowered
