"""`show`."""

from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.show import golden_view
from xla_golden.engine import listing
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.reports.text import printable
from xla_golden.store.folder import GOLDEN, Folder
from xla_golden.store.golden_file import read_golden


def command(
    cases: Annotated[list[str], typer.Argument(help="Ids, prefixes or globs; or .h5 files.")],
    hlo: Annotated[bool, typer.Option("--hlo", help="Print the lowered HLO instead.")] = False,
) -> None:
    """Print what goldens hold: data, outputs, budgets and findings."""
    files = [Path(case) for case in cases if case.endswith(".h5") or Path(case).is_file()]
    for file in files:
        _show_file(file, hlo)
    if patterns := [case for case in cases if Path(case) not in files]:
        settings = options.settings_with()
        for each in options.selection_of(patterns, None).apply(listing.in_goldens(settings)):
            folder = Folder(settings.goldens / each.id)
            output.show(printable(f"case: {each.id}"))
            if failed := folder.failed_record():
                output.show(golden_view.render_failed(failed))
            if folder.has(GOLDEN):
                _show_file(folder.path / GOLDEN, hlo)


def _show_file(path: Path, hlo: bool) -> None:
    try:
        golden = read_golden(path)
    except BadGoldenError as error:
        raise UsageError(f"{path.parent}: {error}") from error
    output.show(printable(golden.hlo.rstrip()) if hlo else golden_view.render(golden))
