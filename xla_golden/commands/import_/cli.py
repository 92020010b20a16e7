"""`import`."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from xla_golden.commands import _options as options
from xla_golden.commands import _output as output
from xla_golden.commands._progress import progress_bar
from xla_golden.commands.import_ import run, sources, writing
from xla_golden.commands.import_.sources import Left
from xla_golden.commands.init import project
from xla_golden.errors import UsageError, suggestion


def command(
    paths: Annotated[
        list[Path], typer.Argument(help="HLO or StableHLO files, folders of them, or XLA's dumps.")
    ],
    name: Annotated[
        str | None, typer.Option(help="Put all cases in one file of this name.")
    ] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Tag the cases.")] = None,
    config: Annotated[str | None, typer.Option(help="A config that the cases need.")] = None,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also name each by-product of a dump.")
    ] = False,
) -> None:
    """Make cases of HLO and StableHLO files, and of --xla_dump_to folders. Overwrites nothing."""
    settings = options.settings_with(timeout=timeout)
    if config and config not in (known := settings.all_configs):
        raise UsageError(f"There is no config '{config}'. {suggestion(config, known)}")
    with progress_bar() as progress:
        taken, left = run.sort_out(settings, paths, jobs, progress)
    given = {"tags": tags, "config": config}
    code = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in given.items() if v)
    cases = writing.write(settings, taken, name, code)
    lines = []
    for case, each in cases.items():
        lines.append(f"took  {case}, from {_place(each.source.file, each.source.module)}")
        if each.unsharded:
            lines.append("      with sharded=False. Without that, it runs only on pjrt platforms.")
        if each.failure:
            lines.append(f"      with optimized={each.optimized}. Otherwise {each.failure}")
    lines += _left(left, verbose)
    files = {each.source.file for each in taken}
    unused = {each.file for each in left} - files
    lines.append(
        f"Took {_counted(len(cases), 'module')} from {_counted(len(files), 'file')}, "
        f"and left {_counted(len(unused), 'file')}."
    )
    output.show("\n".join(lines))
    if not cases:
        raise UsageError("There is no module to make a case of.")
    try:
        project.set_up(settings)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from error
    output.show("Next, run: xla-golden record")


def _left(left: Sequence[Left], verbose: bool) -> Iterator[str]:
    """A dump has hundreds of by-products, so those are counted by folder."""
    by_products = defaultdict(list)
    for each in left:
        if each.reason == sources.BY_PRODUCT and not verbose:
            nested = sources.is_dumped(each.file.parent)
            by_products[each.file.parents[nested]].append(each)
        else:
            yield f"left  {_place(each.file, each.module)}: {each.reason}"
    for folder, files in by_products.items():
        place = f"{_counted(len(files), 'file')} in {os.path.relpath(folder)}"
        yield f"left  {place}: each is {sources.BY_PRODUCT}. --verbose names them."


def _place(file: Path, module: int | None) -> str:
    return os.path.relpath(file) + ("" if module is None else f", module {module}")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
