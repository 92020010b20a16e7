"""The goldens of a git revision, beside those on disk. Changes nothing in the repository."""

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xla_golden.errors import UsageError

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\r?\noid sha256:([0-9a-f]{64})\r?\n")
#: Only a file this small can be such a pointer.
_POINTER_BYTES = 1024


@dataclass(frozen=True)
class Revision:
    commit: str
    #: Where git runs: the goldens' folder, or the nearest one above it that exists.
    start: Path
    #: Each file's object id, by its path under the goldens' folder.
    blobs: Mapping[str, str]
    #: The files that the next commit would hold.
    tracked: frozenset[str]

    def holds(self, name: str, path: Path) -> bool:
        """Whether the file on disk is the revision's, byte for byte."""
        if name not in self.blobs:
            return False
        algorithm = hashlib.new("sha1" if len(self.commit) == 40 else "sha256")
        try:
            algorithm.update(b"blob %d\0" % path.stat().st_size)
            with path.open("rb") as file:
                return hashlib.file_digest(file, lambda: algorithm).hexdigest() == self.blobs[name]
        except OSError:
            return False

    def read(self, name: str) -> bytes:
        """A Git LFS pointer is followed only if its content is on this machine."""
        done = _git(self.start, "cat-file", "blob", self.blobs[name])
        if done.returncode:
            raise UsageError(
                f"Git cannot read {name} at {self.commit[:10]}: {_complaint(done)} "
                "If this is a partial clone, fetch that revision in full."
            )
        if len(done.stdout) < _POINTER_BYTES and (pointer := _LFS_POINTER.match(done.stdout)):
            oid = pointer[1].decode()
            home = _output(self.start, "rev-parse", "--git-common-dir").removesuffix("\n")
            content = self.start / home / "lfs" / "objects" / oid[:2] / oid[2:4] / oid
            if content.is_file():
                return content.read_bytes()
        return done.stdout


def open_revision(goldens: Path, name: str) -> Revision:
    goldens = goldens.resolve()
    start = next(folder for folder in (goldens, *goldens.parents) if folder.is_dir())
    inside = _git(start, "rev-parse", "--show-toplevel")
    if inside.returncode:
        if b"not a git repository" in inside.stderr:
            raise UsageError(
                f"{goldens} is not in a git repository, so there is no revision to compare with. "
                "Run `git init` and commit the goldens."
            )
        raise UsageError(f"Git cannot work in {start}: {_complaint(inside)}")
    commit = _commit(start, name)
    prefix = "" if start == goldens else goldens.relative_to(start).as_posix() + "/"
    blobs = {}
    for row in _output(start, "ls-tree", "-r", "-z", commit, "--", prefix or ".").split("\0")[:-1]:
        fields, _, path = row.partition("\t")
        _, kind, blob = fields.split()
        if kind == "blob":
            blobs[path.removeprefix(prefix)] = blob
    tracked = _output(start, "ls-files", "-z", "--", prefix or ".").split("\0")[:-1]
    return Revision(commit, start, blobs, frozenset(path.removeprefix(prefix) for path in tracked))


def _commit(start: Path, name: str) -> str:
    # In two steps, since a suffix would become part of a search such as `:/text`.
    found = name
    for suffix in ("", "^{commit}"):
        done = _git(start, "rev-parse", "--verify", "--quiet", "--end-of-options", found + suffix)
        found = done.stdout.decode().strip()
        if done.returncode or not found.isalnum():
            raise UsageError(_why_not(start, name))
    return found


def _why_not(start: Path, name: str) -> str:
    if name.startswith("HEAD") and _git(start, "rev-parse", "--verify", "-q", "HEAD").returncode:
        return (
            "This branch has no commit yet, so there is nothing to compare with. "
            "Commit the goldens first."
        )
    if ".." in name:
        remedy = "Give one revision, not a range: it is compared with the files on disk."
    elif _output(start, "rev-parse", "--is-shallow-repository").strip() == "true":
        remedy = "This clone is shallow: fetch the revision first, or run `git fetch --unshallow`."
    else:
        remedy = "Give a branch, a tag or a commit, as `git log` shows them."
    return f"Git knows no commit '{name}'. {remedy}"


def _output(start: Path, *arguments: str) -> str:
    done = _git(start, *arguments)
    if done.returncode:
        raise UsageError(f"`git {arguments[0]}` failed in {start}: {_complaint(done)}")
    return os.fsdecode(done.stdout)


def _complaint(done: "subprocess.CompletedProcess[bytes]") -> str:
    return done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip(".") + "."


def _git(start: Path, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    # A hook's GIT_DIR would make git take `start` for the top of the working tree.
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    settings = {"LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1"}
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=start,
            env=inherited | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise UsageError(f"Cannot run git: {error.strerror}. Install it, on the PATH.") from error
