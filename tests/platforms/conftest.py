import dataclasses
import importlib.util

import pytest

from xla_golden.store.golden_file import write_golden

CASES = """
    X = np.array([1.5, -0.25, 3.0, 0.5], np.float32)

    @xg.case(tags=["dense"])
    def dense():
        kernel = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4) ** 3
        return xg.Program(lambda x: tf.tanh(x @ kernel), [xg.normal((3, 4))])

    @xg.case
    def step():
        total, scale = tf.Variable(X * 2, name="total"), tf.Variable(X + 1, name="scale")
        return xg.Program(lambda x: tf.reduce_sum(total.assign_add(x * scale)), [X])

    @xg.case
    def nan():
        x = np.array([1.5, np.nan, -0.3, np.inf], np.float32)
        return xg.Program(lambda x: x - x + tf.tanh(x[0]), [x])  # fast math drops `x - x`
"""


@pytest.fixture(scope="session")
def original(new_project):
    project = new_project()
    project.cases(CASES)
    run = project.run("record")
    assert run.code == 0, run.text
    return project


@pytest.fixture
def recorded(project, original):
    """A project with the goldens of m/dense, m/nan and m/step, and their `cpu` snapshots."""
    return project.copy_of(original)


@pytest.fixture
def rewrite(recorded):
    """Replaces fields of a golden, and leaves it valid."""

    def replace(case, **fields):
        golden = dataclasses.replace(recorded.golden(case), **fields)
        (recorded.goldens / case / "golden.h5").unlink()
        write_golden(recorded.goldens / case / "golden.h5", golden)

    return replace


@pytest.fixture
def offline():
    """Skips the test unless the compiler behind the named offline platform is installed."""

    def require(platform):
        package = "libtpu" if "tpu" in platform else "jax_cuda12_plugin"
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package}, of the extra `offline`, is not installed")

    return require
