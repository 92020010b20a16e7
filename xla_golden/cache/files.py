"""The cache's files. One that is damaged or cannot be written only makes a run slower."""

import contextlib
import hashlib
import os
import time
import uuid
from pathlib import Path

import platformdirs

_KEPT_SECONDS = 30 * 24 * 3600
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    """Returns the folder of everything that xla-golden caches."""
    return Path(os.environ.get("XLA_GOLDEN_CACHE") or platformdirs.user_cache_path("xla-golden"))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def read(name: str) -> bytes | None:
    """Returns what `write` was given under this name; None if that is gone or damaged."""
    try:
        stored = _path(name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        _path(name).touch()
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == _checksum(name, content) else None


def write(name: str, content: bytes) -> None:
    """Replaces the file in one step, so that several runs can share the cache."""
    partial = _path(f"{uuid.uuid4().hex}.partial")
    with contextlib.suppress(OSError):
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(name, content) + content)
            partial.replace(_path(name))
        finally:
            partial.unlink(missing_ok=True)


def remove(name: str) -> None:
    with contextlib.suppress(OSError):
        _path(name).unlink()


def remove_unused() -> None:
    """Removes the files that no run has used for a month."""
    with contextlib.suppress(OSError):
        for path in _path("").iterdir():
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()


def _path(name: str) -> Path:
    return cache_folder() / "checks" / name


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
