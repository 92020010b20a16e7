"""The options that choose builds, and the platforms that those builds compile for."""

from collections.abc import Collection, Sequence
from typing import Annotated

import typer

from xla_golden.backends.base import Platform
from xla_golden.cases.settings import Settings
from xla_golden.commands._builds.build import Compiler
from xla_golden.engine import setups
from xla_golden.errors import UsageError

_EACH = "each a version, nightly, installed or a wheel's path"
TensorFlows = Annotated[
    list[str] | None, typer.Option("--tensorflow", metavar="A,B", help=f"Builds, {_EACH}.")
]
Jaxlibs = Annotated[
    list[str] | None, typer.Option("--jaxlib", metavar="A,B", help=f"Builds, {_EACH}.")
]
Extras = Annotated[
    list[str] | None,
    typer.Option("--with", help="A further package that the cases import. Repeatable."),
]


def platforms_by_compiler(
    settings: Settings,
    compilers: Collection[Compiler],
    platforms: Sequence[str],
    configs: Sequence[str],
) -> dict[Compiler, list[Platform]]:
    """Gives each compiler its platforms, and finds a misspelling before any download."""
    asked = {each.name: each for each, _ in setups.pairs(settings, platforms, configs)}.values()
    for platform in asked if platforms else ():
        if (own := Compiler.of(platform)) not in compilers:
            raise UsageError(
                f"Platform '{platform.name}' does not use {next(iter(compilers)).shown}, so its "
                f"version changes nothing. Use --{own} for it."
            )
    return {
        compiler: [each for each in asked if Compiler.of(each) is compiler]
        or [setups.pairs(settings, [compiler.default_platform], ())[0][0]]
        for compiler in compilers
    }
