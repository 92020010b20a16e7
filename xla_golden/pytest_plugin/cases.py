"""Collects a project's cases as tests. They run in workers, as under `xla-golden check`."""

import functools
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from xla_golden.backends import registry
from xla_golden.errors import UsageError
from xla_golden.pytest_plugin import outcomes
from xla_golden.values.case import Listing
from xla_golden.values.settings import Settings
from xla_golden.workflows import selection, suite
from xla_golden.workflows.runner import Runner, Setup

_NAME = "xla-golden-cases"


def register(config: pytest.Config) -> None:
    settings = outcomes.settings_of(config)
    if not settings.pytest or not settings.models.is_dir():
        return
    plugin = CasePlugin(settings, config)
    config.pluginmanager.register(plugin, _NAME)
    config.add_cleanup(plugin.runner.close)
    # `testpaths = ["tests"]` must not keep a plain `pytest` from the cases.
    models = settings.models.resolve()
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS and not any(
        models.is_relative_to((config.rootpath / path).resolve()) for path in config.args
    ):
        config.args.append(str(settings.models))


class CasePlugin:
    def __init__(self, settings: Settings, config: pytest.Config) -> None:
        self.runner = Runner(settings)
        self._request = suite.Request()
        self._update = bool(config.getoption("update_snapshots", False))

    @functools.cached_property
    def files(self) -> dict[Path, str]:
        settings = self.runner.settings
        return {(settings.models / f).resolve(): f for f in selection.case_files(settings)}

    @functools.cached_property
    def listings(self) -> list[Listing]:
        return self.runner.cases()

    @functools.cached_property
    def setups(self) -> list[Setup]:
        if self._update:
            self.runner.require_interpreter()
        return suite.setups_for(self.runner, self._request)

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        """Replaces pytest's own collector, which would import a case file into this process."""
        collectors = yield
        if file_path.suffix != ".py" or file_path.resolve() not in self.files:
            return collectors
        file = self.files[file_path.resolve()]
        if not any(listing.file == file for listing in self.listings):
            return collectors
        return [CaseFile.from_parent(parent, path=file_path, plugin=self)]

    def run(self, listing: Listing, index: int) -> None:
        try:
            setup = self.setups[index]
            if self._update:
                (result,) = suite.record_case(self.runner, listing, [setup])
            else:
                result = self.runner.check(listing, setup)
        except UsageError as error:
            pytest.exit(str(error), returncode=2)
        outcomes.conclude(result)


class CaseFile(pytest.File):
    def __init__(self, *, plugin: CasePlugin, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        plugin = self._plugin
        platforms = [registry.platform_named(name) for name in plugin.runner.settings.platforms]
        file = plugin.files[self.path.resolve()]
        for listing in plugin.listings:
            for index, platform in enumerate(platforms if listing.file == file else []):
                name = f"{listing.id.rpartition('/')[2]}[{platform.name}]"
                run = functools.partial(plugin.run, listing, index)
                item = CaseItem.from_parent(self, name=name, run=run)
                item.add_marker("xla_golden")
                item.extra_keyword_matches.update([listing.id, *listing.declarations.tags])
                yield item


class CaseItem(pytest.Item):
    def __init__(self, *, run: functools.partial[None], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._run = run

    def runtest(self) -> None:
        self._run()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        return excinfo.traceback[-1:]
