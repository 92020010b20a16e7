"""One case's folder under `goldens/`."""

import contextlib
import errno
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.cases.paths import files_under
from xla_golden.errors import BadGoldenError, CaseError, NewerFormatError, UsageError
from xla_golden.store import golden_file
from xla_golden.store.golden import FailedRecord, Golden
from xla_golden.verdict.result import FileChange

GOLDEN = "golden.h5"
LOWERED = "lowered.hlo"
FAILED_RECORD = "no-reference.json"
#: Ends the name of a file that says which elements a declared fault covers.
KNOWN_SUFFIX = ".known.json"
_PARTIAL = ".partial"
#: Only the names that `commit` writes, since users may keep other files among the goldens.
_PARTIAL_NAME = re.compile(r"\.(golden\.h5|no-reference\.json|.+\.hlo|.+\.known\.json)\.partial")
#: It exists only while a commit runs.
_LOCK = ".xla-golden.lock"

T = TypeVar("T")


class UnusableFolderError(CaseError):
    """One case's files cannot be written where its id puts them. Other cases are not affected."""


def file_stem(target: str, config: str) -> str:
    """Returns how the names of a target's files start."""
    return target if config == "default" else f"{target}.{config}"


def json_text(fields: Mapping[str, object]) -> str:
    return json.dumps({"format_version": 1, **fields}, indent=2, ensure_ascii=False) + "\n"


def failed_record_text(failed: FailedRecord) -> str:
    finding = golden_file.stored_fields(failed.finding)
    return json_text(
        {
            "finding": finding,
            "compiler": failed.compiler,
            "fingerprints": dict(failed.fingerprints),
            "declarations": failed.declarations.stored(),
        }
    )


def case_ids(goldens: Path) -> list[str]:
    """Lists the folders that hold any file of ours, so that a case outlives the loss of one."""
    folders = {path.parent for path in files_under(goldens)} if goldens.is_dir() else set()
    used = (each for each in folders - {goldens} if Folder(each).is_used())
    return sorted(folder.relative_to(goldens).as_posix() for folder in used)


def clear_partial_files(goldens: Path) -> None:
    """Removes the half-written files of a `record` that was killed. A running one keeps its own."""
    for path, _, names in os.walk(goldens):
        if Path(path) != goldens and (_LOCK in names or any(map(_PARTIAL_NAME.fullmatch, names))):
            with contextlib.suppress(UsageError):
                Folder(Path(path)).commit({})


