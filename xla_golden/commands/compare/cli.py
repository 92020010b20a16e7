"""`compare`."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.backends import registry
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._builds import calls, environments, survey
from xla_golden.commands._builds import options as builds
from xla_golden.commands.compare import comparison, report, sides
from xla_golden.engine import suite
from xla_golden.errors import UsageError
from xla_golden.reports import document_text, html, markdown
from xla_golden.verdict import judge

_PAIR = typer.Option(metavar="A[,B]", help="One for both sides, or before and after.")


def command(
    cases: options.Cases = None,
    config: Annotated[list[str] | None, _PAIR] = None,
    platform: Annotated[list[str] | None, _PAIR] = None,
    tensorflow: builds.TensorFlows = None,
    jaxlib: builds.Jaxlibs = None,
    tag: options.Tags = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    extras: builds.Extras = None,
    json_file: options.Json = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
) -> None:
    """Compare two configs, platforms or builds: what broke, which HLO changed, and the costs."""
    settings = options.settings_with(timeout=timeout)
    survey.refuse_user_flags("compare")
    given = {"config": config, "platform": platform, "tensorflow": tensorflow, "jaxlib": jaxlib}
    both = sides.named(settings, given)
    output.clear(json_file, html_file, markdown_file)
    request = options.request_of(cases, tag, None, None, jobs)
    with output.progress_bar() as progress:
        before, after = _surveys(settings, request, both, extras or (), progress)
        compared = []
        for done, (case, seen) in enumerate(after.cases.items()):
            progress("Comparing", done, len(after.cases))
            compared.append(comparison.of_case(before.cases[case], seen))
    reasons = dict.fromkeys(each.uncounted for each in (before, after) if each.uncounted)
    notes = [f"FLOPs and bytes accessed were not counted. {each}" for each in reasons]
    found = report.Report(*both, compared, notes)
    page = report.document(found)
    output.show(document_text.render(page))
    if json_file:
        output.write(json_file, report.render_json(found))
    if html_file:
        output.write(html_file, html.render_document(page), "html")
    if markdown_file:
        output.write(markdown_file, markdown.render_document(page), "markdown")
    if any(each.outcome is comparison.Outcome.FAIL for each in compared):
        raise typer.Exit(1)
    if reason := judge.why_incomplete([each.after.result for each in compared]):
        raise UsageError(reason)
    if not any(each.compared or each.went or each.came for each in compared):
        raise UsageError("No case gave optimized HLO on both sides, so nothing was compared.")


def _surveys(
    settings: Settings,
    request: suite.Request,
    both: Sequence[sides.Side],
    extras: Sequence[str],
    progress: suite.Progress,
) -> list[survey.Survey]:
    """Installs both builds first, so that a bad one is found before any case is compiled."""
    with contextlib.ExitStack() as stack:
        pythons = {side: Path(sys.executable) for side in both}
        for side in both:
            if side.build:
                progress(f"Installing {side.build}", 0, 0)
                traces = registry.platform_named(side.platform, settings).traces
                packages = builds.packages(settings, side.build.compiler, traces, extras)
                pythons[side] = stack.enter_context(environments.python_for(side.build, packages))
        found = []
        for side in both:
            progress(f"Compiling on {side}", 0, 0)
            own = replace(request, platforms=(side.platform,), configs=(side.config,))
            job = functools.partial(survey.survey, settings, own, True)
            found.append(calls.call(pythons[side], side, job, progress))
    if lonely := sorted(found[0].cases.keys() ^ found[1].cases.keys()):
        side = both[lonely[0] in found[0].cases]
        broken = (seen.summary() for each in found for seen in each.cases.values() if seen.broken)
        raise UsageError(
            f"On {side} there is no case {lonely[0]}. Record it, leave it out, or give --with "
            f"what its file imports. {next(broken, '')}"
        )
    return found
