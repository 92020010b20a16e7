"""Finds each case's files, at the revision and on disk, and follows a case that has moved."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from xla_golden.cases.paths import SNAPSHOT_SUFFIX
from xla_golden.cases.settings_file import load_settings
from xla_golden.commands.diff.revision import Blob, Revision, sha256_of
from xla_golden.errors import UsageError
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, Folder
from xla_golden.workers import temporary


@dataclass(frozen=True)
class CaseFiles:
    #: The case's id or, for `xla_snapshot`, its folder's path from the project's root.
    name: str
    folder: Folder
    #: By file name, at the revision.
    had: dict[str, Blob]
    #: The names of its files on disk.
    has: set[str]
    #: Its name at the revision, if that was another.
    was: str = ""


def is_stored_file(path: Path) -> bool:
    return path.name in (GOLDEN, FAILED_RECORD) or path.name.endswith((".hlo", KNOWN_SUFFIX))


def find(root: Path, goldens: Path, revision: Revision) -> list[CaseFiles]:
    """Lists the cases under `goldens`, and the project's `xla_snapshot` folders."""
    known = {path.parent for path in (*revision.blobs, *revision.tracked, *revision.untracked)}
    snapshots = {each for each in known if each.suffix == SNAPSHOT_SUFFIX and _is_in(each, root)}
    on_disk = {*goldens.rglob("*"), *(path for each in snapshots for path in each.glob("*"))}
    had, has = _by_folder(revision.blobs), _by_folder(filter(Path.is_file, on_disk))
    cases = [
        CaseFiles(
            os.path.relpath(folder, goldens if goldens in folder.parents else root),
            Folder(folder),
            {name: revision.blobs[folder / name] for name in had[folder]},
            has[folder],
        )
        for folder in {*had, *has}
        if goldens in folder.parents or folder in snapshots
    ]
    return sorted(_with_moves(sorted(cases, key=lambda each: each.name)), key=lambda e: e.name)


def _is_in(folder: Path, root: Path) -> bool:
    """Whether the folder is the project's. Tests may lie outside it, if in no other project."""
    try:
        return folder.is_relative_to(root) or load_settings(folder).root == folder
    except UsageError:  # in another project's settings
        return False


def _by_folder(paths: Iterable[Path]) -> dict[Path, set[str]]:
    names = defaultdict(set)
    for path in filter(is_stored_file, paths):
        names[path.parent].add(path.name)
    return names


def _with_moves(cases: list[CaseFiles]) -> Iterable[CaseFiles]:
    """Makes one case of a removed and an added one whose goldens have the same bytes or seed."""
    by_name = {each.name: each for each in cases}
    added = [each for each in cases if not each.had]
    old = {each.name: _marks_at_the_revision(each) for each in cases if added and not each.has}
    new = {each.name: _marks_on_disk(each) for each in added if old}
    for kind in range(2):
        waiting = defaultdict(list)
        for name, marks in old.items():
            waiting[marks[kind]].append(name)
        for name, marks in list(new.items()):
            if marks[kind] and waiting[marks[kind]]:
                was = waiting[marks[kind]].pop(0)
                by_name[name] = replace(by_name[name], had=by_name.pop(was).had, was=was)
                del old[was], new[name]
    return by_name.values()


def _marks_at_the_revision(case: CaseFiles) -> tuple[str, str]:
    """Returns the digest of what its record wrote, and its seed."""
    if (name := _record_in(case.had)) is None:
        return "", ""
    with temporary.folder() as scratch:
        digest = case.had[name].copy_to(scratch / name)
        return digest, Folder(scratch).seed() or case.name


def _marks_on_disk(case: CaseFiles) -> tuple[str, str]:
    name = _record_in(case.has)
    return (sha256_of(case.folder.path / name), case.folder.seed()) if name else ("", "")


def _record_in(names: Iterable[str]) -> str | None:
    return next((name for name in (GOLDEN, FAILED_RECORD) if name in names), None)
