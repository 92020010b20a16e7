"""One case's folder under `goldens/`."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from xla_golden import hlo
from xla_golden.cases.declarations import Declarations
from xla_golden.errors import BadGoldenError, UsageError
from xla_golden.store.golden import Golden, Refusal
from xla_golden.store.golden_file import read_declarations, read_golden, stored_fields
from xla_golden.verdict.finding import Finding
from xla_golden.verdict.result import FileChange

GOLDEN = "golden.h5"
LOWERED = "lowered.hlo"
REFUSAL = "no-reference.json"
_PARTIAL = ".partial"

#: A file's new text, a finished file to copy, or None to remove it.
Content = str | Path | None


def snapshot_name(target: str, config: str) -> str:
    return f"{target}.hlo" if config == "default" else f"{target}.{config}.hlo"


def refusal_text(refusal: Refusal) -> str:
    fields = {
        "finding": stored_fields(refusal.finding),
        "declarations": asdict(refusal.declarations),
    }
    return json.dumps({"format_version": 1, **fields}, indent=2, ensure_ascii=False) + "\n"


def case_ids(goldens: Path) -> list[str]:
    """The cases that have a golden, or a record of why not."""
    folders = {path.parent for name in (GOLDEN, REFUSAL) for path in goldens.rglob(name)}
    return sorted(folder.relative_to(goldens).as_posix() for folder in folders - {goldens})


@dataclass(frozen=True)
class Folder:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def golden(self) -> Golden | None:
        return read_golden(self.path / GOLDEN) if self.has(GOLDEN) else None

    def refusal(self) -> Refusal | None:
        """Why the last `record` failed. A golden beside it is outdated until shown otherwise."""
        if not self.has(REFUSAL):
            return None
        try:
            stored = json.loads((self.path / REFUSAL).read_text("utf-8-sig"))
            if stored["format_version"] != 1:
                raise ValueError("it is from a newer xla-golden")
            declarations = Declarations.from_json(stored["declarations"])
            return Refusal(Finding(**stored["finding"]), declarations)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise BadGoldenError(
                f"{REFUSAL} cannot be read: {error}. Restore it from git, or record the case again."
            ) from error

    def declarations(self) -> Declarations:
        refusal = self.refusal()
        return refusal.declarations if refusal else read_declarations(self.path / GOLDEN)

    def snapshot(self, name: str) -> hlo.Snapshot | None:
        if not self.has(name):
            return None
        try:
            return hlo.Snapshot.parse((self.path / name).read_bytes().decode())
        except (OSError, ValueError) as error:
            raise BadGoldenError(
                f"{name} cannot be read: {error}. Restore it from git, or record the case again."
            ) from error

    def snapshot_names(self) -> list[str]:
        return sorted(path.name for path in self.path.glob("*.hlo") if path.is_file())

    def commit(self, files: Mapping[str, Content]) -> dict[str, FileChange]:
        """Writes all the files aside, then renames them, so that each is old or new and whole."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._locked():
                changes = {name: self._stage(name, content) for name, content in files.items()}
                for name, change in changes.items():
                    if change == "removed":
                        (self.path / name).unlink()
                    elif change != "unchanged":
                        self._partial(name).replace(self.path / name)
        except OSError as error:
            raise UsageError(
                f"Cannot write to {self.path}: {error.strerror or error}. Its files are whole. "
                "Free some space or make the folder writable, then record again."
            ) from error
        return {
            name: change for name, change in changes.items() if files[name] or change != "unchanged"
        }

    def remove(self, root: Path) -> dict[str, FileChange]:
        """Deletes our own files, and the folders up to `root` that this leaves empty."""
        ours = [GOLDEN, REFUSAL, *(name for name in self.snapshot_names() if self._is_ours(name))]
        changes = self.commit(dict.fromkeys(ours))
        for folder in (self.path, *self.path.parents):
            if folder == root or any(folder.iterdir()):
                break
            folder.rmdir()
        return changes

    def _is_ours(self, name: str) -> bool:
        with contextlib.suppress(BadGoldenError):
            snapshot = self.snapshot(name)
            return snapshot is not None and "program" in snapshot.notes
        return False

    def _partial(self, name: str) -> Path:
        return self.path / f".{name}{_PARTIAL}"

    def _stage(self, name: str, content: Content) -> FileChange:
        existed = self.has(name)
        if content is None:
            return "removed" if existed else "unchanged"
        if isinstance(content, str):
            if existed and (self.path / name).read_bytes() == content.encode():
                return "unchanged"
            self._partial(name).write_bytes(content.encode())
        else:
            shutil.copyfile(content, self._partial(name))
        with self._partial(name).open("rb") as written:
            os.fsync(written.fileno())
        return "changed" if existed else "added"

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps two records from mixing their files, and clears what a killed one left."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # not every network file system can lock
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._clear_partials()
            yield
        finally:
            self._clear_partials()
            os.close(descriptor)

    def _clear_partials(self) -> None:
        for leftover in self.path.glob(f".*{_PARTIAL}"):
            leftover.unlink()
