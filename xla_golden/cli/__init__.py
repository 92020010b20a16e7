"""The `xla-golden` command. Each module beside this one holds a command or two."""

import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from xla_golden.cli import explaining
from xla_golden.commands import check as running
from xla_golden.commands import list as inspecting
from xla_golden.commands import report as reporting
from xla_golden.commands.audit import cli as auditing
from xla_golden.commands.bench import cli as benchmarking
from xla_golden.commands.diff import cli as reviewing
from xla_golden.commands.init import cli as adopting
from xla_golden.commands.matrix import cli as platforms
from xla_golden.errors import XlaGoldenError
from xla_golden.reports.text import printable
from xla_golden.version import __version__

app = typer.Typer(
    help="Regression tests for XLA: compares compiled outputs and HLO with interpreter goldens.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("init")(adopting.init)
app.command("record")(running.record)
app.command("check")(running.check)
app.command("diff")(reviewing.diff)
app.command("explain")(explaining.explain)
app.command("audit")(auditing.audit)
app.command("bench")(benchmarking.bench)
app.command("matrix")(platforms.matrix)
app.command("report")(reporting.report)
app.command("doctor")(platforms.doctor)
app.command("list")(inspecting.list_cases)
app.command("show")(inspecting.show)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"xla-golden {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 if no case has an error, 1 if one has, and 2 if the command could not work."""
    # A cancelled CI job cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="xla-golden")
    except XlaGoldenError as error:
        print(printable(f"Error: {error}".rstrip()), file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:
            print("Interrupted. Each file is whole: either as it was, or new.", file=sys.stderr)
        raise
