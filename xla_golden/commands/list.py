"""`list` and `show`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.backends import registry
from xla_golden.cases import selection
from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands.show import golden_view
from xla_golden.engine.runner import Runner
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.reports.text import printable
from xla_golden.store.folder import GOLDEN, REFUSAL, Folder
from xla_golden.store.golden_file import read_golden


def list_cases(
    cases: options.Cases = None,
    tag: options.Tags = None,
    platform: options.Platforms = None,
    config: options.Configs = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    json_file: options.Json = None,
) -> None:
    """List the cases that `check` would take with these options, with their tags."""
    settings = options.settings_with(timeout=timeout)
    traced = any(
        registry.platform_named(name, settings).traces for name in platform or settings.platforms
    )
    with Runner(settings) as runner:
        listings = runner.cases(traced)
    if not listings:
        raise UsageError(f"There is no case in {settings.models if traced else settings.goldens}.")
    rows = []
    chosen = options.selection_of(cases, tag).apply(listings)
    width = max(len(each.id) for each in chosen)
    for each in chosen:
        folder = Folder(settings.goldens / each.id)
        state = (
            "no reference"
            if folder.has(REFUSAL)
            else "recorded"
            if folder.has(GOLDEN)
            else "not recorded"
        )
        tags = each.declarations.tags
        rows.append({"case": each.id, "tags": tags, "golden": state, "error": each.error or None})
        rest = f"error: {each.error}" if each.error else f"{state:12}  {' '.join(tags)}"
        output.show(printable(f"{each.id:{width}}  {rest}".rstrip()))
    if json_file:
        output.write(json_file, json.dumps({"schema": 1, "cases": rows}, indent=2) + "\n")
    raise typer.Exit(int(any(each.error for each in chosen)))


def show(
    cases: Annotated[list[str], typer.Argument(help="Ids, prefixes or globs; or .h5 files.")],
    hlo: Annotated[bool, typer.Option("--hlo", help="Print the lowered HLO instead.")] = False,
) -> None:
    """Print what goldens hold: data, outputs, budgets and findings."""
    files = [Path(case) for case in cases if case.endswith(".h5") or Path(case).is_file()]
    for file in files:
        _show_file(file, hlo)
    if patterns := [case for case in cases if Path(case) not in files]:
        settings = options.settings_with()
        for each in options.selection_of(patterns, None).apply(
            selection.listed_in_goldens(settings)
        ):
            folder = Folder(settings.goldens / each.id)
            output.show(printable(f"case: {each.id}"))
            if refusal := folder.refusal():
                output.show(golden_view.render_refusal(refusal))
            if folder.has(GOLDEN):
                _show_file(folder.path / GOLDEN, hlo)


def _show_file(path: Path, hlo: bool) -> None:
    try:
        golden = read_golden(path)
    except BadGoldenError as error:
        raise UsageError(f"{path.parent}: {error}") from error
    output.show(printable(golden.hlo.rstrip()) if hlo else golden_view.render(golden))
