"""What git knows about stored files. Nothing here changes a repository."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from xla_golden.errors import UsageError

#: They describe the hook's repository, and would mislead git in another folder or a submodule.
_SET_FOR_HOOKS = "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"


@dataclass(frozen=True)
class IgnoreRule:
    #: The file that has the rule, as git names it, and the line in it.
    file: str
    line: int
    pattern: str

    def __str__(self) -> str:
        return f"`{self.pattern}` in {self.file}, line {self.line}"


def run(folder: Path, *arguments: str, given: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    """Runs git in the folder, with `given` as its input. It never fetches."""
    inherited = {k: v for k, v in os.environ.items() if k not in _SET_FOR_HOOKS}
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=inherited | {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1"},
            input=given,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise UsageError(f"Cannot run git: {error.strerror}. Install it, on the PATH.") from error


def answer(folder: Path, *arguments: str, given: bytes = b"") -> str:
    """Returns git's output; nothing if git fails, as outside a repository, or is not installed."""
    try:
        done = run(folder, *arguments, given=given)
    except UsageError:
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def nearest_folder(path: Path) -> Path:
    """Returns the path, or the nearest folder above it that exists, where git can run."""
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def top_of(path: Path) -> Path | None:
    """Returns the top of the working tree that holds the path."""
    top = answer(nearest_folder(path.resolve()), "rev-parse", "--show-toplevel")
    return Path(top) if top else None


def ignored(folder: Path, names: Iterable[str]) -> dict[str, IgnoreRule]:
    """Returns the rule for each of the folder's files that `git add` would leave out.

    The files need not exist. Those that git tracks already are never left out.
    """
    start = nearest_folder(folder := folder.resolve())
    paths = {f"./{folder.relative_to(start).as_posix()}/{name}": name for name in names}
    given = b"".join(os.fsencode(path) + b"\0" for path in paths)
    fields = answer(start, "check-ignore", "--verbose", "-z", "--stdin", given=given).split("\0")
    return {
        paths[path]: IgnoreRule(file, int(line), pattern)
        for file, line, pattern, path in zip(*[iter(fields)] * 4, strict=False)
        if not pattern.startswith("!")
    }


def moved_from(folder: Path, name: str) -> str | None:
    """Returns where under the folder this very file was first committed, if it is gone there."""
    if not (blob := answer(folder, "hash-object", "--", name)):
        return None
    only_names = "--format=", "--name-only", "--relative", "--no-renames", "--diff-filter=AM", "-z"
    found = answer(folder, "log", f"--find-object={blob}", *only_names, "--", ".").split("\0")[:-1]
    return found[-1] if found and not (folder / found[-1]).exists() else None
