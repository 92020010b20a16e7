from pathlib import Path

import pytest

from xla_golden.errors import UsageError
from xla_golden.store.folder import Folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_commit_says_what_became_of_each_file(tmp_path):
    folder = Folder(tmp_path)
    folder.commit({"same": "1", "edited": "1", "gone": "1"})
    changes = folder.commit({"same": "1", "edited": "2", "gone": None, "new": "3", "never": None})
    assert changes == {"same": "unchanged", "edited": "changed", "gone": "removed", "new": "added"}
    assert contents(folder.path) == {"same": "1", "edited": "2", "new": "3"}


def test_a_failed_commit_changes_nothing(tmp_path):
    folder = Folder(tmp_path)
    folder.commit({"first": "old", "second": "old"})
    with pytest.raises(UsageError, match="Its files are whole"):
        folder.commit({"first": "new", "second": Path(tmp_path / "no such file")})
    assert contents(tmp_path) == {"first": "old", "second": "old"}


def test_removal_spares_files_that_are_not_ours(tmp_path):
    folder = Folder(tmp_path)
    ours = "// program=abc\nHloModule module\n"
    folder.commit(
        {"golden.h5": "x", "tpu.hlo": ours, "mine.hlo": "HloModule m\n", "notes.txt": "x"}
    )
    folder.remove()
    assert set(contents(folder.path)) == {"mine.hlo", "notes.txt"}
