"""The goldens of a git revision, through submodules and Git LFS, paired with those on disk."""

import contextlib
import hashlib
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from xla_golden.cases.paths import SNAPSHOT_SUFFIX
from xla_golden.cases.settings_file import load_settings
from xla_golden.errors import UsageError
from xla_golden.store import git
from xla_golden.store.folder import FAILED_RECORD, GOLDEN, KNOWN_SUFFIX, Folder
from xla_golden.workers import temporary

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\r?\noid sha256:([0-9a-f]{64})\r?\n")
#: Only a file this small can be such a pointer.
_POINTER_BYTES = 1024
_SUBMODULE_MODE = "160000"
#: For `git ls-files`: the files of `xla_snapshot` that are neither tracked nor ignored.
_UNTRACKED = "--others", "--exclude-standard", "--", f"*{SNAPSHOT_SUFFIX}/*"


@dataclass(frozen=True)
class Blob:
    """One file of a revision."""

    #: The top of the working tree, which may be a submodule's, and the commit there.
    repository: Path
    commit: str
    id: str

    def is_at(self, path: Path) -> bool:
        """Whether the file on disk has these very bytes."""
        return _digest(path, "sha1" if len(self.id) == 40 else "sha256", as_blob=True) == self.id

    def copy_to(self, path: Path) -> str:
        """Writes the file, and returns its SHA-256.

        For a Git LFS pointer that is the content's, which is written only if it is on this machine.
        """
        done = git.run(self.repository, "cat-file", "blob", self.id)
        if done.returncode:
            raise UsageError(
                f"Git cannot read {path.name} at {self.commit[:10]}: {_complaint(done.stderr)} "
                "If this is a partial clone, fetch that revision in full."
            )
        content = done.stdout
        if len(content) >= _POINTER_BYTES or not (pointer := _LFS_POINTER.match(content)):
            path.write_bytes(content)
            return hashlib.sha256(content).hexdigest()
        oid = pointer[1].decode()
        home = self.repository / git.answer(self.repository, "rev-parse", "--git-common-dir")
        storage = home / (git.answer(self.repository, "config", "--path", "lfs.storage") or "lfs")
        stored = storage / "objects" / oid[:2] / oid[2:4] / oid
        path.write_bytes(stored.read_bytes() if stored.is_file() else content)
        return oid

    @property
    def lfs_fetch(self) -> str:
        """Returns the command that fetches what a Git LFS pointer stands for."""
        return f"{_git_in(self.repository)} lfs fetch origin {self.commit}"


@dataclass
class Revision:
    """The files under the goldens' folder, and in every folder that `xla_snapshot` wrote."""

    commit: str
    #: By absolute path, as are the others.
    blobs: dict[Path, Blob] = field(default_factory=dict)
    #: The files that the next commit would hold.
    tracked: set[Path] = field(default_factory=set)
    #: Files of `xla_snapshot` that git neither tracks nor ignores.
    untracked: set[Path] = field(default_factory=set)
    #: Submodules that have changed, and could not be looked into.
    unread: list[Path] = field(default_factory=list)

    def holds(self, path: Path) -> bool:
        """Whether the file on disk is the revision's, byte for byte."""
        return path in self.blobs and self.blobs[path].is_at(path)


