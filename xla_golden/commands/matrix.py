"""`matrix`: checks the same goldens under several builds of TensorFlow and jaxlib."""

import functools
from typing import Annotated

import typer

from xla_golden.commands import _builds, _environments
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._environments import Compiler
from xla_golden.errors import UsageError
from xla_golden.reports import formats, terminal
from xla_golden.verdict.runs import Run


def command(
    cases: options.Cases = None,
    tensorflow: _builds.TensorFlows = None,
    jaxlib: _builds.Jaxlibs = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    extras: _builds.Extras = None,
    hlo: Annotated[
        options.HloMode, typer.Option(help="Whether an HLO change fails, warns or is ignored.")
    ] = options.HloMode.warn,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
) -> None:
    """Check the goldens under several builds of TensorFlow or jaxlib, in cached environments."""
    files = output.ReportFiles(json=json_file, junit=junit_file)
    given = {Compiler.TENSORFLOW: tensorflow, Compiler.JAXLIB: jaxlib}
    if not (
        names := {key: _environments.split_commas(texts) for key, texts in given.items() if texts}
    ):
        raise UsageError("Name the builds to check, as in: --tensorflow 2.21.0,nightly")
    settings = options.settings_with(timeout=timeout, hlo=hlo.value)
    platforms = _builds.platforms_by_compiler(settings, names, platform or (), config or ())
    chosen = {
        (compiler, found.label): found.for_platforms(platforms[compiler])
        for compiler in names
        for found in map(functools.partial(_environments.parse_build, compiler), names[compiler])
    }.values()
    checks = []
    for build in chosen:
        own = [each.name for each in platforms[build.compiler]]
        request = options.request_of(cases, tag, own, config, jobs)
        checks.append((build, functools.partial(_builds.check, settings, request)))
    with output.progress_bar() as progress:
        surveys = _builds.BuildRunner(settings, extras or (), progress).run(checks)
    # A case that no build compiles is checked once for each, and listed again only if it differs.
    found = (each.result for survey in surveys for each in survey.cases)
    results = list({(r.case, r.platform, r.config, r.status): r for r in found}.values())
    output.show(terminal.render_table(results).rstrip())
    files.write(formats.of_run(Run(tuple(results))))
    output.finish(Run(tuple(results)))
