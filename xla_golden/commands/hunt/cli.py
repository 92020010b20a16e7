"""The `hunt` command, and its report."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from xla_golden.cases.case import Listing
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.explain.cli import load_tools
from xla_golden.commands.hunt.faults import Fault, Triage
from xla_golden.commands.hunt.search import Search
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.reports import json_report
from xla_golden.reports.text import counted
from xla_golden.store.folder import GOLDEN, Folder
from xla_golden.workers import resources

#: A variant compiles in well under a second.
_SECONDS_TO_HANG = 20.0


def command(
    cases: options.Cases = None,
    minutes: Annotated[float, typer.Option(min=0, help="How long to make variants.")] = 10,
    programs: Annotated[
        int | None, typer.Option(min=1, help="End after so many variants, if that comes first.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same variants.")] = 0,
    folder: Annotated[Path, typer.Option("--output", help="The folder for reproducers.")] = Path(
        "xla-hunt"
    ),
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = _SECONDS_TO_HANG,
    json_file: options.Json = None,
) -> None:
    """Check variants of the goldens' programs, and write a reproducer for each fault of XLA's."""
    output.clear(json_file)
    output.refuse_goldens(folder)
    settings = options.settings_with(timeout=timeout)
    request, interrupted = options.request_of(cases, tag, platform, config, jobs), False
    with Runner(settings) as runner, output.progress_bar() as progress:
        progress("Starting", 0, 0)
        recorded = listing.cases(runner, from_models=False)
        chosen = _with_programs(settings, request.selection.apply(recorded))
        setups = suite.setups_for(runner, request)
        with output.writing(folder):
            folder.mkdir(exist_ok=True)
        progress("Loading the interpreter and the HLO tools (their first use builds them)", 0, 0)
        runner.require_interpreter()
        load_tools(runner)
        search = Search(Triage(runner, recorded, folder.absolute()), chosen, setups, seed)
        try:
            search.run(60 * minutes, programs, jobs or resources.workers(), progress)
        except KeyboardInterrupt:
            interrupted = True
    output.show("\n".join(_lines(search)))
    if json_file:
        output.write(json_file, json_report.dumps(_fields(search)))
    if not search.programs and not interrupted:
        raise UsageError("No variant was judged. Give it more --minutes, or other cases.")
    raise typer.Exit(130 if interrupted else int(any(not e.known for e in search.triage.faults)))


def _with_programs(settings: Settings, cases: list[Listing]) -> list[Listing]:
    for each in (each for each in cases if each.error):
        raise UsageError(f"{each.id}: {each.error}")
    if found := [each for each in cases if Folder(settings.goldens / each.id).has(GOLDEN)]:
        return found
    raise UsageError("None of these cases has a golden to start from. Record one.")


def _lines(search: Search) -> Iterator[str]:
    faults = sorted(search.triage.faults, key=lambda each: not each.known)
    for fault in faults:
        signs, found = fault.cause.signs, fault.cause.found
        where = f"[{fault.platform}{', on several devices' * signs.is_partitioned}]"
        seen = counted(fault.variants, "variant")
        if fault.known:
            yield f"known  {signs.kind} {where}, as {fault.case} declares ({seen})"
            yield f"       {fault.known.reason}"
            continue
        ops = ", ".join(signs.ops) or "any op"
        yield f"\nnew    {signs.kind} in {ops} {where}, from {fault.case} ({seen})"
        rows = {
            "": "\n".join(fault.message.splitlines()[:2])[:300],
            "Pass: ": found.pass_name,
            "Workaround: XLA_FLAGS=": found.workaround,
            "Report: ": (path := _path(fault)) and f"{path}/report.md",
        }
        yield from (textwrap.indent(name + text, " " * 7) for name, text in rows.items() if text)
    new = sum(not each.known for each in faults)
    yield (
        f"\n{counted(search.programs, 'variant')} of {counted(len(search.cases), 'golden')}: "
        f"{counted(new, 'new fault')}, {len(faults) - new} known."
    )
    for message, count in search.troubles.most_common(3):
        yield f"{counted(count, 'variant')} got no verdict: {message}."
    if count := search.triage.unconfirmed:
        yield f"{counted(count, 'variant')} failed once, which a fresh process did not confirm."


def _path(fault: Fault) -> str | None:
    """None for a module that cannot be written as text."""
    file = fault.cause.found.reproducer
    return str(Path(file).parent) if file else None


def _fields(search: Search) -> dict[str, Any]:
    def row(fault: Fault) -> dict[str, Any]:
        return {
            "case": fault.case,
            "kind": fault.cause.signs.kind,
            "path": _path(fault),
            "platform": fault.platform,
            "ops": fault.cause.signs.ops,
            "variants": fault.variants,
            "message": fault.message,
            "pass": fault.cause.found.pass_name,
            "workaround": fault.cause.found.workaround,
        }

    faults = search.triage.faults
    return {
        "programs": search.programs,
        "seed": search.seed,
        "faults": [row(each) for each in faults if not each.known],
        "known": [row(each) for each in faults if each.known],
        "unconfirmed": search.triage.unconfirmed,
        "unjudged": search.troubles.total(),
    }