def is_lfs_pointer(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(_LFS_POINTER.match(file.read(_POINTER_BYTES)))
    return False


def sha256_of(path: Path) -> str:
    return _digest(path, "sha256")


def open_revision(root: Path, goldens: Path, name: str) -> Revision:
    """`name` is a revision of the project at `root`. Both paths are resolved."""
    own, of_goldens = git.top_of(root), git.top_of(goldens)
    if of_goldens is None or own in list(_superprojects(of_goldens)):
        of_goldens = own
    if of_goldens is None:
        raise UsageError(_why_no_repository(goldens))
    revision = Revision(_commit(of_goldens, name))
    _add(revision, of_goldens, revision.commit, goldens)
    # The goldens can be in a repository of their own, with the tests in the project's.
    if own and own != of_goldens and _files(own, "--cached", *_UNTRACKED):
        _add(revision, own, _commit(own, name), goldens)
    return revision


def _superprojects(top: Path) -> Iterator[Path]:
    while above := git.answer(top, "rev-parse", "--show-superproject-working-tree"):
        yield (top := Path(above))


def _add(revision: Revision, top: Path, commit: str | None, goldens: Path) -> None:
    """Adds one repository's files, and its submodules'. A new submodule has no `commit`."""
    prefix = os.path.join(goldens, "")  # noqa: PTH118 (paths are slow, and a repository has many)

    def is_wanted(name: str) -> bool:
        return f"{top}/{name}".startswith(prefix) or f"{SNAPSHOT_SUFFIX}/" in name

    before, now = {}, {}
    for (mode, _, blob), name in _rows(top, "ls-tree", "-r", commit) if commit else ():
        if mode == _SUBMODULE_MODE:
            before[top / name] = blob
        elif commit and is_wanted(name):
            revision.blobs[top / name] = Blob(top, commit, blob)
    for (mode, blob, _), name in _rows(top, "ls-files", "--stage"):
        if mode == _SUBMODULE_MODE:
            now[top / name] = blob
        elif is_wanted(name):
            revision.tracked.add(top / name)
    revision.untracked |= {top / name for name in _files(top, *_UNTRACKED)}
    for place in sorted({*before, *now}):
        if not (lack := _what_a_submodule_lacks(top, place, before.get(place))):
            _add(revision, place, before.get(place), goldens)
        elif place.is_relative_to(goldens) or goldens.is_relative_to(place):
            raise UsageError(f"Goldens are in the submodule {place}, which {lack}")
        elif before.get(place) != now.get(place) or (place / ".git").exists():
            revision.unread.append(place)


def _what_a_submodule_lacks(top: Path, place: Path, commit: str | None) -> str:
    if git.top_of(place) != place:
        if not git.answer(top, "ls-files", "--stage", "--", str(place)).startswith(_SUBMODULE_MODE):
            return "is gone since. Compare with a later revision."
        return f"is not checked out. Run: {_git_in(top)} submodule update --init --recursive"
    if commit and git.run(place, "cat-file", "-e", f"{commit}^{{commit}}").returncode:
        return f"lacks that revision's commit. Run: {_git_in(place)} fetch origin {commit}"
    return ""


def _git_in(folder: Path) -> str:
    """Returns the start of a git command for that repository, from the current folder."""
    here = git.top_of(Path.cwd()) == folder
    return "git" if here else shlex.join(["git", "-C", os.path.relpath(folder)])


def _rows(top: Path, command: str, *arguments: str) -> Iterator[tuple[list[str], str]]:
    for row in _output(top, command, "-z", *arguments).split("\0")[:-1]:
        fields, _, name = row.partition("\t")
        yield fields.split(), name


def _files(top: Path, *arguments: str) -> list[str]:
    return _output(top, "ls-files", "-z", *arguments).split("\0")[:-1]


def _digest(path: Path, name: str, as_blob: bool = False) -> str:
    """Returns nothing for a file that cannot be read."""
    try:
        algorithm = hashlib.new(name, b"blob %d\0" % path.stat().st_size if as_blob else b"")
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: algorithm).hexdigest()
    except OSError:
        return ""


def _why_no_repository(goldens: Path) -> str:
    start = git.nearest_folder(goldens)
    complaint = git.run(start, "rev-parse", "--show-toplevel").stderr
    if any((folder / ".git").exists() for folder in (start, *start.parents)):
        return f"Git cannot work in {start}: {_complaint(complaint)}"
    return (
        f"{goldens} is not in a git repository, so there is no revision to compare with. "
        "Run `git init` and commit the goldens."
    )


def _commit(start: Path, name: str) -> str:
    # In two steps, since a suffix would become part of a search such as `:/text`.
    found = name
    for suffix in ("", "^{commit}"):
        found = git.answer(start, "rev-parse", "--verify", "--end-of-options", found + suffix)
        if not found.isalnum():
            raise UsageError(_why_not(start, name))
    return found


def _why_not(start: Path, name: str) -> str:
    if name.startswith("HEAD") and not git.answer(start, "rev-parse", "--verify", "HEAD"):
        return (
            "This branch has no commit yet, so there is nothing to compare with. "
            "Commit the goldens first."
        )
    if ".." in name:
        remedy = "Give one revision, not a range: it is compared with the files on disk."
    elif git.answer(start, "rev-parse", "--is-shallow-repository") == "true":
        remedy = "This clone is shallow: fetch the revision first, or run `git fetch --unshallow`."
    else:
        remedy = "Give a branch, a tag or a commit, as `git log` shows them."
    return f"Git knows no commit '{name}'. {remedy}"


def _output(start: Path, *arguments: str) -> str:
    done = git.run(start, *arguments)
    if done.returncode:
        raise UsageError(f"`git {arguments[0]}` failed in {start}: {_complaint(done.stderr)}")
    return os.fsdecode(done.stdout)


def _complaint(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip(".") + "."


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


def find_cases(root: Path, goldens: Path, revision: Revision) -> list[CaseFiles]:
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
