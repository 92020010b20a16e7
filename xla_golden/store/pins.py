"""Weights that stay in the model's own file.

Keras and SavedModel files hold each array's bytes as they are, so a pin is a place in a file, and
a replay reads it without TensorFlow.
"""

import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from xla_golden.errors import StaleGoldenError, UnsupportedError
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Pin
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest
from xla_golden.store.golden import Golden

#: Smaller arrays cost less to store than to find.
_SMALLEST = 1024
_PROBE = 4096


def pins_in(model: Path, weights: Arrays) -> dict[str, Pin]:
    """Those of the weights whose bytes are in the file, or in a file of the folder."""
    pins: dict[str, Pin] = {}
    files = [model] if model.is_file() else sorted(p for p in model.rglob("*") if p.is_file())
    for file in (each for each in files if each.stat().st_size >= _SMALLEST):
        with (
            file.open("rb") as opened,
            mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as content,
        ):
            for name, array in weights.items():
                wanted = name not in pins and array.nbytes >= _SMALLEST
                if wanted and (offset := _find(content, dtypes.raw_bytes(array))) >= 0:
                    pins[name] = Pin(
                        file.name, offset, array.shape, array.dtype.name, digest(array)
                    )
    return pins


def with_pinned_weights(golden: Golden, root: Path) -> Golden:
    """Reads them from the file of that name in the project, or in XLA_GOLDEN_WEIGHTS."""
    pins, weights = golden.data.pins, dict(golden.data.weights)
    for file in sorted({pin.file for pin in pins.values()}):
        own = {name: pin for name, pin in pins.items() if pin.file == file}
        candidates = list(_files_named(file, root))
        for candidate in candidates:
            read = {name: _read(candidate, pin) for name, pin in own.items()}
            weights |= {name: array for name, array in read.items() if array is not None}
        if not candidates:
            raise UnsupportedError(
                f"its weights are in the model's own file, {file}, and no such file is in the "
                "project or in the folder XLA_GOLDEN_WEIGHTS"
            )
        if changed := sorted(own.keys() - weights.keys()):
            raise StaleGoldenError(
                f"the weight '{changed[0]}' in {file} is not the recorded one. Restore that file, "
                "or record the case again with TensorFlow."
            )
    return replace(golden, data=replace(golden.data, weights=weights))


def _find(content: mmap.mmap, wanted: memoryview) -> int:
    start, probe = 0, wanted[:_PROBE]
    for _ in range(64):  # a run of zeros matches at every byte, and compresses well anyway
        offset = content.find(probe, start)
        if offset < 0 or content[offset : offset + len(wanted)] == wanted:
            return offset
        start = offset + 1
    return -1


def _files_named(name: str, root: Path) -> Iterator[Path]:
    for top in filter(None, (os.environ.get("XLA_GOLDEN_WEIGHTS"), str(root))):
        for folder, folders, files in os.walk(top):
            folders[:] = [each for each in folders if each[0] != "." and each != "site-packages"]
            if name in files and Path(folder, name).is_file():
                yield Path(folder, name)


def _read(file: Path, pin: Pin) -> Array | None:
    dtype, count = dtypes.resolve(pin.dtype), math.prod(pin.shape)
    size = count * dtype.itemsize
    if not 0 <= pin.offset <= pin.offset + size <= file.stat().st_size:
        return None
    array = np.fromfile(file, np.uint8, size, offset=pin.offset).view(dtype).reshape(pin.shape)
    return array if digest(array) == pin.digest else None
