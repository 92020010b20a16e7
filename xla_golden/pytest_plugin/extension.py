"""The syrupy extension behind `xla_snapshot`.

Syrupy would store whatever was asserted, which would bless compiled output. So `serialize` does
the real recording and checking, and hands syrupy only a word that says how it went.
"""

import hashlib
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest
from syrupy.assertion import SnapshotAssertion
from syrupy.data import Snapshot, SnapshotCollection, SnapshotCollections
from syrupy.extensions import base
from syrupy.location import PyTestLocation
from syrupy.types import SnapshotIndex

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.paths import SNAPSHOT_SUFFIX
from xla_golden.cases.program import Program
from xla_golden.errors import UsageError
from xla_golden.pytest_plugin import WHOLE_FILES, hide_goldens, outcomes
from xla_golden.reports import text
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, Folder

_AS_RECORDED = "xla_snapshot"
_LINES_THAT_PYTEST_SHOWS = 4
_LONGEST_NAME = 200
#: Options under which collected tests do not run.
_PARTIAL_RUNS = ("collectonly", "setuponly", "setupplan", "lf", "stepwise")
_SEEN = pytest.StashKey[set[Path]]()
_ACTIVE = pytest.StashKey[bool]()


class XlaSnapshotExtension(base.AbstractSyrupyExtension):
    """One folder for each assertion: `__snapshots__/test_file/test_name.xla/`."""

    file_extension = SNAPSHOT_SUFFIX[1:]
    write_immediately = True
    #: Syrupy makes its own instances, without arguments.
    config: ClassVar[pytest.Config | None] = None
    #: The lines that explain the last failure.
    failure: Sequence[str] = ()
    #: The test that is running.
    test: ClassVar[pytest.Item | None] = None

    @classmethod
    def get_snapshot_name(cls, *, test_location: PyTestLocation, index: SnapshotIndex = 0) -> str:
        name = super().get_snapshot_name(test_location=test_location, index=index)
        if len(_quoted(name)) <= _LONGEST_NAME:
            return name
        return f"{name[:40]}.{hashlib.sha256(name.encode()).hexdigest()[:12]}"

    @classmethod
    def get_file_basename(cls, *, test_location: PyTestLocation, index: SnapshotIndex) -> str:
        return _quoted(cls.get_snapshot_name(test_location=test_location, index=index))

    @classmethod
    def dirname(cls, *, test_location: PyTestLocation) -> str:
        return str(Path(cls.discovery_dirname(test_location=test_location), test_location.basename))

    @classmethod
    def discovery_dirname(cls, *, test_location: PyTestLocation) -> str:
        return str(Path(test_location.filepath).parent / cls.snapshot_dirname)

    @classmethod
    def matches_test_location(
        cls, *, test_location: PyTestLocation, snapshot_location: str
    ) -> bool:
        return str(Path(snapshot_location).parent) == cls.dirname(test_location=test_location)

    def discover_snapshots(
        self, *, test_location: PyTestLocation, ignore_extensions: list[str] | None = None
    ) -> SnapshotCollections:
        """Finds whole folders, so that no target's file in one is ever unclaimed.

        It leaves out those of a test file that does not run as a whole: nothing shows that their
        tests are gone.
        """
        assert self.config is not None
        partly = any(self.config.getoption(name, False) for name in _PARTIAL_RUNS)
        named = {Path(arg.partition("::")[0]).name for arg in self.config.args if "::" in arg}
        whole = {f for f in self.config.stash.get(WHOLE_FILES, set()) if f.name not in named}
        found = SnapshotCollections()
        root = Path(self.discovery_dirname(test_location=test_location))
        for folder in root.glob(f"*/*{SNAPSHOT_SUFFIX}"):
            file = Path(test_location.filepath).with_name(f"{folder.parent.name}.py")
            if _is_recorded(folder) and not partly and (file in whole or not file.exists()):
                found.add(self.read_snapshot_collection(snapshot_location=str(folder)))
        return found

    def read_snapshot_collection(self, *, snapshot_location: str) -> SnapshotCollection:
        collection = SnapshotCollection(location=snapshot_location)
        collection.add(Snapshot(name=urllib.parse.unquote(Path(snapshot_location).stem)))
        return collection

    def read_snapshot_data_from_location(
        self, *, snapshot_location: str, snapshot_name: str, session_id: str
    ) -> str | None:
        self._folder, self._name = Path(snapshot_location), snapshot_name
        return _AS_RECORDED if _is_recorded(self._folder) else None

    def serialize(self, data: Any, **_: Any) -> str:
        from xla_golden.engine.in_process import verify_program

        assert self.config is not None
        if not isinstance(data, Program):
            self.failure = [
                f"xla_snapshot compares with an xg.Program, not a {type(data).__name__}"
            ]
            raise TypeError(self.failure[0])
        update = self.config.getoption("update_snapshots") or (
            self.config.getoption("update_new_snapshots_only", False)
            and not _is_recorded(self._folder)
        )
        # A second assertion under one name is held against the first, and cannot replace it.
        seen = self.config.stash.setdefault(_SEEN, set())
        update = update and self._folder not in seen
        seen.add(self._folder)
        try:
            settings, declared = outcomes.settings_of(self.config), _declarations(self.test)
            listing, test = Listing(self._name, declared), getattr(self.test, "function", None)
            result = verify_program(data, listing, self._folder, settings, update, test)
        except UsageError as error:
            self.failure = outcomes.shown(error).splitlines()
            raise UsageError(outcomes.shown(error)) from None
        if result.status == "xfail" and self.test:
            self.test.add_marker(pytest.mark.xfail(reason=outcomes.known_reason(result)))
        if result.status != "pass":
            # An exception is the one answer that --snapshot-update does not turn into a pass.
            explanation = outcomes.shown(text.explanation(result))
            self.failure = explanation.splitlines()
            raise AssertionError(explanation)
        outcomes.warn_of(result)
        changed = set(result.files.values()) - {"unchanged"}
        return f"{_AS_RECORDED} (updated)" if changed else _AS_RECORDED

    @classmethod
    def write_snapshot_collection(cls, **_: Any) -> None:
        """`serialize` has already written what the reference gave."""

    def delete_snapshots(self, *, snapshot_location: str, snapshot_names: set[str]) -> None:
        """Spares the golden of a test that failed or was skipped before its assertion."""
        assert self.config is not None
        folder = Path(snapshot_location)
        name = urllib.parse.unquote(folder.stem)
        if not any(map(name.startswith, _unfinished_tests(self.config, folder))):
            Folder(folder).remove()


