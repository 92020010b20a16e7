"""Gives the command a subcommand for each module or folder in `commands/`."""

import ast
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer

from xla_golden import commands
from xla_golden.version import __version__

MODULES = {
    name.removesuffix("_"): f"{commands.__name__}.{name}{'.cli' if is_folder else ''}"
    for _, name, is_folder in pkgutil.iter_modules(commands.__path__)
    if not name.startswith("_")
}


def application(wanted: Collection[str] = MODULES) -> typer.Typer:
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
    for name, module in MODULES.items():
        real = name in wanted
        app.command(name)(importlib.import_module(module).command if real else _help_only(module))
    return app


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
