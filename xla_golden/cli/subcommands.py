"""Gives the command a subcommand for each of `COMMANDS`."""

import importlib
from collections.abc import Collection
from typing import Annotated

import typer

from xla_golden.commands import COMMANDS
from xla_golden.version import __version__


def application(wanted: Collection[str] = COMMANDS) -> typer.Typer:
    """Makes the command. Importing takes most of a quick command's time, so only the wanted
    subcommands are imported, and the others have just their line in the help.
    """
    app = typer.Typer(
        help="Regression tests for XLA: compares compiled outputs and HLO with goldens.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, (module, summary) in COMMANDS.items():
        path = f"xla_golden.commands.{module}"
        function = importlib.import_module(path).command if name in wanted else lambda: None
        app.command(name, short_help=summary)(function)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"xla-golden {__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Print the version."
)


def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass
