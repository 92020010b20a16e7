"""The `*.known.json` files: the elements that were wrong when a declared fault was recorded."""

import hashlib
import itertools
import math
from typing import Annotated

import msgspec
import numpy as np

from xla_golden.errors import BadGoldenError
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import digest
from xla_golden.store.folder import Folder, json_text
from xla_golden.store.golden import Golden

#: Positions in the flattened output, such as "0-3 17". "-1" is the output as a whole.
_Ranges = Annotated[str, msgspec.Meta(pattern=r"^((-1|\d{1,18}(-\d{1,18})?)( |$))*$")]


class _File(msgspec.Struct):
    #: A digest of the program and the data on which the fault was seen.
    seen_on: str
    wrong_elements: dict[str, _Ranges]


def read(folder: Folder, name: str, golden: Golden) -> dict[str, Array]:
    """Returns the positions by output. A file from another program or other data gives none."""
    stored = folder.read_json(name, _File)
    if stored is None or stored.seen_on != _identity(golden):
        return {}
    size = max(math.prod(values.shape) for values in golden.outputs.values())
    return {output: _positions(name, text, size) for output, text in stored.wrong_elements.items()}


def text_of(wrong: Arrays, golden: Golden) -> str:
    ranges = {output: _ranges(positions) for output, positions in sorted(wrong.items())}
    return json_text({"seen_on": _identity(golden), "wrong_elements": ranges})


def _identity(golden: Golden) -> str:
    digests = {name: pin.digest for name, pin in golden.data.pins.items()}
    digests |= {name: digest(a) for name, a in golden.data.arrays.items() if name not in digests}
    # A position in a sketch means something else than it did in format 2.
    layout = sum(e.length for e in golden.sketches.values() if e.levels is not None)
    seen_on = f"{golden.hlo}{sorted(digests.items())}{layout or ''}"
    return hashlib.sha256(seen_on.encode()).hexdigest()[:16]


def _ranges(positions: Array) -> str:
    runs = np.split(positions, np.flatnonzero((np.diff(positions) > 1) | (positions[:-1] < 0)) + 1)
    return " ".join(
        f"{run[0]}-{run[-1]}" if run.size > 1 else str(run[0]) for run in runs if run.size
    )


def _positions(name: str, text: str, size: int) -> Array:
    bounds = [[-1] if word == "-1" else list(map(int, word.split("-"))) for word in text.split()]
    if any(each[-1] >= size for each in bounds):
        raise BadGoldenError(f"{name} names elements that no output has. Delete it, and record.")
    ranges = (range(each[0], each[-1] + 1) for each in bounds)
    return np.fromiter(itertools.chain.from_iterable(ranges), np.int64)
