"""The pytest plugin. It loads in every project, so it imports nothing until it is needed."""

import contextlib
import importlib
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from xla_golden.cases.paths import SNAPSHOT_SUFFIX
from xla_golden.errors import NEEDS_WSL

if TYPE_CHECKING:
    from syrupy.assertion import SnapshotAssertion

_FIXTURE = "xla_snapshot"
_ON_WINDOWS = sys.platform == "win32"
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
    if not asked and not any(map(_mentions_us, (config.rootpath, config.invocation_params.dir))):
        return
    if _ON_WINDOWS:
        if asked or _reaches_cases(config):
            raise pytest.UsageError(f"{NEEDS_WSL} To run only your other tests, name their folder.")
    else:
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
    if users and _ON_WINDOWS:
        hide_goldens(session.config)
    elif not _ON_WINDOWS and (users or any(_FIXTURE in test.fixturenames for test in tests)):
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
    if _ON_WINDOWS:
        pytest.fail(NEEDS_WSL, pytrace=False)
    for option, only in (("xla_platform", "cpu"), ("xla_config", "default")):
        if only not in (request.config.getoption(option) or [only]):
            pytest.skip("xla_snapshot runs only on platform 'cpu' under the default config")
    from xla_golden.frontends.seeding import seed_globals
    from xla_golden.pytest_plugin import extension

    extension.activate(request.config, [])
    assertion = extension.assertion_for(request.node)
    # The test may be about to import TensorFlow or Keras, which would be too late for a seed.
    if "jax" not in sys.modules or re.search(b"tensorflow|keras", request.path.read_bytes()):
        with contextlib.suppress(ImportError):  # an assertion that needs them says what to install
            importlib.import_module("xla_golden.frontends.tensorflow.traced")
    seed_globals(extension.seed_for(assertion.test_location))
    return assertion


def hide_goldens(config: pytest.Config) -> None:
    """Hides our folders from syrupy's other extensions, which delete unknown files."""
    from syrupy.extensions import base

    walk = base.walk_snapshot_dir  # type: ignore[attr-defined]

    def walk_around(root: str | Path, **options: Any) -> Iterator[str]:
        return (f for f in walk(root, **options) if Path(f).parent.suffix != SNAPSHOT_SUFFIX)

    patches = pytest.MonkeyPatch()
    patches.setattr(base, "walk_snapshot_dir", walk_around)
    config.add_cleanup(patches.undo)


def _reaches_cases(config: pytest.Config) -> bool:
    """Whether this run would collect a project's cases: a plain one, or one on their folder."""
    from xla_golden.pytest_plugin.outcomes import settings_of

    settings, start = settings_of(config), config.invocation_params.dir
    models = settings.models.resolve()
    paths = [(start / each.partition("::")[0]).resolve() for each in config.args]
    named = any(models.is_relative_to(each) or each.is_relative_to(models) for each in paths)
    plain = config.args_source == pytest.Config.ArgsSource.TESTPATHS
    return settings.pytest and models.is_dir() and (plain or named)


def _mentions_us(folder: Path) -> bool:
    """Whether a pyproject.toml here or above may have our table, however that is spelled."""
    for each in (folder, *folder.parents):
        with contextlib.suppress(OSError):
            if re.search(b"xla[-_]golden", (each / "pyproject.toml").read_bytes()):
                return True
    return False
