"""Finds a project's cases, and picks the ones that a command was asked for."""

import fnmatch
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from xla_golden.cases.case import Listing
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.importing import id_prefix
from xla_golden.cases.settings import Settings
from xla_golden.errors import BadGoldenError, UsageError, suggestion
from xla_golden.store.folder import Folder, case_ids
from xla_golden.workers.client import Pool
from xla_golden.workers.protocol import Job


@dataclass(frozen=True)
class Selection:
    """Cases that match any pattern and have any tag; an empty list does not narrow."""

    patterns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()

    def matches(self, case_id: str) -> bool:
        return not self.patterns or any(_matches(p, case_id, [case_id]) for p in self.patterns)

    def apply(self, listings: Sequence[Listing]) -> list[Listing]:
        """A file that did not load is picked whenever a wanted case might be in it."""
        ids = [each.id for each in listings]
        broken = [each for each in listings if each.error]
        picked = set() if self.patterns else set(ids)
        for pattern in self.patterns:
            found = {case_id for case_id in ids if _matches(pattern, case_id, ids)}
            found |= {each.id for each in broken if _may_hold(each.id, pattern)}
            if not found:
                raise UsageError(f"No case matches '{pattern}'. {suggestion(pattern, ids)}")
            picked |= found
        known_tags = {tag for each in listings for tag in each.declarations.tags}
        for tag in self.tags:
            if tag not in known_tags and not broken:
                raise UsageError(f"No case has the tag '{tag}'. {suggestion(tag, known_tags)}")
        chosen = [
            each
            for each in listings
            if each.id in picked
            and (each.error or not self.tags or set(self.tags) & set(each.declarations.tags))
        ]
        if not chosen:
            raise UsageError("No case has both one of those names and one of those tags.")
        return chosen


def _matches(pattern: str, case_id: str, ids: Sequence[str]) -> bool:
    """A whole id means that case alone; anything else is a prefix or a glob."""
    if pattern in ids:
        return case_id == pattern
    return case_id.startswith(pattern) or fnmatch.fnmatchcase(case_id, pattern)


def _may_hold(prefix: str, pattern: str) -> bool:
    return pattern.startswith((f"{prefix}/", "*", "?", "["))


def require_models(settings: Settings) -> None:
    if not settings.models.is_dir():
        raise UsageError(
            f"There is no folder {settings.models}. Put case files there, or set `models` in "
            "[tool.xla-golden]."
        )


def _files_under(top: Path) -> Iterator[Path]:
    """Through symbolic links too, but not round in a circle."""
    for folder, folders, files in os.walk(top, followlinks=True):
        above = {each.resolve() for each in (Path(folder), *Path(folder).parents)}
        folders[:] = [name for name in folders if Path(folder, name).resolve() not in above]
        yield from (Path(folder, name) for name in files)


def case_files(settings: Settings) -> list[str]:
    files = (
        path.relative_to(settings.models)
        for path in _files_under(settings.models)
        if path.suffix == ".py"
    )
    return sorted(
        file.as_posix()
        for file in files
        if file.name != "conftest.py" and not any(part[0] in "_." for part in file.parts)
    )


def listed_in_models(settings: Settings, pool: Pool) -> list[Listing]:
    """Imports the case files in a worker. One that kills it costs only its own cases."""
    require_models(settings)
    listings: list[Listing] = []
    files = case_files(settings)
    while files:
        outcome = pool.run(Job("xla_golden.cases.importing:list_cases", (settings, files)))
        listings += [listing for found in outcome.events for listing in found]
        files = files[len(outcome.events) :]
        if outcome.death and files:
            file, death = files.pop(0), outcome.death
            listings.append(
                Listing(id_prefix(file), Declarations(), file, death.message, death.detail)
            )
    return _refuse_twins(listings) if _ignores_case(settings.models) else listings


def listed_in_goldens(settings: Settings) -> list[Listing]:
    """For a replay. A golden that cannot be read is listed, so that its check can say so."""
    listings = []
    for case_id in case_ids(settings.goldens):
        try:
            listings.append(Listing(case_id, Folder(settings.goldens / case_id).declarations()))
        except BadGoldenError as error:
            listings.append(Listing(case_id, Declarations(), error=str(error)))
    return listings


def unused_goldens(settings: Settings, listings: Sequence[Listing]) -> list[str]:
    """The goldens that no case claims, apart from those of files that did not load."""
    claimed = {each.id for each in listings}
    unknown = tuple(f"{each.id}/" for each in listings if each.error)
    return [i for i in case_ids(settings.goldens) if i not in claimed and not i.startswith(unknown)]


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
