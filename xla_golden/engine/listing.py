"""Lists a project's cases, from its case files or from its goldens."""

import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from xla_golden.backends import registry
from xla_golden.cache.jobs import Key
from xla_golden.cases import importing, selection
from xla_golden.cases.captures import Capture
from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Capacity, Declarations, Known
from xla_golden.cases.expectations import Scope
from xla_golden.cases.selection import Selection
from xla_golden.cases.settings import Settings
from xla_golden.engine import tracing
from xla_golden.engine.runner import Runner, compiler_of
from xla_golden.errors import BadGoldenError, UsageError, suggestion
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, Folder, case_ids
from xla_golden.verdict.finding import Fact, Kind
from xla_golden.workers.protocol import enter_stage
from xla_golden.workers.worker import Cause, Outcome

#: In bytes. No common file system takes more.
_LONGEST_NAME = 255


def cases(
    runner: Runner, from_models: bool = True, wanted: Selection | None = None
) -> list[Listing]:
    """Lists the cases, and raises `UsageError` if there is none.

    Of captures, runs the commands of those that `wanted` may pick from.
    """
    settings = runner.settings
    if not from_models:
        listings = in_goldens(settings)
    else:
        listings = [*in_models(runner), *(e for e in in_captures(runner, wanted) if not e.unused)]
    if listings or (from_models and settings.captures):
        return listings
    raise UsageError(
        f"There is no case in {settings.models}. Write a function with @xg.case there."
        if from_models
        else why_no_golden(settings)
    )


def chosen(runner: Runner, wanted: Selection, from_models: bool) -> list[Listing]:
    return wanted.apply(cases(runner, from_models, wanted))


def in_captures(runner: Runner, wanted: Selection | None = None) -> list[Listing]:
    """Lists their cases and their unused goldens. The command of an unwanted one is not run."""
    settings, listings = runner.settings, []
    for capture in settings.captures.values():
        require_own_ids(settings, capture)
        if wanted is None or wanted.may_pick_from(capture):
            listings += runner.captured(capture).listings
        else:
            listings += as_recorded(settings, capture)
    return [_refuse_unknown_names(each, settings) for each in listings]


def as_recorded(settings: Settings, capture: Capture) -> list[Listing]:
    ids = filter(capture.holds, case_ids(settings.goldens))
    return [Listing(each, capture.declarations_of(each), capture=capture.name) for each in ids]


def require_own_ids(settings: Settings, capture: Capture) -> None:
    if (settings.models / capture.name).is_dir() or (
        settings.models / f"{capture.name}.py"
    ).exists():
        raise UsageError(
            f"The capture '{capture.name}' would share ids with case files. Rename it."
        )


def why_no_golden(settings: Settings) -> str:
    """Says so, and how to record: a platform that only replays writes no golden."""
    platform = "" if settings.default_platforms == ("cpu",) else " --platform cpu"
    return f"There is no golden in {settings.goldens}. Run `xla-golden record{platform}` first."


def in_models(runner: Runner) -> list[Listing]:
    """Imports the case files in a worker. One that kills it costs only its own cases."""
    settings = runner.settings
    selection.require_models(settings)
    listings: list[Listing] = []
    files = selection.case_files(settings)
    while files:
        outcome = _imported(runner, files)
        listings += [listing for found in outcome.events for listing in found]
        files = files[len(outcome.events) :]
        if (death := outcome.death) and files:
            file = files.pop(0)
            prefix = importing.id_prefix(file)
            listings.append(Listing(prefix, Declarations(), file, death.message, death.detail))
    listings = [_refuse_long_name(_refuse_unknown_names(each, settings)) for each in listings]
    return _refuse_twins(listings) if _ignores_case(settings.models) else listings


def in_goldens(settings: Settings) -> list[Listing]:
    """Lists the recorded cases. One whose golden is damaged or gone is listed with that error."""
    listings = []
    for case_id in case_ids(settings.goldens):
        try:
            declared = Folder(settings.goldens / case_id).declarations()
            error = (
                "" if declared else f"{GOLDEN} is gone. Restore it from git, or record the case."
            )
        except BadGoldenError as damage:
            declared, error = None, str(damage)
        listings.append(
            Listing(
                case_id,
                declared or Declarations(),
                error=error,
                capture=settings.capture_of(case_id),
            )
        )
    return listings


def unused(settings: Settings, listings: Sequence[Listing]) -> list[Listing]:
    """Lists the goldens that no case claims, apart from those of captures and broken files."""
    claimed = {(settings.goldens / each.id).resolve() for each in listings}  # links lead anywhere
    unknown = tuple(f"{each.id}/" for each in listings if each.error)
    unknown += tuple(f"{name}/" for name in settings.captures)
    found = []
    for case_id in case_ids(settings.goldens):
        folder, declared = Folder(settings.goldens / case_id), None
        if not case_id.startswith(unknown) and folder.path.resolve() not in claimed:
            with contextlib.suppress(BadGoldenError):
                declared = folder.declarations()
            tags = declared.tags if declared else ()
            found.append(Listing(case_id, Declarations(tags=tags), unused=True))
    return found


