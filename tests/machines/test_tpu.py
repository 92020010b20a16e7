"""What is known of a TPU from its documentation, with stand-ins for the chip and for libtpu."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from direct import Answers
from harness import REPO

import xla_golden as xg
from xla_golden.backends import registry
from xla_golden.cases import versions
from xla_golden.cases.frameworks import Framework
from xla_golden.engine import tracing
from xla_golden.numerics.compare import ALL_PRECISIONS
from xla_golden.store.folder import Folder

#: As the real package does, it sets the variable when it is imported.
LIBTPU = """
import os

def get_library_path():
    return os.path.join(os.path.dirname(__file__), "libtpu.so")

os.environ.setdefault("TPU_LIBRARY_PATH", get_library_path())
"""


def golden_of(fn, *inputs):
    answers = Answers(fn, *inputs)
    text = tracing.lowered_snapshot(answers.program, answers.lowered).body
    return replace(answers.golden, hlo=text), answers.trace.arguments


def off(values, ulps):
    """Moves each element by so many ulps, in either direction."""
    values = np.asarray(values)
    signs = np.random.default_rng(0).choice([-1, 1], values.shape)
    return (values + signs * ulps * np.spacing(values)).astype(values.dtype)


def as_two_floats(values):
    high = values.astype(np.float32).astype(np.float64)
    return high + (values - high).astype(np.float32)


def passes(golden, got):
    """Returns the precisions under which this answer does."""
    return [p for p in ALL_PRECISIONS if not golden.expected(p).mismatches({"output": got})]


@pytest.mark.parametrize(
    ("function", "ulps"),
    [(tf.math.log, 4030), (tf.tanh, 1365), (tf.exp, 116), (tf.math.reciprocal, 198)],
)
def test_a_function_may_be_as_coarse_as_documented_and_no_more(function, ulps):
    golden, _ = golden_of(function, xg.uniform(500, 0.1, 4))
    assert passes(golden, off(golden.outputs["output"], ulps)) == ["tpu"]
    assert passes(golden, off(golden.outputs["output"], 10 * ulps)) == []


def test_the_error_is_followed_through_later_ops_and_loops():
    def entropy(x, log=tf.math.log):
        total = tf.while_loop(
            lambda i, _: i < 3, lambda i, total: (i + 1, total - x[i] * log(x[i])), (0, x[0] * 0)
        )[1]
        return total - 0.9

    golden, (x,) = golden_of(entropy, xg.uniform((3, 200), 0.1, 0.9))
    assert passes(golden, entropy(x, lambda v: off(np.log(v), 4030)).numpy()) == ["tpu"]


@pytest.mark.parametrize("fn", [lambda x: x[::-1], lambda x: x * x + x], ids=["moved", "computed"])
def test_float64_is_a_pair_of_float32(fn):
    golden, (x,) = golden_of(fn, xg.uniform(500, 1, 2, "float64"))
    assert passes(golden, off(as_two_floats(fn(as_two_floats(x.numpy()))), 64)) == ["tpu"]
    assert passes(golden, fn(x.numpy()) * (1 + 1e-11)) == []


def test_only_outputs_that_a_coarse_function_decides_are_wider():
    def fn(x):
        narrow = tf.cast(tf.math.log(x), tf.bfloat16)
        return {"log": tf.math.log(x), "square": x * x, "narrow": tf.cast(narrow, tf.float32) * x}

    golden, _ = golden_of(fn, xg.uniform(50, 2, 3))
    tpu, matmuls = golden.expected("tpu").limits, golden.expected("bfloat16").limits
    assert [name for name in tpu if (tpu[name] != matmuls[name]).any()] == ["log"]


def test_a_released_golden_has_a_tpu_budget():
    golden = Folder(REPO / "tests/released/format-1/frozen/step").golden()
    tpu, matmuls = golden.expected("tpu"), golden.expected("bfloat16")
    assert not tpu.mismatches(golden.outputs)
    assert all((tpu.limits[name] >= matmuls.limits[name]).all() for name in golden.outputs)


@pytest.mark.parametrize("name", ["offline-tpu-v5e", "pjrt-tpu"])
def test_a_range_of_libtpu_applies(project, in_worker, name):
    project.write("libtpu/__init__.py", LIBTPU)
    project.write("libtpu-0.0.42.1.dist-info/METADATA", "Name: libtpu\nVersion: 0.0.42.1\n")
    job = registry.PJRT_CPU, "tpu_compiler", str(project.root), name
    (target,) = in_worker(*job)
    assert not target.runs or target.precision == "tpu"
    for inside in ("libtpu", "libtpu<0.0.43", "libtpu==0.0.42.1", "jaxlib>=0.10", ">=0.10"):
        assert versions.contains(inside, target.compiler), inside
    for outside in ("libtpu>=0.0.43", "libtpu>=0.0.42.2", "jaxlib<0.10", "tensorflow"):
        assert not versions.contains(outside, target.compiler), outside
    (other,) = in_worker(*job, TPU_LIBRARY_PATH=str(project.root / "built.so"))
    assert not versions.contains("libtpu", other.compiler)


def test_importing_jax_on_a_tpu_host_leaves_telemetry_off():
    name = "ENABLE_RUNTIME_UPTIME_TELEMETRY"

    def after_import(variables):
        script = f"import jax, os; print(os.environ['{name}'])"
        on_a_host = {**os.environ, "JAX_FORCE_TPU_INIT": "1", **variables}
        return subprocess.check_output([sys.executable, "-c", script], env=on_a_host, text=True)

    assert after_import({"JAX_PLATFORMS": "cpu"}) == "1\n"
    assert after_import(registry.platform_named("pjrt-tpu").environment) == "0\n"
    for platform in map(registry.platform_named, registry.names()):
        for framework in Framework:
            assert registry.for_framework(platform, framework).environment[name] == "0"
