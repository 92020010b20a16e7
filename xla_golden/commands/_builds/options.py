"""The options that choose builds, and the platforms that those builds compile for."""

from collections.abc import Collection, Sequence
from typing import Annotated

import typer

from xla_golden.backends.base import Platform
from xla_golden.cases.frameworks import Framework
from xla_golden.cases.settings import Settings
from xla_golden.commands._builds.build import Compiler, installed_version
from xla_golden.engine import frameworks, setups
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
    # Where they are named, `cpu` and `gpu` use jaxlib too: for the cases that JAX traces.
    with_jax = bool(platforms) and Framework.JAX in frameworks.of_goldens(settings)

    def uses(platform: Platform, compiler: Compiler) -> bool:
        return Compiler.of(platform) is compiler or (with_jax and platform.traces)

    for platform in asked if platforms else ():
        if not any(uses(platform, each) for each in compilers):
            raise UsageError(
                f"Platform '{platform.name}' does not use {next(iter(compilers)).shown}, so its "
                f"version changes nothing. Use --{Compiler.of(platform)} for it."
            )
    return {
        compiler: [each for each in asked if uses(each, compiler)]
        or [setups.pairs(settings, [compiler.default_platform], ())[0][0]]
        for compiler in compilers
    }


def packages(
    settings: Settings, compiler: Compiler, traces: bool, extras: Sequence[str]
) -> list[str]:
    """Returns `--with`, and the other framework as it is installed here if the cases need it."""
    other, names = (
        (Framework.JAX, ("jax", "jaxlib"))
        if compiler is Compiler.TENSORFLOW
        else (Framework.TENSORFLOW, ("tensorflow", "keras"))
    )
    chosen = any(each.lower().startswith(names[0]) for each in extras)
    needed = traces and not chosen and other in frameworks.of_goldens(settings)
    versions = {name: installed_version(name) for name in names if needed}
    return [*(f"{name}=={version}" for name, version in versions.items() if version), *extras]
