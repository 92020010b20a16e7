"""`capture` on scripts: what it sees, what it keeps from the goldens, and the command itself."""

import os
import sys

import numpy as np
import pytest

from xla_golden.cases.captures import Capture
from xla_golden.cases.settings_file import load_settings
from xla_golden.commands.capture.saving import to_commit, with_capture
from xla_golden.errors import UsageError

pytestmark = pytest.mark.usefixtures("plain_environment")
PRIVATE = "np.float32([771.125, 772.25, 773.5, 774.75, 770.375])"
JAX = f"""
import subprocess, sys, warnings
import jax, jax.numpy as jnp, numpy as np

TABLE = {PRIVATE}
x = TABLE[::-1] + np.float32(0)

@jax.jit
def inner(row):
    return row * TABLE + abs(row * (TABLE * 1j))

def closed(x):
    jax.debug.print("{{}}", 1)
    return jax.lax.fori_loop(0, 2, lambda _, row: jnp.sqrt(inner(row)), x)

def factor(x):
    return jnp.linalg.cholesky(jnp.diag(x) + 1)

def stacking(x):
    return jnp.sin(jnp.stack(list(TABLE)) * x + 1)

def donating(x):
    return (jnp.cos(x) * x / 3).sum()

def body(total, row):
    return total + jnp.sin(row * np.float32([1, 2, 3])).sum(), None

if sys.argv[1:]:
    jax.jit(factor).lower(x).compile()(x)
    sys.exit()
jax.jit(closed)(x)
jax.lax.scan(body, 0.0, np.random.default_rng().normal(size=(2, 3)))
jax.jit(lambda x: jax.lax.fori_loop(0, 200_000, lambda _, x: jnp.cos(x * x + 1), x))(x)
jax.jit(lambda x: jax.pure_callback(np.sin, x, x * 2) * 3 + x)(x)
jax.jit(stacking)(x)
jax.jit(lambda files: jnp.sin(files[__file__] * 2 + 1) / 3)({{__file__: x}})
with warnings.catch_warnings(record=True) as caught:
    jax.jit(donating, donate_argnums=0)(jnp.array(x))
assert "not usable" in str(caught[0].message) and sys.modules["sitecustomize"].THEIRS
subprocess.run([sys.executable, __file__, "child"], check=True)
"""
TENSORFLOW = f"""
import keras, numpy as np, tensorflow as tf

TABLE = {PRIVATE}
SCALE = tf.constant(np.arange(200, dtype="float32"))

@tf.function(jit_compile=True)
def closed(x, count):
    for _ in tf.range(count):
        x = tf.sqrt(x * TABLE)
    return x / TABLE[::-1] + tf.reduce_max(SCALE * x[0])

@tf.function(jit_compile=True)
def nested(x, rows):
    return tf.math.log(tf.gather(x, rows)) * 2 + 1

closed(tf.constant(TABLE), tf.constant(2))
with tf.GradientTape() as tape:
    tape.watch(start := tf.random.uniform([3], 1, 2))
    end = tf.function(lambda x: tf.sin(x * x) * x / 3, jit_compile=True)(start)
tape.gradient(end, start)
tf.function(lambda x: nested(x, tf.constant([1, 2])))(tf.ones([3, 2]))
model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, "tanh")])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), jit_compile=True)
rows = np.random.default_rng().normal(size=(4, 5)).astype("float32")
model.fit(rows, np.arange(4) % 3, verbose=0)
model.predict(rows, verbose=0)
"""


def leaks(project):
    """Which goldens hold one of the private numbers, in any form."""
    found = set()
    for case in {name.rpartition("/")[0] for name in project.files() if name.endswith(".h5")}:
        golden = project.golden(case)
        content = golden.lowered.module + b"".join(e.tobytes() for e in golden.data.arrays.values())
        texts = b"".join(text for name, text in project.files().items() if name.startswith(case))
        if np.float32(772.25).tobytes() in content or b"772.25" in texts:
            found.add(case)
        assert os.fsencode(project.root) not in content + texts
    return found


