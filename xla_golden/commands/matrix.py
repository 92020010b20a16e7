"""`matrix`: checks the same goldens under several builds of TensorFlow and jaxlib."""

import contextlib
import functools
from dataclasses import replace
from typing import Annotated

import typer

from xla_golden.commands import _builds, _environments
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._environments import Compiler
from xla_golden.engine import suite
from xla_golden.errors import UsageError
from xla_golden.reports import formats, terminal
from xla_golden.verdict.result import Result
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
    if not (names := {key: _environments.listed(texts) for key, texts in given.items() if texts}):
        raise UsageError("Name the builds to check, as in: --tensorflow 2.21.0,nightly")
    settings = options.settings_with(timeout=timeout, hlo=hlo.value)
    platforms = _builds.platforms_by_compiler(settings, names, platform or (), config or ())
    chosen = {
        (compiler, found.label): found.for_platforms(platforms[compiler])
        for compiler in names
        for found in map(functools.partial(_environments.named, compiler), names[compiler])
    }.values()
    results: list[Result] = []
    with output.progress_bar() as progress, contextlib.ExitStack() as stack:
        pythons = {}
        for done, each in enumerate(chosen):
            progress(f"Installing {each}", done, len(chosen))
            traces = any(platform.traces for platform in platforms[each.compiler])
            packages = _builds.packages(settings, each.compiler, traces, extras or ())
            pythons[each] = stack.enter_context(_environments.python_for(each, packages))
        for done, (each, python) in enumerate(pythons.items()):
            progress(f"Checking under {each}", done, len(chosen))
            own = [platform.name for platform in platforms[each.compiler]]
            request = options.request_of(cases, tag, own, config, jobs)
            check = functools.partial(suite.run, settings, request)
            run = _builds.call(python, each, check, progress)
            results += [replace(r, platform=f"{r.platform}@{each.label}") for r in run.results]
    output.show(terminal.render_table(results).rstrip())
    files.write(formats.of_run(Run(tuple(results))))
    output.finish(Run(tuple(results)))
