"""`diff`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.diff import document
from xla_golden.commands.diff.run import review
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import document_text, html, markdown
from xla_golden.reports.document import Document

FORMATS: dict[str, Callable[[Document], str]] = {
    "text": lambda page: document_text.render(page).plain + "\n",
    "markdown": markdown.render_document,
    "html": html.render_document,
}


def command(
    revision: Annotated[
        str, typer.Argument(metavar="[REV]", help="A branch, tag or commit.")
    ] = "HEAD",
    format_name: Annotated[str, typer.Option("--format", help=f"{', '.join(FORMATS)}.")] = "text",
    destination: Annotated[
        Path | None, typer.Option("--output", help="Write to this file, not the terminal.")
    ] = None,
) -> None:
    """Show how the goldens differ from a git revision: outputs, budgets and HLO."""
    if format_name not in FORMATS:
        raise UsageError(f"There is no format '{format_name}'. {suggestion(format_name, FORMATS)}")
    settings = options.settings_with()
    output.clear(destination)
    found = document.of_review(review(settings.goldens, revision, settings.root))
    if format_name == "text" and not destination:
        output.show(document_text.render(found))
    else:
        output.deliver(FORMATS[format_name](found), format_name, destination)