def why_unusable(case: Listing, folder: Folder) -> Fact | None:
    """Says why the listing is no case that a worker could check, if it is none."""
    if case.unused:
        # The command names the golden, since `record --prune` alone would record every case too.
        command = shlex.join(["xla-golden", "record", "--prune", case.id])
        remedy = f"If its case has a new id, move its folder there. To remove it, run: {command}"
        message = (
            "the command no longer runs its program" if case.capture else "the golden has no case"
        )
        if case.unreached:
            message = f"the command did not run its program: {case.unreached}"
        return Fact(Kind.UNUSED_GOLDEN, message, remedy=remedy)
    if not case.error:
        return None
    is_there = folder.has(GOLDEN) or folder.has(FAILED_RECORD)
    is_built = case.can_be_built or case.id == case.capture
    kind = Kind.BAD_CASE if is_built else Kind.BAD_GOLDEN if is_there else Kind.MISSING_GOLDEN
    return Fact(kind, case.error, detail=case.traceback)


def _imported(runner: Runner, files: Sequence[str]) -> Outcome[list[Listing]]:
    settings = runner.settings
    job = functools.partial(_import_each, settings, files)
    given = {"the files": files, "the folders": (settings.models, settings.import_paths)}
    platform = registry.for_framework(registry.CPU, runner.framework)
    return runner.remembered(
        platform,
        Key(("list", files[0]), {**compiler_of(platform, ""), **given}),
        lambda: _decisive(runner.pool(platform).run_with_retry(job)),
        is_failure=lambda listings: any(each.error for each in listings),
    )


def _decisive(tries: Sequence[Outcome[list[Listing]]]) -> Outcome[list[Listing]]:
    """Returns the first try, unless that was killed from outside."""
    return tries[-1] if tries[0].death and tries[0].death.cause is Cause.KILLED else tries[0]


def _import_each(settings: Settings, files: Sequence[str]) -> Iterator[list[Listing]]:
    """Stops before a file that may fail only because an earlier one has set JAX up."""
    tracing.prepare_for_case_files()
    for position, file in enumerate(files):
        enter_stage(f"importing {file}")
        with_jax = position > 0 and "jax" in sys.modules
        listings = importing.listings_in(settings, file)
        if with_jax and any(each.error for each in listings):
            return
        yield listings


def _refuse_long_name(listing: Listing) -> Listing:
    if (size := len(os.fsencode(listing.id.rpartition("/")[2]))) <= _LONGEST_NAME:
        return listing
    error = (
        f"its name has {size} bytes, and a folder's can have {_LONGEST_NAME}. Shorten the "
        'function\'s name, or give its params short names: params={"small": value}'
    )
    return replace(listing, error=error)


def _refuse_unknown_names(listing: Listing, settings: Settings) -> Listing:
    """A misspelled limit would never apply, so a fault could never be seen to be fixed, nor a
    rule to be broken.
    """
    error = listing.error or next(_wrong_limits(listing.declarations, settings), "")
    return replace(listing, error=error)


def _wrong_limits(declared: Declarations, settings: Settings) -> Iterator[str]:
    configs = settings.all_configs
    if declared.config and declared.config not in configs:
        name = declared.config
        yield f"it needs the config '{name}', and there is none. {suggestion(name, configs)}"
    elif declared.config and configs[declared.config].devices > 1:
        yield f"config='{declared.config}' sets no flag. Pass it to the command with --config"
    rules: list[Scope] = [*declared.counts, *declared.rules]
    limited: list[Known | Capacity | Scope] = [*declared.known, *declared.capacities, *rules]
    for each in limited:
        what = str(each) if isinstance(each, Scope) else f"xg.{type(each).__name__}"
        for noun, named, choices in (
            ("platform", each.platforms, registry.names(settings)),
            ("config", each.configs, configs),
        ):
            for name in (name.removeprefix("!") for name in named):
                if name not in choices:
                    error = f"its {what} names the {noun} '{name}', and there is none. "
                    yield error + suggestion(name, choices)
    for rule in rules:
        possible = [*configs, *(name for name in rule.configs if name in configs)]
        if not any(
            rule.applies(platform, config, optimizes=platform != registry.INTERPRETER.name)
            for platform in registry.names(settings)
            for config in (["default"] if platform == registry.INTERPRETER.name else possible)
        ):
            yield f"its {rule} applies on no platform under any config; widen its limits"


def _ignores_case(folder: Path) -> bool:
    other = folder.with_name(folder.name.swapcase())
    return other != folder and other.exists() and other.samefile(folder)


def _refuse_twins(listings: list[Listing]) -> list[Listing]:
    """On a file system that ignores case, two such ids would share one golden."""
    first: dict[str, Listing] = {}
    checked = []
    for each in listings:
        twin = first.setdefault(each.id.casefold(), each)
        error = f"its id and '{twin.id}' of {twin.file} differ at most in case; rename one"
        checked.append(each if twin is each else replace(each, error=error))
    return checked
