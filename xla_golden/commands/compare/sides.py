"""The two sides of a comparison, as the command line names them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xla_golden.cases.settings import Settings
from xla_golden.commands._builds import build
from xla_golden.commands._builds.build import Build, Compiler
from xla_golden.engine import setups
from xla_golden.errors import UsageError


@dataclass(frozen=True)
class Side:
    platform: str
    config: str
    #: None for the environment in use.
    build: Build | None

    def __str__(self) -> str:
        place = f"{self.platform}@{self.build.label}" if self.build else self.platform
        return place if self.config == "default" else f"{place}, {self.config}"


def named(settings: Settings, options: Mapping[str, Sequence[str] | None]) -> tuple[Side, Side]:
    """`options` has the values of each option by its name: one for both sides, or two."""
    given = {option: build.listed(texts) for option, texts in options.items() if texts}
    for option, values in given.items():
        if len(values) > 2:
            raise UsageError(f"--{option} takes BEFORE,AFTER, and not {len(values)} values.")
    if all(len(values) == 1 for values in given.values()):
        raise UsageError(
            "Give one option two values, such as --config default,O0 or --tensorflow "
            "installed,nightly."
        )
    compilers = [each for each in Compiler if each in given]
    names = given.get("platform") or [_usual_platform(settings, compilers)]
    configs = given.get("config", ["default"])
    ends = (0, -1)
    platforms = [setups.pairs(settings, [names[end]], [configs[end]])[0][0] for end in ends]
    for compiler in compilers:
        others = [each.name for each in platforms if Compiler.of(each) is not compiler]
        if len(others) + len(given[compiler]) > 2:
            raise UsageError(
                f"Platform '{others[0]}' does not use {compiler.shown}, so its version changes "
                "nothing. Choose another with --platform."
            )
    sides = []
    for end, platform in zip(ends, platforms, strict=True):
        texts = given.get(compiler := Compiler.of(platform))
        chosen = build.named(compiler, texts[end]).for_platforms([platform]) if texts else None
        sides.append(Side(platform.name, configs[end], chosen))
    return sides[0], sides[1]


def _usual_platform(settings: Settings, compilers: Sequence[Compiler]) -> str:
    """Returns the first of the settings' platforms that the builds compile for."""
    usual = (platform for platform, _ in setups.pairs(settings, (), ()))
    fitting = (each.name for each in usual if not compilers or Compiler.of(each) in compilers)
    return next(fitting, None) or compilers[0].default_platform
