"""`matrix`."""

from dataclasses import replace
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.matrix import run as versioned
from xla_golden.engine import setups
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, table
from xla_golden.verdict.result import Result
from xla_golden.verdict.runs import Run


def command(
    tensorflow: Annotated[
        list[str], typer.Option("--tensorflow", help="Versions, such as 2.19.1,2.22.0.")
    ],
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    extras: Annotated[
        list[str] | None,
        typer.Option("--with", help="A further package that the cases import. Repeatable."),
    ] = None,
    hlo: Annotated[
        options.HloMode, typer.Option(help="Whether an HLO change fails, warns or is ignored.")
    ] = options.HloMode.warn,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
) -> None:
    """Check the goldens under several TensorFlow versions, in cached environments."""
    versions = versioned.versions_in(tensorflow)
    repeated = {"tag": tag, "platform": _in_tensorflow(platform, config), "config": config}
    arguments = [f"--{name}={each}" for name, given in repeated.items() for each in given or ()]
    single = {"jobs": jobs, "timeout": timeout, "hlo": hlo.value}
    arguments += [f"--{name}={given}" for name, given in single.items() if given]
    files = output.ResultFiles(json_file, junit_file)
    results: list[Result] = []
    with output.progress_bar() as progress:
        pythons = {}
        for done, version in enumerate(versions):
            progress(f"Installing TensorFlow {version}", done, len(versions))
            pythons[version] = versioned.python_for(version, extras or ())
        for done, (version, python) in enumerate(pythons.items()):
            progress(f"Checking under TensorFlow {version}", done, len(versions))
            content = versioned.check_with(python, version, [*arguments, "--", *(cases or ())])
            for result in json_report.parse(content, f"The answer of {version}").results:
                results.append(replace(result, platform=f"{result.platform}@{version}"))
    output.show(table.render(results).rstrip())
    files.write(Run(tuple(results)))
    output.finish(Run(tuple(results)))


def _in_tensorflow(platforms: list[str] | None, configs: list[str] | None) -> list[str]:
    """Finds a misspelling before any download. JAX's platforms do not change with TensorFlow."""
    pairs = setups.pairs(options.settings_with(), platforms or (), configs or ())
    asked = {each.name: each.traces or each.name == "interpreter" for each, _ in pairs}
    if platforms and (others := [name for name, depends in asked.items() if not depends]):
        raise UsageError(
            f"Platform '{others[0]}' does not use TensorFlow, so its version changes nothing. "
            "Use `check` for it."
        )
    return [name for name, depends in asked.items() if depends] or ["cpu"]
