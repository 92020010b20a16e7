"""`bisect`."""

import re
from typing import Annotated

import typer

from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._builds import build, environments, survey
from xla_golden.commands._builds import options as builds
from xla_golden.commands._builds.build import Build, Compiler
from xla_golden.commands.bisect import following, report, run
from xla_golden.engine import listing
from xla_golden.errors import UsageError

_RANGE = typer.Option(metavar="GOOD..BAD", help="Each a version, nightly or a wheel's path.")
#: Not the dots of "../dist/x.whl".
_DOTS = re.compile(r"(?<=[^./])\.\.")


def command(
    case: Annotated[str, typer.Argument(help="One recorded case.")],
    tensorflow: Annotated[str | None, _RANGE] = None,
    jaxlib: Annotated[str | None, _RANGE] = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Go on from the releases to the nightly builds.")
    ] = False,
    follow: Annotated[
        str,
        typer.Option(
            help="A kind of finding, such as crash or optimized-hlo, or a cost, such as flops or "
            "flops=5. By default, a fault that only one end has.",
            show_default=False,
        ),
    ] = "",
    platform: Annotated[str | None, typer.Option(help="By default, the compiler's CPU.")] = None,
    config: Annotated[str, typer.Option(help="Named compiler settings.")] = "default",
    repeat: Annotated[
        int, typer.Option(min=1, help="Checks under each build, for a fault that comes and goes.")
    ] = 1,
    timeout: options.Timeout = None,
    extras: builds.Extras = None,
    json_file: options.Json = None,
) -> None:
    """Find the release, or the night, in which a case's fault, HLO or cost changed."""
    if (tensorflow is None) == (jaxlib is None):
        raise UsageError("Give either --tensorflow GOOD..BAD or --jaxlib GOOD..BAD.")
    compiler = Compiler.JAXLIB if tensorflow is None else Compiler.TENSORFLOW
    settings, wanted = options.settings_with(timeout=timeout), following.Wanted.parse(follow)
    if wanted.name not in ("", *following.FAULTS):
        survey.refuse_user_flags("bisect")
    names = [platform or compiler.default_platform]
    platforms = builds.platforms_by_compiler(settings, [compiler], names, [config])[compiler]
    request = options.request_of([_one_case(settings, case)], None, names, [config])
    output.clear(json_file)
    ends = [each.for_platforms(platforms) for each in _ends(compiler, tensorflow or jaxlib or "")]
    with output.progress_bar() as progress, environments.spare_folder() as spare:
        packages = builds.packages(settings, compiler, platforms[0].traces, extras or ())
        trials = run.Trials(settings, request, wanted, packages, repeat, spare, progress)
        found = run.bisect(trials, ends, nightly, lambda *step: output.show(report.step(*step)))
    output.show(f"\n{report.conclusion(found, nightly)}")
    if json_file:
        output.write(json_file, report.render_json(found))


def _one_case(settings: Settings, pattern: str) -> str:
    try:
        ids = [each.id for each in Selection((pattern,)).apply(listing.in_goldens(settings))]
    except UsageError as error:
        raise UsageError(f"{error} `bisect` needs a case that is recorded.") from error
    if len(ids) > 1:
        raise UsageError(f"'{pattern}' matches {len(ids)} cases. Name one, such as {ids[0]}.")
    return ids[0]


def _ends(compiler: Compiler, text: str) -> list[Build]:
    if len(names := _DOTS.split(text, maxsplit=1)) != 2:
        raise UsageError(f"--{compiler} takes two builds as GOOD..BAD, not '{text}'.")
    good, bad = (build.named(compiler, name) for name in names)
    if good.version == bad.version:
        raise UsageError(f"Both ends are {good}. Use `compare` for two builds of one version.")
    return [good, bad]