class XlaSnapshotAssertion(SnapshotAssertion):
    def get_assert_diff(self, **options: Any) -> list[str]:
        failure = getattr(self.extension, "failure", ())
        if len(failure) > _LINES_THAT_PYTEST_SHOWS:
            self.test_location.item.add_report_section("call", "xla-golden", "\n".join(failure))
        return list(failure) or super().get_assert_diff(**options)


def assertion_for(test: pytest.Item) -> SnapshotAssertion:
    XlaSnapshotExtension.test = test
    return XlaSnapshotAssertion(
        session=test.config._syrupy,  # type: ignore[attr-defined]
        extension_class=XlaSnapshotExtension,
        test_location=PyTestLocation(test),
        update_snapshots=test.config.getoption("update_snapshots"),
        update_new_snapshots_only=test.config.getoption("update_new_snapshots_only", False),
    )


def seed_for(test: PyTestLocation) -> str:
    """Returns the test's name when its first golden was recorded, so that it can be renamed."""
    name = XlaSnapshotExtension.get_snapshot_name(test_location=test)
    stored = Folder(Path(XlaSnapshotExtension.get_location(test_location=test, index=0))).seed()
    return test.snapshot_name if stored in ("", name) else stored


def activate(config: pytest.Config, beside_goldens: Sequence[pytest.Item]) -> None:
    """Leaves our folders to this extension alone."""
    if _ACTIVE not in config.stash:
        config.stash[_ACTIVE] = True
        hide_goldens(config)
        patches = pytest.MonkeyPatch()
        patches.setattr(XlaSnapshotExtension, "config", config)
        config.add_cleanup(patches.undo)
    for test in beside_goldens:
        assertion_for(test)  # makes syrupy look for unused goldens in this test's folder


def _declarations(test: pytest.Item | None) -> Declarations:
    marker = test and test.get_closest_marker("xla_golden")
    declared = Declarations.of(**marker.kwargs) if marker else Declarations()
    if declared.config or declared.rules:
        raise UsageError(
            "xla_snapshot takes no config=, and only xg.Count in expect=. Use @xg.case."
        )
    return declared


def _quoted(name: str) -> str:
    return urllib.parse.quote(name, safe="[]()=+, ")


def _is_recorded(folder: Path) -> bool:
    return Folder(folder).has(GOLDEN) or Folder(folder).has(FAILED_RECORD)


def _unfinished_tests(config: pytest.Config, folder: Path) -> Iterator[str]:
    """Yields how the snapshot names start of the tests in the folder's file that did not pass."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    session = config._syrupy.pytest_session  # type: ignore[attr-defined]
    ended = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    if reporter is None or not ended or session.shouldstop or session.shouldfail:
        yield ""  # any test may not have run
        return
    for outcome in ("failed", "error", "xfailed", "skipped"):
        for report in reporter.stats.get(outcome, []):
            file, *names = report.nodeid.split("::")
            if Path(file).stem == folder.parent.name:
                # A test with an empty list of parameters is skipped under a made-up one.
                yield ".".join(names).removesuffix("[NOTSET]")[:40]
