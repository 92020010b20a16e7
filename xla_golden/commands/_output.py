"""Where the commands' output goes, and how they exit."""

import errno
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from xla_golden.cases.settings_file import load_settings
from xla_golden.commands._progress import progress_bar as progress_bar
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, log
from xla_golden.reports.text import printable
from xla_golden.store.folder import Folder
from xla_golden.verdict import judge
from xla_golden.verdict.runs import Run


def _renderer(module: str) -> Callable[[Run], str]:
    """Imports a report's module only once it is needed: templates take long to load."""
    return lambda run: str(
        importlib.import_module(f"xla_golden.reports.{module}").render(run.results)
    )


FORMATS: dict[str, Callable[[Run], str]] = {
    "text": _renderer("table"),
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
