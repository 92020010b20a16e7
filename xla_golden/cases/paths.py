"""Paths that a case file gives, and the walk through a project's folders."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from xla_golden.errors import UsageError

#: Ends the name of a folder that `xla_snapshot` writes.
SNAPSHOT_SUFFIX = ".xla"


def beside_caller(path: str | os.PathLike[str]) -> Path:
    """For a public function: the path beside the file that called it, if that exists."""
    beside = Path(sys._getframe(2).f_code.co_filename).parent / path
    return beside if beside.exists() else Path(path)


def files_under(top: Path) -> Iterator[Path]:
    """Yields every file, through symbolic links too, leaving out hidden files and folders.

    What cannot be looked into is an error, since the cases in it would vanish unseen.
    """

    def refuse(error: OSError) -> NoReturn:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Mend or remove it.")

    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        above = {each.resolve() for each in (Path(folder), *Path(folder).parents)}
        folders[:] = [n for n in folders if n[0] != "." and Path(folder, n).resolve() not in above]
        for path in (Path(folder, name) for name in files if name[0] != "."):
            may_be_a_folder = not re.fullmatch(r"\.[A-Za-z]\w*", path.suffix)
            if may_be_a_folder and not path.exists():
                raise UsageError(f"The link {path} leads nowhere. Mend or remove it.")
            yield path


def from_text(path: str) -> Path:
    return Path(path)
