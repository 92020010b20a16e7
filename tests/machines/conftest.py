import functools
from pathlib import Path

import pytest

from xla_golden.cases.settings_file import load_settings
from xla_golden.engine import runner

JOBS = str(Path(__file__).with_name("jobs.py"))


@pytest.fixture
def job():
    """Makes a job of a function in jobs.py, which the shared pools could not import."""

    def make(name, *arguments):
        call = f"__import__('runpy').run_path({JOBS!r})[{name!r}](*arguments)"
        return functools.partial(eval, call, {"arguments": arguments})

    return make


@pytest.fixture
def in_worker(job, shared_pools, monkeypatch, tmp_path):
    """Returns what a job yields, in a platform's worker with these environment variables."""

    def run(platform, name, *arguments, **variables):
        monkeypatch.setattr(runner, "Pool", shared_pools)
        outcome = (
            runner.Runner(load_settings(tmp_path))
            .pool(platform)
            .run(job(name, *arguments), variables)
        )
        assert outcome.death is None, outcome.death.detail
        return outcome.events

    return run


@pytest.fixture(scope="session")
def original(new_project):
    project = new_project()
    project.cases("""
        @xg.case
        def log():
            return xg.Program(tf.math.log, [xg.uniform(8, 2, 3)])

        @xg.case
        def tanh():
            return xg.Program(tf.tanh, [xg.normal(8)])
    """)
    run = project.run("record")
    assert run.code == 0, run.text
    return project


@pytest.fixture
def recorded(project, original):
    return project.copy_of(original)