def test_a_jax_script_and_its_child_leak_nothing_and_still_show_edits(project):
    project.write("train.py", JAX)
    project.write("own/sitecustomize.py", "THEIRS = True")
    command = "--", sys.executable, str(project.root / "train.py")
    theirs = {"PYTHONPATH": str(project.root / "own")}
    run = project.run("capture", "s", "--json", "result.json", *command, **theirs)
    cases = {f"s/{name}" for name in ("closed", "factor", "donating", "scan_body")}
    assert run.statuses == dict.fromkeys(cases, "pass"), run.text
    assert "Left out 1: their scans run over 500,000 ops" in run.text
    assert "s/lambda: it calls back into Python for values" in run.text
    assert "it stacks numbers that may be data" in run.text and "is a path of this" in run.text
    assert 'command = ["python", "./train.py"]' in (project.root / "pyproject.toml").read_text()
    assert "lapack_" in next(project.goldens.glob("s/factor/jax-*.hlo")).read_text()
    assert not leaks(project)

    project.edit("771.125", "771.25", "train.py")
    project.edit("[1, 2, 3]", "[1, 2, 4]", "train.py")
    project.edit("jax.jit(factor).lower(x).compile()(x)", "pass", "train.py")
    run = project.run("check", **theirs)
    assert run.kinds("closed") == run.kinds("scan_body") == {"stale-golden"}, run.text
    assert (run.statuses["s/donating"], run.kinds("factor")) == ("pass", {"unused-golden"})

    run = project.run("capture", "s", "--keep-data", *command, **theirs)
    assert leaks(project) == {"s/closed", "s/donating", "s/stacking"}, run.text
    project.edit("keep-data = true", "", "pyproject.toml")
    project.run("record", "--prune", "s", "s/stacking", **theirs)
    assert not leaks(project) and project.golden("s/factor")  # the script may have ended early


def test_tensorflow_functions_and_keras_steps_are_seen(project):
    project.write("train.py", TENSORFLOW)
    run = project.run("capture", "s", "--json", "result.json", "--", "python", "train.py")
    cases = (
        f"s/{name}"
        for name in ("closed", "nested", "lambda", "backward_lambda", "train_step", "predict_step")
    )
    assert run.statuses == dict.fromkeys(cases, "pass"), run.text
    assert not leaks(project)
    project.edit('"adam"', "keras.optimizers.Adam(beta_1=0.89)", "train.py")
    project.edit("np.arange(200,", "np.arange(1, 201,", "train.py")
    run = project.run("check", "--hlo=off")
    assert (run.kinds("train_step"), run.kinds("closed")) == ({"outputs"}, {"stale-golden"})
    assert run.statuses["s/predict_step"] == "pass"


@pytest.mark.parametrize(
    ("command", "words"), [(["nosuch"], "cannot start"), (["python", "-c", "1"], "ran nothing")]
)
def test_a_command_that_gives_nothing_is_not_saved(project, command, words):
    run = project.run("capture", "s", "--", *command)
    assert (run.code, words in run.text, list(project.root.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    "given",
    [
        "train --authToken abcdefg",
        "env PGPASSWORD=abc train",
        "train https://host/data?x=1&sig=abcdefg",
        "train Authorization: Bearer abcdefg",
        'train {"password":"abc"}',
        "train file:///mnt/patients",
        "env PYTHONPATH=src:/mnt/patients train",
        "train -c../../home/someone",
        "train --api-key=abc",
        "env DB_PASSWORD=abc train",
        "train https://me:abc@host/data",
        "train hf_abcdefghijklmnopqrstuvwxyz",
        "train --data=/home/someone/patients",
        "/home/someone/train",
        "train --pwd abcdefg",
        "train --secret-value abc",
        "train --password=-abc",
        "train -u me:abc",
        "train https://abcdefghijklmnopq@host/data",
        "train -d/mnt/patients",
        "train /dev/shm/someone",
        "train ~someone/patients",
    ],
)
def test_a_secret_or_an_outside_path_is_refused(tmp_path, given):
    for words in (given.split(), ["sh", "-c", given]):
        with pytest.raises(UsageError, match="would be committed") as refusal:
            to_commit(words, tmp_path)
        assert "abc" not in str(refusal.value)


def test_a_known_secret_becomes_its_variable_and_the_rest_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "a-long-secret")
    monkeypatch.chdir(tmp_path)
    plain = [
        "train",
        "--pad-token",
        "0",
        *("--sort-key", "accuracy", "--eos-token", "<|endoftext|>", "/usr/bin/env", "-u", "a.py"),
        "--no-auth",
        "tests",
        "test_key.py::test_token",
        "--max-tokens",
        "9",
        "--key",
        "${KEY}",
        "-k",
        "a / b",
        "/dev/null",
        "http://a/b",
    ]
    words = to_commit([*plain, "--token=a-long-secret", f"--out={tmp_path}/runs"], tmp_path)
    assert words == (*plain, "--token=${HF_TOKEN}", "--out=./runs")


