"""`diff`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.diff.review import Review
from xla_golden.commands.diff.run import review
from xla_golden.errors import UsageError, suggestion
from xla_golden.reports import html, markdown, review_text

FORMATS: dict[str, Callable[[Review], str]] = {
    "text": lambda found: review_text.render_review(found).plain + "\n",
    "markdown": markdown.render_review,
    "html": html.render_review,
}


def diff(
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
    goldens = options.settings_with().goldens
    if destination and destination.resolve().is_relative_to(goldens.resolve()):
        raise UsageError(f"{destination} is among the goldens. Choose another --output.")
    output.clear(destination)
    found = review(goldens, revision)
    if destination:
        output.write(destination, FORMATS[format_name](found))
    elif format_name == "text":
        output.show(review_text.render_review(found))
    else:
        sys.stdout.write(FORMATS[format_name](found))
