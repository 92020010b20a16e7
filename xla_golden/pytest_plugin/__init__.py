"""The pytest plugin. It loads in every project, so it imports nothing until it is needed."""

import contextlib
import importlib
import re
import sys
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from xla_golden.cases.paths import SNAPSHOT_SUFFIX

if TYPE_CHECKING:
    from syrupy.assertion import SnapshotAssertion

_FIXTURE = "xla_snapshot"
#: The test files that were collected to their end, and of which no test was left out.
WHOLE_FILES = pytest.StashKey[set[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("xla-golden")
    group.addoption(
        "--xla-hlo",
        choices=("strict", "warn", "off"),
        help="Whether an HLO change fails, warns or is ignored.",
    )
    group.addoption(
        "--xla-changed",
        action="store_true",
        help="Reuse earlier passes where nothing that a case depends on changed.",
    )
    group.addoption(
        "--xla-platform",
        action="append",
        default=[],
        metavar="NAME",
        help="Check the cases on this platform. Repeatable. By default, as in the settings.",
    )
    group.addoption(
        "--xla-config",
        action="append",
        default=[],
        metavar="NAME",
        help="Check the cases under these named compiler settings. Repeatable.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "xla_golden(known, weak, tolerance): a case, or declarations for xla_snapshot"
    )
    asked = config.getoption("xla_platform") or config.getoption("xla_config")
    if asked or any(map(_mentions_us, (config.rootpath, config.invocation_params.dir))):
        from xla_golden.pytest_plugin.cases import register

        register(config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Module) and report.passed:
        collector.config.stash.setdefault(WHOLE_FILES, set()).add(collector.path)
    return report


def pytest_deselected(items: Sequence[pytest.Item]) -> None:
    for item in items:
        item.config.stash.get(WHOLE_FILES, set()).discard(item.path)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Also where the last user of the fixture is gone, so that its goldens are reported unused."""
    tests = [item for item in session.items if isinstance(item, pytest.Function)]
    by_folder = {test.path.parent: test for test in tests}
    dirname = session.config.getoption("snapshot_dirname", None) or "__snapshots__"
    users = [
        test
        for folder, test in by_folder.items()
        if any((folder / dirname).glob(f"*/*{SNAPSHOT_SUFFIX}"))
    ]
    if users or any(_FIXTURE in test.fixturenames for test in tests):
        from xla_golden.pytest_plugin import extension

        extension.activate(session.config, users)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under xdist, it is the controller that deletes unused goldens."""
    report = getattr(node, "workeroutput", {}).get("syrupy_report", {})
    if any(place.endswith(SNAPSHOT_SUFFIX) for place in report.get("extensions", ())):
        from xla_golden.pytest_plugin import extension

        extension.activate(node.config, [])


@pytest.fixture
def xla_snapshot(request: pytest.FixtureRequest) -> "SnapshotAssertion":
    """`assert xg.Program(model, [x]) == xla_snapshot`. Seeds the global random generators."""
    for option, only in (("xla_platform", "cpu"), ("xla_config", "default")):
        if only not in (request.config.getoption(option) or [only]):
            pytest.skip("xla_snapshot runs only on platform 'cpu' under the default config")
    from xla_golden.frontends.seeding import seed_globals
    from xla_golden.pytest_plugin import extension

    extension.activate(request.config, [])
    assertion = extension.assertion_for(request.node)
    # The test may be about to import TensorFlow or Keras, which would be too late for a seed.
    if "jax" not in sys.modules or re.search(b"tensorflow|keras", request.path.read_bytes()):
        importlib.import_module("xla_golden.frontends.tensorflow.traced")
    seed_globals(extension.seed_for(assertion.test_location))
    return assertion


def _mentions_us(folder: Path) -> bool:
    """Whether a pyproject.toml here or above may have our table, however that is spelled."""
    for each in (folder, *folder.parents):
        with contextlib.suppress(OSError):
            if re.search(b"xla[-_]golden", (each / "pyproject.toml").read_bytes()):
                return True
    return False
