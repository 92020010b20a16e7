"""What the cache makes of one job's reads. No compiler is imported, so each takes milliseconds."""

import functools
import os
import shutil
import subprocess

import pytest

from xla_golden.cache.jobs import Cache, Key, Miss
from xla_golden.cache.tracer import built
from xla_golden.workers.client import Pool

KEY = Key(("job",), {})


@pytest.fixture(scope="module")
def pool():
    with Pool([], {}, timeout=60, tracer=built()) as pool:
        yield pool


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "empty.so"
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", path], check=True)
    return path


@pytest.fixture
def cache_after(pool, library, tmp_path):
    """Runs Python code as a job in a folder of sample files, and gives the cache that stored it."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/entry").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "dangling").symlink_to("one")
    for name in ("one.so", "two.so"):
        shutil.copy(library, tmp_path / name)
    (tmp_path / "current.so").symlink_to("one.so")

    def run(code):
        source = f"import ctypes, os; os.chdir({str(tmp_path)!r}); {code}"
        outcome = pool.run(functools.partial(map, exec, [source], [{}]))
        assert outcome.death is None, outcome.death
        (cache := Cache(tmp_path)).store(KEY, outcome, pool.inherited)
        return cache

    return run


@pytest.mark.parametrize(
    ("code", "edit", "changed"),
    [
        ("ctypes.CDLL('./current.so')", "ln -sf two.so current.so", "current.so"),
        ("os.readlink('dangling')", "ln -sf two dangling", "dangling"),
        ("[e.is_dir() for e in os.scandir('data')]", "rm data/entry; mkdir data/entry", "data"),
    ],
)
def test_an_edit_that_changes_no_files_content_counts(cache_after, tmp_path, code, edit, changed):
    cache = cache_after(code)
    assert cache.load(KEY) == (None,)
    subprocess.run(edit, shell=True, cwd=tmp_path, check=True)
    assert changed in cache.load(KEY).reason


@pytest.mark.parametrize(
    "code", ["os.mkdir('new')", "os.rmdir('empty')", "os.remove('data/entry')"]
)
def test_a_job_that_would_fail_the_second_time_is_not_reused(cache_after, code):
    assert isinstance(cache_after(code).load(KEY), Miss)


def test_a_job_is_reused_if_the_folder_that_it_needs_was_there(cache_after):
    assert cache_after("os.makedirs('data', exist_ok=True)").load(KEY) == (None,)


def test_a_library_that_is_rebuilt_while_the_job_runs_counts(cache_after):
    # A bare system call, which the tracer sees as little as another program's.
    number = {"x86_64": 264, "aarch64": 38}[os.uname().machine]  # renameat
    rebuild = f"ctypes.CDLL(None).syscall({number}, -100, b'two.so', -100, b'one.so')"
    assert "one.so" in cache_after(f"ctypes.CDLL('./one.so'); {rebuild}").load(KEY).reason
