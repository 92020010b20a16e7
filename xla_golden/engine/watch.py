"""Checks a project again after each edit, with workers that stay warm."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xla_golden.cache.jobs import Cache
from xla_golden.cache.tracer import MISSING
from xla_golden.cases.paths import files_under
from xla_golden.cases.settings import Settings
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.store.folder import GOLDEN
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run


@dataclass(frozen=True)
class Round:
    """One check of the project."""

    outcome: Run | UsageError
    #: Paths that changed during this round and the one before. They are taken to be written by
    #: a case, and start no further round, or it would never end.
    written: list[str]


def rounds(
    load_settings: Callable[[], Settings],
    request: suite.Request,
    on_result: Callable[[Result], None],
) -> Generator[Round, None, None]:
    """Yields a check of the project now, and one after each edit, for ever.

    `on_result` gets each case that had to run, at once. Only the first round raises its error.
    """

    def on_any_result(result: Result) -> None:
        if not result.cached:
            on_result(result)

    settings = load_settings()
    runner, first, written_last_time = None, True, set[str]()
    cache = _new_cache(settings)
    try:
        while True:
            project = _project(load_settings)
            _accept(cache, list(cache.watched))
            outcome: Run | UsageError
            try:
                settings = load_settings()
                if runner is None or settings != runner.settings or cache.imports_changed():
                    if runner:
                        runner.close()
                    runner = Runner(settings, cache := _new_cache(settings))
                    suite.setups_for(runner, request)  # which starts the imports
                    runner.reuse = True
                runner.forget_captures()
                outcome = suite.run_with(runner, request, on_result=on_any_result)
            except UsageError as error:
                if first:
                    raise
                outcome = error
                if runner:  # the error may have ended its workers
                    runner.close()
                runner = None
            first = False
            written = {key for key in _changed(cache) if not key.endswith(".py")}
            _accept(cache, again := written & written_last_time)
            written_last_time = written
            yield Round(outcome, sorted({key[1:] for key in again}))
            for _ in _edits(settings, cache):
                if _changed(cache) or project != _project(load_settings):
                    break
    finally:
        if runner:
            runner.close()


def _new_cache(settings: Settings) -> Cache:
    if (cache := Cache(settings.root, watching=True)).tracer is None:
        raise UsageError(f"--watch cannot work: {MISSING}.")
    return cache


def _edits(settings: Settings, cache: Cache) -> Iterator[object]:
    """Yields now, whenever a folder that matters changes, and each second for what that misses."""
    import watchfiles  # slow to import

    read = (Path(key[1:]) for key in cache.watched)
    found = (*_files(settings.models), *_files(settings.goldens), *read)
    folders = {settings.root, *(each.parent for each in found)}
    yield None
    yield from watchfiles.watch(
        *(each for each in folders if os.access(each, os.R_OK)),
        watch_filter=None,
        recursive=False,
        step=20,
        rust_timeout=1000,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )


def _files(folder: Path) -> Iterable[Path]:
    return files_under(folder) if folder.is_dir() else ()


def _changed(cache: Cache) -> list[str]:
    return [key for key, was in cache.watched.items() if cache.inspector.state(key, {}) != was]


def _accept(cache: Cache, keys: Iterable[str]) -> None:
    cache.watched.update({key: cache.inspector.state(key, {}) for key in keys})


def _project(load_settings: Callable[[], Settings]) -> object:
    """Returns what a check depends on apart from its jobs: the settings and the files found."""
    try:
        settings = load_settings()
        sources = [each for each in _files(settings.models) if each.suffix == ".py"]
        # A file that kills its worker leaves no record of having been read.
        stamps = {each: each.stat().st_ctime_ns for each in sources}
        return settings, stamps, sorted(settings.goldens.rglob(GOLDEN))
    except (UsageError, OSError) as error:
        return str(error)
