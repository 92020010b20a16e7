"""A SHA-256 of a whole file, kept inside it, so that damage is seen before HDF5 parses it."""

import hashlib
import mmap
from pathlib import Path

_PREFIX = b"xla-golden-sha256:"
_DIGITS = 64
#: Written first, as an attribute; `seal` then overwrites the zeros in place.
PLACEHOLDER = _PREFIX + b"0" * _DIGITS


def seal(path: Path) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        start = content.find(_PREFIX) + len(_PREFIX)
        content[start : start + _DIGITS] = _digest(content, start)


def is_intact(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = content.find(_PREFIX)
        start = found + len(_PREFIX)
        return found >= 0 and content[start : start + _DIGITS] == _digest(content, start)


def _digest(content: mmap.mmap, start: int) -> bytes:
    """Of everything but the digest's own place."""
    with memoryview(content) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[start + _DIGITS :])
    return digest.hexdigest().encode()
