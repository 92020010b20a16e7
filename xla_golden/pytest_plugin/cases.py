"""Collects a project's cases as tests. They run in workers, as under `xla-golden check`."""

import fnmatch
import functools
import importlib.util
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from xla_golden.cache.jobs import Cache
from xla_golden.capturing.imports import SPOOL
from xla_golden.cases import selection
from xla_golden.cases.case import Listing
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.engine import listing, setups
from xla_golden.engine.runner import Runner
from xla_golden.engine.task import Setup, plan
from xla_golden.engine.verify import verify
from xla_golden.errors import UsageError
from xla_golden.pytest_plugin import outcomes
from xla_golden.store.folder import Folder, case_ids
from xla_golden.verdict import judge
from xla_golden.verdict.result import Result, Status


def register(config: pytest.Config) -> None:
    settings = outcomes.settings_of(config)
    asked = config.getoption("xla_platform") + config.getoption("xla_config")
    if SPOOL in os.environ or (not settings.pytest and not asked):  # or it would start itself
        return
    with outcomes.as_usage_error():
        plugin = CasePlugin(settings, config)
        if not plugin.folder.is_dir() and not plugin.captures:
            # A project may use only `xla_snapshot`, which serves only `cpu` and `default`.
            named = settings.models != settings.root / "models"
            if named or case_ids(settings.goldens) or set(asked) - {"cpu", "default"}:
                raise UsageError(
                    f"There is no folder {plugin.folder}, so no case to check. Correct `models` "
                    "in [tool.xla-golden], or set `pytest = false` there."
                )
            return
    config.pluginmanager.register(plugin, "xla-golden-cases")
    config.pluginmanager.register(outcomes.Tally(), "xla-golden-tally")
    config.add_cleanup(plugin.runner.close)
    # A plain `pytest` in the project reaches the cases, whatever `testpaths` says.
    start, source = config.invocation_params.dir, pytest.Config.ArgsSource
    plain = config.args_source == source.TESTPATHS or (
        config.args_source == source.INVOCATION_DIR and start == settings.root
    )
    asked = [(start / path).resolve() for path in config.args]
    for folder in (plugin.folder, *(settings.goldens / each.name for each in plugin.captures)):
        if plain and folder.is_dir() and not any(map(folder.resolve().is_relative_to, asked)):
            config.args.append(str(folder))


