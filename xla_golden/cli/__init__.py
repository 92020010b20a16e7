"""The `xla-golden` command, which has a subcommand for each module or folder in `commands/`."""

import importlib
import pkgutil
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from xla_golden import commands
from xla_golden.errors import XlaGoldenError
from xla_golden.reports.text import printable
from xla_golden.version import __version__

app = typer.Typer(
    help="Regression tests for XLA: compares compiled outputs and HLO with interpreter goldens.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _, name, is_folder in pkgutil.iter_modules(commands.__path__):
    if not name.startswith("_"):
        module = importlib.import_module(f"{commands.__name__}.{name}{'.cli' if is_folder else ''}")
        app.command(name)(module.command)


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
