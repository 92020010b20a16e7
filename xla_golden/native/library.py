"""The Python side of reply.h: calls into a binding, through ctypes."""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xla_golden.errors import UsageError
from xla_golden.native import messages
from xla_golden.native.build import ensure_built
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import proto

POINTER, INT, TEXT = ctypes.c_void_p, ctypes.c_int64, ctypes.c_char_p
_ACCESSORS: dict[str, tuple[Any, list[Any]]] = {
    "xg_error": (TEXT, [POINTER]),
    "xg_number": (ctypes.c_double, [POINTER, INT]),
    "xg_bytes": (POINTER, [POINTER, POINTER]),
    "xg_array": (POINTER, [POINTER, INT, POINTER]),
    "xg_free": (None, [POINTER]),
}
_MAX_RANK = 254  # TensorFlow's

#: Makes the exception for a message of XLA's.
Failure = Callable[[str], Exception]


@dataclass(frozen=True)
class Reply:
    library: ctypes.CDLL
    handle: int

    def number(self, index: int) -> int:
        return int(self.library.xg_number(self.handle, index))

    def content(self) -> bytes:
        size = INT()
        address = self.library.xg_bytes(self.handle, ctypes.byref(size))
        return bytes(_memory(address, size.value))

    def arrays(self) -> list[Array]:
        found: list[Array] = []
        header = (INT * (2 + _MAX_RANK))()
        while address := self.library.xg_array(self.handle, len(found), header):
            dtype, shape = proto.numpy_dtype(header[0]), header[2 : 2 + header[1]]
            memory = _memory(address, math.prod(shape) * dtype.itemsize)
            found.append(np.frombuffer(memory, np.uint8).copy().view(dtype).reshape(shape))
        return found


class Library:
    """A binding. Each function takes a string of bytes first; `signatures` has the rest."""

    def __init__(self, source: Path, signatures: Mapping[str, list[Any]], failure: Failure) -> None:
        path, self._failure = ensure_built(source), failure
        try:
            self._loaded = ctypes.CDLL(str(path))
        except OSError as error:
            raise UsageError(f"Cannot load the {source.stem}: {error}. Delete {path}.") from error
        own = {key: (POINTER, [TEXT, INT, *rest]) for key, rest in signatures.items()}
        for key, (result, arguments) in (own | _ACCESSORS).items():
            function = getattr(self._loaded, key)
            function.restype, function.argtypes = result, arguments

    @contextlib.contextmanager
    def call(
        self, name: str, content: bytes, *rest: Any, failure: Failure | None = None
    ) -> Iterator[Reply]:
        handle = getattr(self._loaded, name)(content, len(content), *rest)
        try:
            if error := self._loaded.xg_error(handle):
                cause = messages.summary(RuntimeError(error.decode(errors="replace")))
                raise (failure or self._failure)(cause)
            yield Reply(self._loaded, handle)
        finally:
            self._loaded.xg_free(handle)


@contextlib.contextmanager
def buffers(module: proto.Module, arguments: Sequence[Array], failure: Failure) -> Iterator[Any]:
    """The arguments' addresses, once it is certain that XLA will not read past them."""
    arrays = [dtypes.plain(argument) for argument in arguments]
    given = [(array.dtype, list(array.shape)) for array in arrays]
    wanted = [
        (proto.numpy_dtype(each.shape.element_type), list(each.shape.dimensions))
        for each in proto.parameters(proto.entry(module))
    ]
    if given != wanted:
        raise failure(f"the module takes {wanted}, and was given {given}")
    yield (POINTER * len(arrays))(*(array.ctypes.data for array in arrays))


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address))
