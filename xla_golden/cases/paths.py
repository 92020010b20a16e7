"""Paths that a case file gives."""

import os
import sys
from pathlib import Path


def beside_caller(path: str | os.PathLike[str]) -> Path:
    """For a public function: the path beside the file that called it, if that exists."""
    beside = Path(sys._getframe(2).f_code.co_filename).parent / path
    return beside if beside.exists() else Path(path)
