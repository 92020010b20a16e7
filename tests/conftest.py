import copy
import os
import signal
from pathlib import Path

import pytest
from harness import Project

from xla_golden.backends import registry
from xla_golden.cache.tracer import built
from xla_golden.engine import runner
from xla_golden.workers.client import Pool

pytest_plugins = ["pytester"]
# pytester moves HOME, and each of its runs would build the interpreter's binding again.
os.environ.setdefault("XLA_GOLDEN_CACHE", str(Path.home() / ".cache" / "xla-golden"))
# A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_pools():
    """Stands in for `Pool`, so that all tests together pay for each compiler's import once."""
    started = {}

    def borrow(preload, environment, timeout, memory_limit=None, tracer=None):
        sources = (each.read_bytes() for each in Path("models").glob("*.py") if each.is_file())
        if registry.CPU.preload[0] in preload and any(b"import jax\n" in e for e in sources):
            preload = [*preload, "xla_golden.frontends.jax.traced"]  # or each record takes a second
        key = tuple(preload), tuple(environment.items())
        if key not in started:
            started[key] = Pool(preload, environment, timeout, tracer=built())
        pool = copy.copy(started[key])
        pool.close = lambda: None
        pool._timeout = timeout
        pool._memory_limit = memory_limit * 1e9 if memory_limit else pool._memory_limit
        return pool

    yield borrow
    for pool in started.values():
        pool.close()


@pytest.fixture(scope="session")
def new_project(shared_pools, tmp_path_factory):
    """Makes empty projects, for fixtures that outlive a test."""
    return lambda: Project(tmp_path_factory.mktemp("project"), {(runner, "Pool"): shared_pools})


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Under xdist, syrupy would take a pytest that a test starts for a worker too."""
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST_")]:
        monkeypatch.delenv(name)
    return pytester
