"""`xla_snapshot` in a git repository, through a renaming and a review."""

from review.histories import commit, git

TEST = """
import warnings

import keras
import xla_golden as xg

def test_old(xla_snapshot):
    layer = keras.layers.Dense(3, name="old")
    layer.build((2, 4))

    def fn(x):
        warnings.warn("seen while tracing")
        return layer(x)

    assert xg.Program(fn, [xg.normal((2, 4))]) == xla_snapshot
"""


def test_a_renamed_test_and_layer_keep_their_numbers(project):
    git(project.root, "init")
    project.write(".gitignore", "*.h5")
    project.write("tests/test_net.py", TEST)
    run = project.pytest("--snapshot-update")
    assert "ignored-golden (warning): git ignores golden.h5" in run.text
    assert "UserWarning: seen while tracing" in run.text
    project.write(".gitignore", "__pycache__")
    commit(project.root)

    project.edit("test_old", "test_new", "tests/test_net.py")
    project.edit('"old"', '"new"', "tests/test_net.py")
    folder = project.root / "tests/__snapshots__/test_net"
    (folder / "test_old.xla").rename(folder / "test_new.xla")
    assert project.pytest("--snapshot-update").code == 0
    shown = project.run("diff").text
    assert "renamed from `tests/__snapshots__/test_net/test_old.xla`" in shown
    assert "`old/kernel` → `new/kernel`" in shown
    assert "No expected output moved. Cases: 1 renamed." in shown
