"""`bench`: picks the cases, races each, and holds it against the baseline."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from xla_golden.backends import flags
from xla_golden.cases.case import Listing
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.bench import measurements, race, report, sides
from xla_golden.commands.bench.measurements import FEWEST_ROUNDS, Bench, CaseBench
from xla_golden.commands.bench.race import Race
from xla_golden.engine import listing, suite
from xla_golden.engine.runner import Runner
from xla_golden.errors import UsageError
from xla_golden.reports import terminal
from xla_golden.store.folder import FAILED_RECORD, Folder
from xla_golden.verdict.finding import FATAL_KINDS
from xla_golden.workers import resources

_MOST_RACES = 3
_GONE = "it is in the baseline, and there is no such case now. Measure a new baseline."


@dataclass(frozen=True)
class Method:
    #: Empty means those of the baseline, or else all that are installed.
    runtimes: tuple[str, ...] = ()
    threads: int | None = None
    rounds: int = 50
    baseline: Bench | None = None
    #: As a share.
    max_slowdown: float = sides.MAX_SLOWDOWN


def bench(
    settings: Settings,
    request: suite.Request,
    method: Method,
    progress: suite.Progress = suite.no_progress,
) -> Bench:
    threads, old = _threads(method), method.baseline
    wanted, notes = race.chosen_runtimes(settings, request, method.runtimes, old)
    with Runner(settings) as runner:
        progress("Starting", 0, 0)
        entrants = race.start_entrants(runner, wanted)
        listings = listing.cases(
            runner, any(each.platform.traces for each, _ in wanted), request.selection
        )
        chosen, results = request.selection.apply(listings), list[CaseBench]()
        if old and request.selection == Selection():
            ids = {each.case for each in old.results}
            chosen = [each for each in listings if each.id in ids]
            gone = sorted(ids - {each.id for each in chosen})
            results += [CaseBench(case, error=_GONE) for case in gone]
            if others := len(listings) - len(chosen):
                notes.append(f"Cases that are not in the baseline, and were not timed: {others}.")
        total = len(results) + len(chosen)

        def say(doing: str) -> None:
            progress(doing, len(results), total)

        contest = Race(runner, entrants, threads, method.rounds, say)
        for case in chosen:
            results.append(_case(contest, case, method))
    if any(not runtime.platform.traces for runtime, _ in wanted):
        notes.append("PJRT runs the golden's stored module, whatever the model is now.")
    machine = _machine()
    notes += _differences(old, machine) if old else ()
    return Bench(threads, tuple(results), machine, tuple(notes), has_baseline=old is not None)


def _case(race: Race, case: Listing, method: Method) -> CaseBench:
    if case.error:
        return CaseBench(case.id, error=case.error)
    earlier = method.baseline.results if method.baseline else ()
    old = next((each for each in earlier if each.case == case.id), CaseBench(case.id))
    gated = [each.blank.label for each in race.entrants if each.runtime.kind == "xla"]
    failed = Folder(race.runner.settings.goldens / case.id).has(FAILED_RECORD)
    if failed and not any(each.kind in FATAL_KINDS for each in case.declarations.known):
        return CaseBench(case.id, error="it has no reference, and does not declare why")
    races: list[CaseBench] = []
    while not races or (len(races) < _MOST_RACES and not measurements.settled(races)):
        new = CaseBench(case.id, skipped="it has no reference") if failed else race.run(case)
        changes = (
            measurements.against_baseline(new, old, gated, method.max_slowdown)
            if method.baseline
            else ()
        )
        races.append(replace(new, changes=changes))
    return measurements.combined(races)


def _threads(method: Method) -> int:
    cores, old = resources.cores(), method.baseline
    threads = method.threads or (old.threads if old else cores)
    if old and threads != old.threads:
        raise UsageError(
            f"The baseline was measured with --threads {old.threads}, so its times say nothing "
            f"about {threads}. Leave --threads out, or measure the baseline again."
        )
    if threads > cores:
        raise UsageError(
            f"{threads} threads need as many cores, and there are {cores}. Measure "
            f"{'the baseline ' if old else ''}with --threads {cores} or fewer."
        )
    return threads


def _machine() -> dict[str, str]:
    named = re.search(r"^(?:model name|CPU part)\s*: (.*)", resources.processor_description(), re.M)
    return {
        "processor": named[1] if named else "unknown",
        "architecture": os.uname().machine,
        "numpy": np.__version__,
        "flags": " ".join(flags.affecting_code(flags.user_flags())),
    }


def _differences(old: Bench, machine: dict[str, str]) -> Iterator[str]:
    for key, what in (("processor", "processor"), ("numpy", "NumPy"), ("flags", "XLA_FLAGS")):
        if (before := old.machine.get(key, "")) != machine[key]:
            yield f"The baseline's {what} was {before or 'empty'}, which can itself move a ratio."


def command(
    cases: options.Cases = None,
    tag: options.Tags = None,
    runtime: Annotated[
        list[str] | None,
        typer.Option(
            help="eager, function, xla, pjrt-cpu, litert, onnxruntime, iree and others. "
            "Repeatable. By default, all that are installed for the CPU."
        ),
    ] = None,
    platform: Annotated[
        list[str] | None, typer.Option(help="Only this platform's runtimes. Repeatable.")
    ] = None,
    config: options.Configs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="For every runtime. By default, one a core.")
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=FEWEST_ROUNDS, help="More give narrower intervals.")
    ] = Method.rounds,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's --json file. A slow-down of XLA fails.")
    ] = None,
    max_slowdown: Annotated[
        float, typer.Option(min=1, help="The percentage that --baseline still allows.")
    ] = 100 * Method.max_slowdown,
    timeout: options.Timeout = None,
    json_file: options.Json = None,
    html_file: options.Html = None,
    markdown_file: options.Markdown = None,
) -> None:
    """Measure compile time, run time and memory, beside other runtimes."""
    paths = {"json": json_file, "html": html_file, "markdown": markdown_file}
    if baseline and baseline.resolve() in [file.resolve() for file in paths.values() if file]:
        raise UsageError(f"{baseline} is the baseline. Write this run to another file.")
    files = output.ReportFiles(**paths)
    settings = options.settings_with(timeout=timeout)
    request = options.request_of(cases, tag, platform, config)
    old = report.parse(output.read(baseline), str(baseline)) if baseline else None
    method = Method(tuple(runtime or ()), threads, rounds, old, max_slowdown / 100)
    with output.progress_bar() as progress:
        measured = bench(settings, request, method, progress)
    output.show(terminal.render_document(report.document(measured)))
    files.write(report.of_bench(measured))
    raise typer.Exit(measurements.exit_status(measured))
