"""Collects a project's cases as tests. They run in workers, as under `xla-golden check`."""

import functools
import importlib.util
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.engine import setups, suite
from xla_golden.engine.runner import Runner, Setup
from xla_golden.errors import UsageError
from xla_golden.pytest_plugin import outcomes
from xla_golden.store.folder import GOLDEN, REFUSAL

_NAME = "xla-golden-cases"


def register(config: pytest.Config) -> None:
    settings = outcomes.settings_of(config)
    asked = config.getoption("xla_platform") + config.getoption("xla_config")
    if not settings.pytest and not asked:
        return
    try:
        plugin = CasePlugin(settings, config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error
    if not plugin.folder.is_dir():
        if set(asked) - {"cpu", "default"}:  # `xla_snapshot` serves only those
            raise pytest.UsageError(f"There is no folder {plugin.folder}, so no case to check.")
        return
    config.pluginmanager.register(plugin, _NAME)
    config.add_cleanup(plugin.runner.close)
    # `testpaths = ["tests"]` must not keep a plain `pytest` from the cases.
    folder = plugin.folder.resolve()
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and not any(
        folder.is_relative_to((config.rootpath / path).resolve()) for path in config.args
    ):
        config.args.append(str(plugin.folder))


class CasePlugin:
    """Cases are collected from their files; on a machine that can only replay, from goldens."""

    def __init__(self, settings: Settings, config: pytest.Config) -> None:
        self.runner = Runner(settings)
        self.pairs = setups.pairs(
            settings, config.getoption("xla_platform"), config.getoption("xla_config")
        )
        self._traces = any(platform.traces for platform, _ in self.pairs)
        self._from_models = self._traces or (
            settings.models.is_dir() and importlib.util.find_spec("tensorflow") is not None
        )
        self.folder = settings.models if self._from_models else settings.goldens
        self._update = bool(config.getoption("update_snapshots", False))
        self._setups: list[Setup] = []

    @functools.cached_property
    def _candidates(self) -> set[Path]:
        """Known without an import, so that a run of other tests does not pay for one."""
        if not self._from_models:
            return set(self.listings)
        return {(self.folder / f).resolve() for f in selection.case_files(self.runner.settings)}

    @functools.cached_property
    def listings(self) -> dict[Path, list[Listing]]:
        by_file: dict[Path, list[Listing]] = {}
        for listing in self.runner.cases(self._from_models):
            golden = self.folder / listing.id / GOLDEN
            stored = golden if golden.exists() else golden.with_name(REFUSAL)
            file = self.folder / listing.file if listing.file else stored
            by_file.setdefault(file.resolve(), []).append(listing)
        return by_file

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        """Replaces pytest's own collector, which would import a case file into this process."""
        collectors = yield
        if file_path.suffix not in (".py", ".h5", ".json"):
            return collectors
        if (file := file_path.resolve()) not in self._candidates or file not in self.listings:
            return collectors
        return [CaseFile.from_parent(parent, path=file_path, plugin=self)]

    def run(self, listing: Listing, index: int, session: pytest.Session) -> None:
        try:
            setup = self._started()[index]
            if not self._update:
                result = self.runner.check(listing, setup)
            elif setup.platform.traces or not self._traces:
                (result,) = suite.record_case(self.runner, listing, [setup])
            else:
                # Under xdist, a replay may come before the test that records its golden.
                recorded = None if listing.error else self.runner.record(listing)
                result = self.runner.check(listing, setup, True, recorded)
        except UsageError as error:
            # Exit status 2. `pytest.exit` would lose its message in an xdist worker.
            session.shouldstop = str(error).partition("\n")[0]
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        outcomes.conclude(result)

    def _started(self) -> list[Setup]:
        if not self._setups:
            if self._update and self._traces:
                self.runner.require_interpreter()
            self._setups = setups.started(self.runner, self.pairs)
        return self._setups


class CaseFile(pytest.File):
    def __init__(self, *, plugin: CasePlugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        plugin = self._plugin
        for listing in plugin.listings[self.path.resolve()]:
            for index, (platform, config) in enumerate(plugin.pairs):
                where = platform.name + ("" if config.name == "default" else f"-{config.name}")
                name = f"{listing.id.rpartition('/')[2]}[{where}]"
                run = functools.partial(plugin.run, listing, index, self.session)
                title = f"{listing.id} [{where}]"
                item = CaseItem.from_parent(self, name=name, title=title, run=run)
                item.add_marker("xla_golden")
                item.extra_keyword_matches.update([listing.id, *listing.declarations.tags])
                yield item


class CaseItem(pytest.Item):
    def __init__(self, *, title: str, run: functools.partial[None], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._title, self._run = title, run

    def runtest(self) -> None:
        self._run()

    def reportinfo(self) -> tuple[Path, int, str]:
        # pytest turns the dots of a title that ends the node id into "::".
        return self.path, 0, self._title

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        return excinfo.traceback[-1:]
