"""Where the commands' output goes."""

import contextlib
import errno
import sys
from collections.abc import Iterator
from pathlib import Path

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from xla_golden.engine.suite import Progress, no_progress
from xla_golden.errors import UsageError


def show(text: Text | str) -> None:
    Console(markup=False, emoji=False, highlight=False, soft_wrap=True).print(text)


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        yield no_progress
        return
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


def clear(*paths: Path | None) -> None:
    """Before a run: finds an unwritable place early, and leaves no older report to be misread."""
    for path in paths:
        if path and not path.is_char_device() and not path.is_fifo() and not path.is_symlink():
            write(path, "")
            path.unlink()


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from error


def write(path: Path, content: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and path.is_file() and not path.is_symlink():
            path.unlink()  # half a report would be read as a whole one
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
