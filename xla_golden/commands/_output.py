"""Where the commands' output goes, how they show their progress, and how they exit."""

import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from xla_golden.cases.settings_file import load_settings
from xla_golden.engine import suite
from xla_golden.engine.runner import Runner
from xla_golden.engine.suite import Progress
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import log
from xla_golden.reports.formats import Format, Report, is_report
from xla_golden.reports.text import printable, title
from xla_golden.store.folder import Folder
from xla_golden.verdict import judge
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run
from xla_golden.workers import activity

#: The time between two lines of a log. A case that has run for so long is named in them.
LINE_SECONDS = 15.0


def show(text: Text | str) -> None:
    shown = log.escaped_with_styles(text if isinstance(text, Text) else Text(printable(text)))
    Console(markup=False, emoji=False, highlight=False, soft_wrap=True).print(shown)


class ReportFiles:
    """The reports that a command is to write, by format.

    A command makes this first of all, so that no failure leaves an older report in place.
    """

    def __init__(self, **paths: Path | None) -> None:
        self._paths = {Format(name): path for name, path in paths.items() if path}
        clear(*self._paths.values())

    def clear(self) -> None:
        clear(*self._paths.values())

    def write(self, report: Report) -> None:
        for name, path in self._paths.items():
            write(path, report[name](), name)


def deliver(report: Report, format_name: str, destination: Path | None) -> None:
    """Writes one format of a report to its file or, if it has none, prints it."""
    if format_name not in report:
        raise UsageError(f"There is no format '{format_name}'. {suggestion(format_name, report)}")
    content = report[Format(format_name)]()
    if destination:
        write(destination, content, format_name)
    else:
        sys.stdout.write(log.escaped(content, format_name))


def clear(*paths: Path | None) -> None:
    """Removes our older reports from these places. Refuses a place that holds anything else."""
    files = [path for path in paths if path and not _stream_at(path)]
    for path in files:
        with contextlib.suppress(OSError):  # the next loop names the cause
            if path.is_file() and is_report(path):
                path.write_bytes(b"") if path.is_symlink() else path.unlink()
    for path in files:
        refuse_goldens(path)
        if sum(os.path.realpath(each) == os.path.realpath(path) for each in files) > 1:
            raise UsageError(f"{path} is named for two reports. Give each a file of its own.")
        with writing(path):
            require_replaceable(path, is_report)
            # Finds an unwritable place early, and empties a report that could not be removed.
            with path.open("w") if path.exists() else tempfile.TemporaryFile(dir=path.parent):
                pass


def refuse_goldens(path: Path) -> None:
    settings, real = load_settings(Path.cwd()), Path(os.path.realpath(path))
    goldens, as_typed = settings.goldens.resolve(), Path(os.path.normpath(path.absolute()))
    inside = real.is_relative_to(goldens) or as_typed.is_relative_to(settings.goldens)
    if (inside and goldens != settings.root.resolve()) or real.name in Folder(
        real.parent
    ).own_files():
        raise UsageError(f"{path} is among the goldens. Choose another place for the output.")


def require_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Raises `UsageError` unless there is nothing, an empty file, or a file that we wrote."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise UsageError(
            f"{path} is no report of xla-golden's, and is left alone. "
            "Choose another place for the output."
        )


def write(path: Path, content: str, format_name: str = Format.JSON) -> None:
    """Writes a report whose place `clear` has checked."""
    if stream := _stream_at(path):  # it may end in a CI log
        sys.stdout.flush()
        with writing(path), open(stream, "w", encoding="utf-8", closefd=stream is path) as file:
            file.write(log.escaped(content, format_name))
        return
    with writing(path):
        require_replaceable(path, is_report)  # again, since a run takes long
        try:
            path.write_text(content, encoding="utf-8")
        except OSError:
            path.write_bytes(b"")  # half a report would be read as a whole one
            raise


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the file's folder, and turns a failure to write into a `UsageError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def _stream_at(path: Path) -> int | Path | None:
    """Returns what to open, if the path is a pipe, a device, or where our own output goes."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    with contextlib.suppress(OSError):
        if path.is_char_device() or path.is_fifo():
            return path
    return None


def finish(run: Run) -> NoReturn:
    """Exits with the run's status."""
    if run.shard and not run.results:  # there are more shards than cases
        show(f"Shard {run.shard.index}/{run.shard.count} had nothing to check.")
        raise typer.Exit(0)
    exit_unless_passed(run.results)
    raise typer.Exit(0)


def exit_unless_passed(results: Sequence[Result]) -> None:
    if (status := judge.exit_status(results)) == 2:
        raise UsageError(f"{judge.why_incomplete(results)} The reasons are above.")
    if status:
        raise typer.Exit(status)


def finish_own(run: Run) -> NoReturn:
    """Does as `finish` for the command's own run, which Ctrl-C may have ended."""
    if any(each.was_interrupted for each in run.results):
        raise KeyboardInterrupt
    finish(run)


def run_cases(
    runner: Runner, request: suite.Request, *, record: bool = False, prune: bool = False
) -> Run:
    """Runs the cases, and names each failure at once. After Ctrl-C, returns what finished."""

    fresh: list[Result] = []

    def announce(doing: str, done: int, total: int) -> None:
        while fresh and done < total:  # after the last case comes the report itself
            if (result := fresh.pop(0)).status == "fail":
                first = result.findings[0]
                line = f"{title(result)} fails: {first.kind}: {first.message.splitlines()[0]}"
                print(log.escaped(printable(line)), file=sys.stderr, flush=True)
        progress(doing, done, total)

    with progress_bar() as progress:
        try:
            return suite.run_with(
                runner, request, announce, record=record, prune=prune, on_result=fresh.append
            )
        except suite.Interrupted as interrupt:
            return interrupt.run


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from error


def progress_bar() -> contextlib.AbstractContextManager[Progress]:
    return _bar() if sys.stderr.isatty() else _lines()


@contextlib.contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as bars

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