def test_edits_show_behind_zeros_in_traded_programs_and_in_what_a_loop_closes_over(project):
    project.write(
        "test_it.py",
        """
        import unittest, jax, jax.numpy as jnp

        def step(moment, x):
            return 0.9 * moment + 0.1 * jnp.sin(x)

        def root(offset, x):
            return jnp.sqrt(-offset) * 2 + jnp.sin(x)

        @jax.jit(static_argnums=1)
        def modes(x, mode):
            return x if mode is None else jnp.sin(x * 2 + 1) * (2 if mode else 3)

        class Test(unittest.TestCase):
            def test_modes(self):
                for mode in (None, True, False):
                    modes(jnp.ones(2), mode)
                decay = jnp.exp(-0.1)
                jax.lax.scan(lambda c, x: (jnp.sin(c * decay + x) * 2, None), 1.0, jnp.ones(3))

            def test_once(self):
                for function in (step, root):
                    jax.jit(function)(jnp.zeros(2), jnp.ones(2))
        """,
    )
    assert project.run("capture", "u", "--", "python", "-m", "unittest", "-q").code == 0
    assert list(project.golden("u/test_it/Test/test_once/root").outputs) == ["output"]
    project.edit("0.9", "0.8", "test_it.py")
    project.edit("2 if mode else 3", "3 if mode else 2", "test_it.py")
    project.edit("exp(-0.1)", "exp(-5.0)", "test_it.py")
    run = project.run("check", "--hlo=off")
    assert [each["output"] for each in run.findings("step")] == ["more.0.output"]
    assert run.kinds("modes") == run.kinds("modes-2") == {"outputs"}
    assert (run.kinds("scan_lambda"), run.kinds("root"), len(run.results)) == (
        {"stale-golden"},
        set(),
        5,
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[project]\r\nname = 'x' # ours",
        "\ufeff[tool]\nxla-golden.timeout = 50\nruff.line-length = 3\n",
        "[tool.xla-golden]\ncaptures.other.command = ['a']\n[tool.ruff]\n",
        "[tool.xla-golden]\ncaptures = { unit = { command = ['a'], min-ops = 1 } }\n",
        "[tool.xla-golden.captures.unit]\nmin-ops = 1 # ours\n[tool.ruff]\nline-length = 3\n",
    ],
)
def test_saving_changes_nothing_else_in_the_settings(tmp_path, text):
    (path := tmp_path / "pyproject.toml").write_bytes(text.encode())
    capture = Capture("unit", ("pytest", 'a "b"'))
    path.write_bytes(saved := with_capture(path, capture))
    assert load_settings(tmp_path).captures["unit"].command == capture.command
    assert with_capture(path, capture) is None
    kept = (line for line in text.lstrip("\ufeff").split("\n") if "unit = " not in line)
    assert all(line.encode() in saved for line in kept)


def test_settings_that_cannot_be_extended_are_refused_before_the_command_runs(project):
    project.write("pyproject.toml", "[tool]\nxla-golden = { timeout = 50 }\n")
    run = project.run("capture", "s", "--", "touch", "ran")
    assert (run.code, (project.root / "ran").exists()) == (2, False)
    assert '[tool.xla-golden.captures.s]\ncommand = ["touch", "ran"]' in run.text


def test_a_program_is_checked_and_replayed_under_the_flags_that_its_command_sets(project):
    project.write(
        "train.py",
        """
        import os
        os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_math=false --xla_dump_to=dumps"
        import jax, jax.numpy as jnp, numpy as np
        jax.config.update("jax_optimization_level", "O2")
        x = np.float32([-2, 1, 2, 3, 4, 5])
        jax.jit(lambda x: jnp.sqrt(x) * 0 + x * x)(x)
        jax.config.update("jax_disable_most_optimizations", True)

        def quick(x):
            return jnp.sin(x * 2) * x + 1
        jax.jit(quick)(x)
        """,
    )
    run = project.run("capture", "s", "--json", "result.json", "--", "python", "train.py")
    assert run.statuses == {"s/lambda": "pass", "s/quick": "pass"}, run.text
    assert project.golden("s/lambda").declarations.flags == ("--xla_cpu_enable_fast_math=false",)
    assert "--xla_backend_optimization_level=0" in project.golden("s/quick").declarations.flags

    project.edit("math=false", "math=true", "train.py")
    assert "outputs" in project.run("record", "s/lambda").kinds()
    assert "outputs" in project.run("check", "s/lambda", "--platform=pjrt-cpu").kinds()
