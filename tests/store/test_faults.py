"""Real kills, a real limit on disk space, and real races."""

import random
import subprocess
import sys
import time

import pytest

NAMES = ("golden.h5", "lowered.hlo")
SIZE = 300_000
WRITER = f"""
import itertools, pathlib, resource, sys
from xla_golden.store.folder import Folder

folder, letters, rounds, limit = Folder(pathlib.Path(sys.argv[1])), *sys.argv[2:]
if int(limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
print(flush=True)
for letter in itertools.islice(itertools.cycle(letters), int(rounds)):
    folder.commit(dict.fromkeys({NAMES}, folder.path.with_name(letter)))
"""


def writer(folder, letters, rounds, limit=0):
    command = [sys.executable, "-c", WRITER, *map(str, (folder, letters, rounds, limit))]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def letters_in(folder):
    contents = [(folder / name).read_text() for name in NAMES]
    assert all(content == content[0] * SIZE for content in contents), "a file is not whole"
    return "".join(content[0] for content in contents)


@pytest.fixture
def folder(tmp_path):
    for letter in "abcde":
        (tmp_path / letter).write_text(letter * SIZE)
    writer(tmp_path / "case", "a", 1).communicate()
    return tmp_path / "case"


def test_a_kill_at_any_moment_leaves_whole_files(folder):
    choose = random.Random(0)
    for _ in range(12):
        process = writer(folder, "ab", 10**6)
        time.sleep(choose.uniform(0, 0.03))
        process.kill()
        process.communicate()
        assert set(letters_in(folder)) <= set("ab")
    writer(folder, "c", 1).communicate()
    assert (letters_in(folder), sorted(p.name for p in folder.iterdir())) == ("cc", list(NAMES))


def test_a_disk_that_fills_up_leaves_the_old_files(folder):
    _, error = writer(folder, "b", 1, limit=SIZE // 2).communicate()
    assert "Its files are whole" in error
    assert (letters_in(folder), len(list(folder.iterdir()))) == ("aa", 2)


def test_two_writers_at_once_never_mix(folder):
    processes = [writer(folder, letters, 60) for letters in ("bc", "de")]
    assert [process.communicate()[1] for process in processes] == ["", ""]
    assert letters_in(folder) in ("cc", "ee")
