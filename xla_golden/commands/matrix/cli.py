"""`doctor` and `matrix`."""

import json
import textwrap
from dataclasses import asdict, replace
from typing import Annotated

import typer

from xla_golden.backends import flags
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands import check as running
from xla_golden.commands import doctor as doctoring
from xla_golden.commands.matrix import run as versioned
from xla_golden.engine import setups
from xla_golden.errors import UsageError
from xla_golden.reports import json_report, table
from xla_golden.reports.text import printable
from xla_golden.verdict.result import Result


def doctor(
    platform: Annotated[
        list[str] | None,
        typer.Option("--platform", help="Only these, and exit with 2 unless all of them work."),
    ] = None,
    json_file: options.Json = None,
) -> None:
    """Say which platforms this machine can run, and what the others need."""
    output.clear(json_file)
    with output.progress_bar() as progress:
        found = doctoring.examine(options.settings_with(), tuple(platform or ()), progress)
    width = max(len(each.platform) for each in found)
    for each in found:
        head, _, rest = _described(each).partition("\n")
        output.show(printable(f"{each.platform:{width}}  {head}"))
        if rest:
            output.show(printable(textwrap.indent(rest, "    ")))
    if given := flags.user_flags():
        output.show(printable(f"Note: XLA_FLAGS={given}"))
    if json_file:
        rows = [{**asdict(each), "available": each.target is not None} for each in found]
        output.write(json_file, json.dumps({"schema": 1, "platforms": rows}, indent=2) + "\n")
    raise typer.Exit(2 if platform and not all(each.target for each in found) else 0)


def _described(diagnosis: doctoring.Diagnosis) -> str:
    if not (target := diagnosis.target):
        return f"no   {diagnosis.problem}"
    facts = [target.compiler, f"{target.precision} precision" if target.runs else "compiles only"]
    return "yes  " + ", ".join([*facts, *([f"target {target.name}"] if target.name else [])])


def matrix(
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
        running.HloMode, typer.Option(help="Whether an HLO change fails, warns or is ignored.")
    ] = running.HloMode.warn,
    json_file: options.Json = None,
    junit_file: options.Junit = None,
) -> None:
    """Check the goldens under several TensorFlow versions, in cached environments."""
    versions = versioned.versions_in(tensorflow)
    repeated = {"tag": tag, "platform": _in_tensorflow(platform, config), "config": config}
    arguments = [f"--{name}={each}" for name, given in repeated.items() for each in given or ()]
    single = {"jobs": jobs, "timeout": timeout, "hlo": hlo.value}
    arguments += [f"--{name}={given}" for name, given in single.items() if given]
    output.clear(json_file, junit_file)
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
    running.finish(results, json_file, junit_file)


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