class CasePlugin:
    """Cases are collected from their files; on a machine that can only replay, from goldens."""

    def __init__(self, settings: Settings, config: pytest.Config) -> None:
        self._update = bool(config.getoption("update_snapshots", False))
        reuse = config.getoption("xla_changed") and not self._update
        self.runner, self.settings = Runner(settings, Cache(settings.root), reuse), settings
        self.pairs = setups.pairs(
            settings, config.getoption("xla_platform"), config.getoption("xla_config")
        )
        self._traces = any(platform.traces for platform, _ in self.pairs)
        self._from_models = self._traces or (
            settings.models.is_dir() and importlib.util.find_spec("tensorflow") is not None
        )
        self.folder = settings.models if self._from_models else settings.goldens
        #: On a machine that can only replay, their goldens are collected as all others are.
        self.captures = list(settings.captures.values()) if self._from_models else []
        self.runner.records = self._update
        self._setups: list[Setup] = []
        #: Folders that pytest left out only for their names, such as `dist` and `build`.
        self._passed_over: list[Path] = []
        #: Whether the user told pytest to leave the whole folder out.
        self._ignored = False

    @functools.cached_property
    def _files(self) -> list[Path]:
        """Those that may hold cases. They are known without an import, which other tests skip."""
        if not self._from_models:
            return list(self.listings)
        return [self.folder / file for file in selection.case_files(self.settings)]

    @functools.cached_property
    def _by_real_path(self) -> dict[Path, list[Path]]:
        files: dict[Path, list[Path]] = {}
        for file in self._files:
            files.setdefault(file.resolve(), []).append(file)
        return files

    @functools.cached_property
    def listings(self) -> dict[Path, list[Listing]]:
        by_file: dict[Path, list[Listing]] = {}
        if self._from_models:
            for capture in self.captures:  # whose command runs only with the first of its tests
                others = Listing(capture.name, capture.declarations_of(""), capture=capture.name)
                recorded = listing.as_recorded(self.settings, capture)
                by_file[self.settings.goldens / capture.name] = [others, *recorded]
            cases = listing.in_models(self.runner)
            for case in [*cases, *listing.unused(self.settings, cases)]:
                file = case.file or f"{case.id.rpartition('/')[0] or case.id}.py"  # it may be gone
                by_file.setdefault(self.folder / file, []).append(case)
        for case in [] if self._from_models else listing.in_goldens(self.settings):
            stored = Folder(self.folder / case.id)
            by_file[stored.path / next(stored.own_files())] = [case]
        return by_file

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, bool | None, bool | None]:
        ignored = yield
        path, options = collection_path, config.option
        by_name = any(fnmatch.fnmatch(path.name, each) for each in config.getini("norecursedirs"))
        by_user = any(Path(each).absolute() == path for each in options.ignore or ()) or any(
            fnmatch.fnmatch(str(path), str(Path(each).absolute()))
            for each in options.ignore_glob or ()
        )
        if ignored and by_name and not by_user:
            self._passed_over.append(path)
        elif ignored and self.folder.is_relative_to(path):
            self._ignored = True
        return ignored

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        """Replaces pytest's own collector, which would import a case file into this process."""
        collectors = yield
        with outcomes.as_usage_error():
            same = self._by_real_path.get(file_path.resolve(), [])
            files = [file_path] if file_path in same else same
            cases = [case for file in files for case in self.listings.get(file, ())]
        return (
            [CaseFile.from_parent(parent, path=file_path, plugin=self, cases=cases)]
            if cases
            else collectors
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Adds the cases that pytest's walk passed over or cannot find, before any is selected."""
        start = session.config.invocation_params.dir
        asked = [(start / arg.partition("::")[0]).resolve() for arg in session.config.args]
        collected = {item.path for item in items}

        def add(files: Iterable[Path]) -> None:
            for file in files:
                if any(map(file.resolve().is_relative_to, asked)) and file not in collected:
                    cases = self.listings.get(file, [])
                    node = CaseFile.from_parent(session, path=file, plugin=self, cases=cases)
                    items.extend(node.collect())

        with outcomes.as_usage_error():
            add(file for file in self._files if any(map(file.is_relative_to, self._passed_over)))
            whole_folder = not self._ignored and any(
                map(self.folder.resolve().is_relative_to, asked)
            )
            captured = [self.settings.goldens / each.name for each in self.captures]
            if whole_folder or any(isinstance(item, CaseItem) for item in items):
                self._require_cases()
                add(sorted(self.listings.keys() - {*self._files, *captured}))
            add(captured)
        return (yield)

    def _require_cases(self) -> None:
        listed = [case for each in self.listings.values() for case in each]
        cases = [case for case in listed if not case.unused]
        if not self._from_models and not cases:
            raise UsageError(listing.why_no_golden(self.settings))
        if listed and not cases:
            raise UsageError(
                f"There is no case in {self.folder}, though {listed[0].id} has a golden."
            )
        if cases and self._from_models:
            setups.require_known_tags(self.settings, cases)

    def run(self, case: Listing, index: int, session: pytest.Session) -> Result:
        try:
            if case.capture and self._traces:
                return self._run_captured(case, index)
            return self._verify(case, index)
        except UsageError as error:
            # Exit status 2. `pytest.exit` would lose its message in an xdist worker.
            session.shouldstop = outcomes.shown(error).partition("\n")[0]
            raise pytest.fail.Exception(outcomes.shown(error), pytrace=False) from None

    def _verify(self, case: Listing, index: int) -> Result:
        started, update = self._started(), self._update
        task = plan(self.settings, case, started[index])
        task = replace(task, recorded_with=tuple(each.stem for each in started if update))
        # Under xdist, a replay may come before the test that records its golden.
        return verify(self.runner, [task], record=update and self._traces, update=update)[0]

    def _run_captured(self, case: Listing, index: int) -> Result:
        """The test that has the capture's own name is for its command, and for new programs."""
        wanted = Selection((f"{case.capture}/",))
        fresh = {
            e.id: e for e in listing.in_captures(self.runner, wanted) if e.capture == case.capture
        }
        if case.id != case.capture:
            return self._verify(fresh[case.id], index)
        collected = {each.id for each in self.listings[self.settings.goldens / case.id][1:]}
        results = [self._verify(fresh[each], index) for each in sorted(fresh.keys() - collected)]
        if self._update:
            self.runner.captured(self.settings.captures[case.id]).save_sharing(fresh)
        findings = (
            replace(each, message=f"{result.case}: {each.message}")
            for result in results
            for each in result.findings
        )
        platform, config = self.pairs[index]
        status: Status = "fail" if judge.exit_status(results) == 1 else "pass"
        return Result(case.id, platform.name, config.name, status, tuple(findings))

    def _started(self) -> list[Setup]:
        if not self._setups:
            if self._update and self._traces:
                self.runner.require_interpreter()
            started = setups.started(self.runner, self.pairs)
            cases = [case for each in self.listings.values() for case in each]
            setups.require_working_configs(self.runner, started, cases)
            self._setups = started
        return self._setups


class CaseFile(pytest.File):
    def __init__(self, *, plugin: CasePlugin, cases: list[Listing], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._plugin, self._cases = plugin, cases

    def collect(self) -> Iterator[pytest.Item]:
        for case in self._cases:
            pairs = self._plugin.pairs[:1] if case.unused else self._plugin.pairs
            for index, (platform, config) in enumerate(pairs):
                where = platform.name + ("" if config.name == "default" else f"-{config.name}")
                if case.id == case.capture and not platform.traces:
                    continue
                own = case.id.partition("/")[2] if case.capture else case.id.rpartition("/")[2]
                name = f"{own or 'command'}[{where}]"
                run = functools.partial(self._plugin.run, case, index, self.session)
                item = CaseItem.from_parent(self, name=name, title=f"{case.id} [{where}]", run=run)
                item.add_marker("xla_golden")
                item.extra_keyword_matches.update([case.id, *case.declarations.tags])
                yield item


class CaseItem(pytest.Item):
    def __init__(self, *, title: str, run: functools.partial[Result], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._title, self._run = title, run

    def runtest(self) -> None:
        outcomes.conclude(self, self._run())

    def reportinfo(self) -> tuple[Path, int, str]:
        # pytest turns the dots of a title that ends the node id into "::".
        return self.path, 0, self._title

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        return excinfo.traceback[-1:]
