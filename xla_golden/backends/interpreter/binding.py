"""The Python side of evaluator.cc."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xla_golden.backends.interpreter.build import ensure_built
from xla_golden.errors import NoReferenceError, UsageError, WorkLimitError
from xla_golden.lowering import messages
from xla_golden.numerics import dtypes
from xla_golden.rewrites import proto
from xla_golden.values.lowered import Array

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int64
_MODULE = [ctypes.c_char_p, _INT]
_SIGNATURES = {
    "xg_prepare": (_POINTER, _MODULE),
    "xg_cost": (_POINTER, _MODULE),
    "xg_evaluate": (_POINTER, [*_MODULE, _POINTER, _INT, _INT, _INT, _INT]),
    "xg_error": (ctypes.c_char_p, [_POINTER]),
    "xg_number": (ctypes.c_double, [_POINTER, _INT]),
    "xg_bytes": (_POINTER, [_POINTER, _POINTER]),
    "xg_array": (_POINTER, [_POINTER, _INT, _POINTER]),
    "xg_free": (None, [_POINTER]),
}
_MAX_RANK = 254  # TensorFlow's


@dataclass(frozen=True)
class Noise:
    """How the nudges in a module behave in one run."""

    seed: int = 0
    mirror: bool = False
    flush: bool = False


@dataclass(frozen=True)
class Evaluation:
    results: list[Array]
    #: A count that is roughly nanoseconds, and the same on every machine.
    work: int


@functools.cache
def library() -> ctypes.CDLL:
    path = ensure_built()
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise UsageError(f"Cannot load the interpreter: {error}. Delete {path}.") from error
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def prepare(module: bytes) -> proto.Module:
    """Verifies a module, and expands what the evaluator cannot run, or would run wrongly."""
    with _reply(library().xg_prepare(module, len(module))) as reply:
        size = _INT()
        address = library().xg_bytes(reply, ctypes.byref(size))
        prepared = proto.load(bytes(_memory(address, size.value)))
    proto.renumber(prepared)
    return prepared


def cost(module: bytes) -> dict[str, int]:
    """XLA's HloCostAnalysis, which counts a loop's body once."""
    with _reply(library().xg_cost(module, len(module))) as reply:
        numbers = [library().xg_number(reply, i) for i in range(2)]
    named = zip(("flops", "bytes_accessed"), numbers, strict=True)
    return {name: int(number) for name, number in named if number >= 0}


def evaluate(
    module: proto.Module, arguments: Sequence[Array], noise: Noise | None = None, limit: int = 0
) -> Evaluation:
    """Runs a prepared module. With a `limit`, loops fail once the run's work exceeds it."""
    arrays = [dtypes.plain(argument) for argument in arguments]
    given = [(array.dtype, list(array.shape)) for array in arrays]
    wanted = [
        (proto.numpy_dtype(shape.element_type), list(shape.dimensions))
        for shape in module.host_program_shape.parameters
    ]
    if given != wanted:  # the evaluator would read past the buffers
        raise NoReferenceError(f"the module takes {wanted}, and was given {given}")
    buffers = (_POINTER * len(arrays))(*(array.ctypes.data for array in arrays))
    serialized, noise = proto.dump(module), noise or Noise()
    handle = library().xg_evaluate(
        serialized, len(serialized), buffers, limit, noise.seed, noise.mirror, noise.flush
    )
    with _reply(handle) as reply:
        return Evaluation(list(_arrays(reply)), int(library().xg_number(reply, 0)))


def _arrays(reply: int) -> Iterator[Array]:
    header, index = (_INT * (2 + _MAX_RANK))(), 0
    while address := library().xg_array(reply, index, header):
        dtype, shape = proto.numpy_dtype(header[0]), header[2 : 2 + header[1]]
        memory = _memory(address, math.prod(shape) * dtype.itemsize)
        yield np.frombuffer(memory, np.uint8).copy().view(dtype).reshape(shape)
        index += 1


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address))


@contextlib.contextmanager
def _reply(handle: int) -> Iterator[int]:
    try:
        if error := library().xg_error(handle):
            cause = messages.summary(RuntimeError(error.decode(errors="replace")))
            kind = WorkLimitError if "past the work limit" in cause else NoReferenceError
            raise kind(f"XLA's interpreter cannot evaluate it: {cause}")
        yield handle
    finally:
        library().xg_free(handle)
