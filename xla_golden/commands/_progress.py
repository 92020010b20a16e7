"""Shows how far a command is: as a bar on a terminal, and as a line now and then in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from xla_golden.engine.suite import Progress
from xla_golden.reports import log
from xla_golden.reports.text import printable
from xla_golden.workers import activity

#: The time between two lines of a log. A case that has run for so long is named in them.
LINE_SECONDS = 15.0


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
