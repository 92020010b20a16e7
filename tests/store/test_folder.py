import pytest

from xla_golden.errors import UsageError
from xla_golden.store.folder import Folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.path.iterdir()}


def folder_with(tmp_path, files):
    (tmp_path / "case").mkdir()
    for name, text in files.items():
        (tmp_path / "case" / name).write_text(text)
    return Folder(tmp_path / "case")


def test_a_draft_changes_nothing_until_its_commit(tmp_path, tmp_path_factory):
    before = {"same": "1", "edited": "1", "gone": "1", "untouched": "1"}
    folder = folder_with(tmp_path, before)
    draft = folder.draft_in(tmp_path_factory.mktemp("scratch"))
    for name, text in {"same": "1", "edited": "2", "gone": None, "new": "3", "never": None}.items():
        draft.write(name, text)
    assert contents(folder) == before
    assert draft.commit_to_original() == {"edited": "changed", "gone": "removed", "new": "added"}
    assert contents(folder) == {"same": "1", "edited": "2", "new": "3", "untouched": "1"}


def test_a_failed_commit_changes_nothing(tmp_path):
    folder = folder_with(tmp_path, {"golden.h5": "old", "lowered.hlo": "old"})
    (tmp_path / "new").write_text("new")
    with pytest.raises(UsageError, match="Its files are whole"):
        folder.commit({"golden.h5": tmp_path / "new", "lowered.hlo": tmp_path / "no such file"})
    assert contents(folder) == {"golden.h5": "old", "lowered.hlo": "old"}


def test_removal_spares_files_that_are_not_ours(tmp_path):
    ours = "// program=abc\nHloModule module\n"
    files = {"golden.h5": "x", "tpu.hlo": ours, "mine.hlo": "HloModule m\n", "notes.txt": "x"}
    (folder := folder_with(tmp_path, files)).remove()
    assert set(contents(folder)) == {"mine.hlo", "notes.txt"}