@dataclass(frozen=True)
class Folder:
    path: Path

    def has(self, name: str) -> bool:
        return os.path.exists(self.path / name)  # noqa: PTH110 (pathlib raises for a long name)

    def is_used(self) -> bool:
        return any(self.own_files())

    def golden(self) -> Golden | None:
        return golden_file.read_golden(self.path / GOLDEN) if self.has(GOLDEN) else None

    def failed_record(self) -> FailedRecord | None:
        """Returns why the last `record` failed, if it did. A golden beside that is outdated."""
        return self.read_json(FAILED_RECORD, FailedRecord)

    def declarations(self) -> Declarations | None:
        """Returns those of the last record; None if its files are gone."""
        if failed := self.failed_record():
            return failed.declarations
        return golden_file.read_declarations(self.path / GOLDEN) if self.has(GOLDEN) else None

    def first_line(self) -> bytes | None:
        """Returns the notes of `lowered.hlo`. Every check asks for them, so no more is read."""
        with contextlib.suppress(OSError), (self.path / LOWERED).open("rb") as file:
            return file.readline(200)
        return None

    def lowered_text(self) -> str:
        """Returns the text of `lowered.hlo`; nothing if there is none."""
        return (self.path / LOWERED).read_text("utf-8", "replace") if self.has(LOWERED) else ""

    def has_data(self) -> bool:
        """False for a case that was recorded as one that only compiles."""
        return b" data=none" not in (self.first_line() or b"")

    def seed(self) -> str:
        """Returns the golden's seed; nothing if it has none, is absent or is damaged."""
        with contextlib.suppress(BadGoldenError):
            return golden_file.read_seed(self.path / GOLDEN)
        return ""

    def require_known_format(self) -> None:
        """Raises `NewerFormatError` if a file is from a later release. A damaged one is no bar."""
        for name in filter(self.has, (GOLDEN, FAILED_RECORD, *self.names(KNOWN_SUFFIX))):
            try:
                if name == GOLDEN:
                    golden_file.read_declarations(self.path / name)
                else:
                    self.read_json(name, dict)
            except NewerFormatError:
                raise
            except BadGoldenError:
                continue

    def read_json(self, name: str, kind: type[T]) -> T | None:
        if not self.has(name):
            return None
        try:
            stored = json.loads((self.path / name).read_bytes())
            golden_file.require_known_format(self.path / name, stored["format_version"], newest=1)
            return msgspec.convert(stored, kind)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise _unreadable(name, error) from error

    def snapshot(self, name: str) -> hlo.Snapshot | None:
        if not self.has(name):
            return None
        try:
            return hlo.Snapshot.parse((self.path / name).read_bytes().decode())
        except (OSError, ValueError) as error:
            raise _unreadable(name, error) from error

    def names(self, suffix: str) -> list[str]:
        found = self.path.glob(f"*{suffix}") if self.has(".") else ()
        return sorted(path.name for path in found if path.is_file())

    def draft_in(self, scratch: Path) -> "Draft":
        """Returns a folder that starts with links to these files, and can be changed freely."""
        names = tuple(name for name in self.names("") if not name.startswith("."))
        try:
            (draft := Draft(scratch / self.path.name, self, names)).reset()
        except OSError as error:
            raise self._unwritable(error) from error
        return draft

    def commit(self, files: Mapping[str, Path | None]) -> dict[str, FileChange]:
        """Copies the files in, or removes those that are None. Returns the changes.

        All are written aside and then renamed, so each is old or new and whole, and a reader needs
        no lock. The lock keeps two commits from mixing.
        """
        from filelock import FileLock  # slow to import, and a check has no need of it

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / _LOCK, mode=0o666):
                try:
                    changes = {name: self._stage(name, source) for name, source in files.items()}
                    for name, change in changes.items():
                        if change == "removed":
                            (self.path / name).unlink()
                        elif change != "unchanged":
                            self._partial(name).replace(self.path / name)
                finally:
                    for each in self.names(_PARTIAL):  # also those of a killed record
                        if _PARTIAL_NAME.fullmatch(each):
                            (self.path / each).unlink()
                    (self.path / _LOCK).unlink()  # filelock makes a waiter start again
        except OSError as error:
            raise self._unwritable(error) from error
        finally:
            with contextlib.suppress(OSError):  # it removes only empty folders
                os.removedirs(self.path)
        return {name: change for name, change in changes.items() if change != "unchanged"}

    def remove(self) -> dict[str, FileChange]:
        """Deletes our own files, and the folders that this leaves empty."""
        self.require_known_format()
        return self.commit(dict.fromkeys(self.own_files()))

    def own_files(self) -> Iterator[str]:
        yield from filter(self.has, (GOLDEN, FAILED_RECORD, LOWERED))
        yield from self.names(KNOWN_SUFFIX)
        for name in self.names(".hlo"):
            with contextlib.suppress(BadGoldenError):
                if (snapshot := self.snapshot(name)) and "program" in snapshot.notes:
                    yield name

    def _unwritable(self, error: OSError) -> UsageError | UnusableFolderError:
        cause = f"Cannot write to {self.path}: {error.strerror or error}."
        if error.errno in (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL):
            return UnusableFolderError(f"{cause} Give the case a shorter, plain name.")
        if error.errno in (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ELOOP):
            above = (each for each in (self.path, *self.path.parents) if os.path.lexists(each))
            blocker = error.filename2 or error.filename if self.path.is_dir() else next(above)
            return UnusableFolderError(f"{cause} Move {blocker} out of the way.")
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Make the folder writable"
        return UsageError(f"{cause} Its files are whole. {remedy}, then record again.")

    def _partial(self, name: str) -> Path:
        return self.path / f".{name}{_PARTIAL}"

    def _stage(self, name: str, source: Path | None) -> FileChange:
        existed = self.has(name)
        if source is None:
            return "removed" if existed else "unchanged"
        if existed and source.read_bytes() == (self.path / name).read_bytes():
            return "unchanged"
        shutil.copyfile(source, self._partial(name))
        with self._partial(name).open("rb") as written:
            os.fsync(written.fileno())
        return "changed" if existed else "added"


@dataclass(frozen=True)
class Draft(Folder):
    """A temporary copy of a case's folder. Workers write only here, since they may be killed."""

    original: Folder
    #: The files that the original had.
    linked: tuple[str, ...]

    def reset(self) -> None:
        """Forgets all its changes."""
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir()
        for name in self.linked:
            (self.path / name).symlink_to((self.original.path / name).absolute())

    def write(self, name: str, content: str | Golden | None) -> None:
        """Replaces a file in one step, or with None removes it."""
        try:
            if content is None:
                (self.path / name).unlink(missing_ok=True)
                return
            if isinstance(content, Golden):
                golden_file.write_golden(self._partial(name), content)
            else:
                self._partial(name).write_bytes(content.encode())
            self._partial(name).replace(self.path / name)
        except (OSError, RuntimeError) as error:  # HDF5 raises either
            cause = os.strerror(number) if (number := getattr(error, "errno", None)) else error
            raise UsageError(
                f"Cannot write {name} in the temporary folder: {cause}. No golden was changed "
                "by it. Free some space there, or set TMPDIR."
            ) from error

    def commit_to_original(self) -> dict[str, FileChange]:
        """Makes all its changes in the case's own folder, together. Returns them."""
        paths = (self.path / name for name in self.names("") if not name.startswith("."))
        files: dict[str, Path | None] = {each.name: each for each in paths if not each.is_symlink()}
        files |= {name: None for name in self.linked if not os.path.lexists(self.path / name)}
        return self.original.commit(files) if files else {}


def _unreadable(name: str, error: Exception) -> BadGoldenError:
    # `record` keeps such a file, so that it cannot excuse a fault that has spread.
    first = "delete it and " if name.endswith(KNOWN_SUFFIX) else ""
    return BadGoldenError(
        f"{name} cannot be read: {error}. Restore it from git, or {first}record the case again."
    )
