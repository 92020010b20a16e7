"""The `xla-golden` command, which has a subcommand for each module or folder in `commands/`."""

import ast
import importlib
import importlib.util
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated

import typer

from xla_golden import commands
from xla_golden.errors import XlaGoldenError
from xla_golden.version import __version__

_MODULES = {
    name.removesuffix("_"): f"{commands.__name__}.{name}{'.cli' if is_folder else ''}"
    for _, name, is_folder in pkgutil.iter_modules(commands.__path__)
    if not name.startswith("_")
}


def application(wanted: Collection[str] = _MODULES) -> typer.Typer:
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
    for name, module in _MODULES.items():
        real = name in wanted
        app.command(name)(importlib.import_module(module).command if real else _help_only(module))
    return app


def __getattr__(name: str) -> typer.Typer:
    if name == "app":
        return application()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _help_only(module: str) -> Callable[[], None]:
    def command() -> None:
        raise AssertionError("a subcommand that is named is imported")

    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        if isinstance(node, ast.FunctionDef) and node.name == "command":
            command.__doc__ = ast.get_docstring(node)
    return command


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"xla-golden {__version__}")
        raise typer.Exit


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
    words = sys.argv[1:] if arguments is None else arguments
    completing = "_XLA_GOLDEN_COMPLETE" in os.environ
    try:
        application(_MODULES if completing else words)(arguments, prog_name="xla-golden")
    except XlaGoldenError as error:
        from xla_golden.reports.text import printable

        print(printable(f"Error: {error}".rstrip()), file=sys.stderr)
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:
            print("Interrupted. Each file is whole: either as it was, or new.", file=sys.stderr)
        raise
