"""Where the commands' output goes, how they show their progress, and how they exit."""

import contextlib
import errno
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from xla_golden.cases.settings_file import load_settings
from xla_golden.engine.suite import Progress
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, log, terminal
from xla_golden.reports.text import printable
from xla_golden.store.folder import Folder
from xla_golden.verdict import judge
from xla_golden.verdict.runs import Run
from xla_golden.workers import activity

#: The time between two lines of a log. A case that has run for so long is named in them.
LINE_SECONDS = 15.0


def _renderer(module: str) -> Callable[[Run], str]:
    """Imports a report's module only once it is needed: templates take long to load."""
    return lambda run: str(
        importlib.import_module(f"xla_golden.reports.{module}").render(run.results)
    )


FORMATS: dict[str, Callable[[Run], str]] = {
    "text": lambda run: terminal.render_table(run.results),
    "json": json_report.render,
    "junit": _renderer("junit"),
    "markdown": _renderer("markdown"),
    "html": _renderer("html"),
}
#: The endings of code, settings, data and models.
_NEVER_REPORTS = frozenset(
    ".py .toml .h5 .hdf5 .keras .pb .hlo .mlir .npy .npz .safetensors".split()
)


def show(text: Text | str) -> None:
    shown = log.escaped_with_styles(text if isinstance(text, Text) else Text(printable(text)))
    Console(markup=False, emoji=False, highlight=False, soft_wrap=True).print(shown)


def deliver(report: str, format_name: str, destination: Path | None) -> None:
    """Writes a report to its file or, if it has none, prints it."""
    if destination:
        write(destination, report, format_name)
    else:
        sys.stdout.write(log.escaped(report, format_name))


class ResultFiles:
    """The reports that a run is to write. Making this clears their places."""

    def __init__(
        self,
        json_file: Path | None,
        junit_file: Path | None,
        html_file: Path | None = None,
        markdown_file: Path | None = None,
    ) -> None:
        self._paths = {
            "json": json_file,
            "junit": junit_file,
            "html": html_file,
            "markdown": markdown_file,
        }
        self.clear()

    def clear(self) -> None:
        clear(*self._paths.values())

    def write(self, run: Run) -> None:
        for name, path in self._paths.items():
            if path:
                write(path, FORMATS[name](run), name)


def finish(run: Run) -> NoReturn:
    """Exits with the run's status."""
    if run.shard and not any(each.checks or each.status == "fail" for each in run.results):
        # There are more shards than cases, or this one has only goldens without a case.
        show(f"Shard {run.shard.index}/{run.shard.count} had nothing to check.")
        raise typer.Exit(0)
    if (status := judge.exit_status(run.results)) == 2:
        raise UsageError(f"{judge.why_incomplete(run.results)} The reasons are above.")
    raise typer.Exit(status)


def refuse_stored_files(path: Path) -> None:
    """Raises `UsageError` where a report would land among the goldens, or on code or a model."""
    settings, real = load_settings(Path.cwd()), path.resolve()

    def inside(folder: Path) -> bool:
        return real.is_relative_to(folder.resolve()) or Path(
            os.path.normpath(path.absolute())
        ).is_relative_to(folder)

    among_goldens = (
        inside(settings.goldens) and settings.goldens.resolve() != settings.root.resolve()
    )
    if among_goldens or real.name in Folder(real.parent).own_files():
        raise UsageError(f"{path} is among the goldens. Choose another place for the output.")
    if real.is_file() and (real.suffix in _NEVER_REPORTS or real.name.startswith("variables.")):
        raise UsageError(
            f"{path} is no report, and is left alone. Choose another place for the output."
        )


def clear(*paths: Path | None) -> None:
    """Before a run: finds an unwritable place early, and leaves no older report to be misread."""
    for path in filter(None, paths):
        refuse_stored_files(path)
        if not _is_stream(path) and not path.is_symlink():
            write(path, "")
            path.unlink()


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from error


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def write(path: Path, content: str, format_name: str = "json") -> None:
    if _is_stream(path):  # such as /dev/stdout, which ends in a CI log
        content = log.escaped(content, format_name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and path.is_file() and not path.is_symlink():
            path.unlink()  # half a report would be read as a whole one
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def progress_bar() -> contextlib.AbstractContextManager[Progress]:
    return _bar() if sys.stderr.isatty() else _lines()


@contextlib.contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None, count="")

        def update(doing: str, done: int, total: int) -> None:
            count = f"{done}/{total}" if total else ""
            bar.update(task, description=doing, completed=done, total=total or None, count=count)

        yield update


@contextlib.contextmanager
def _lines() -> Iterator[Progress]:
    started, finished, latest = time.monotonic(), threading.Event(), "Starting"

    def update(doing: str, done: int, total: int) -> None:
        nonlocal latest
        latest = f"{doing} {done}/{total}" if total else doing

    def report() -> None:
        while not finished.wait(LINE_SECONDS):
            now = time.monotonic()
            long_ones = [
                f"; {each.subject} is {each.stage}, {now - each.started:.0f} s in"
                for each in activity.current()
                if now - each.started >= LINE_SECONDS
            ]
            line = f"[{now - started:.0f} s] {latest}{''.join(long_ones)}"
            print(log.escaped(printable(line)), file=sys.stderr, flush=True)

    (reporter := threading.Thread(target=report, daemon=True)).start()
    try:
        yield update
    finally:
        finished.set()
        reporter.join()
