"""The Python side of evaluator.cc."""

import contextlib
import ctypes
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xla_golden.errors import NoReferenceError, WorkLimitError
from xla_golden.native import library as native
from xla_golden.numerics.dtypes import Array
from xla_golden.protos import expand, jumps, one_device, proto

SOURCE = Path(__file__).with_name("evaluator.cc")
#: Set it to 1 to run XLA's evaluator alone, without the kernels in kernels/.
STOCK_VARIABLE = "XLA_GOLDEN_STOCK_EVALUATOR"

#: Gets a probe's number and its operands. It may change the first in place, and must keep none.
OnProbe = Callable[[int, list[Array]], None]


@functools.cache
def library() -> native.Library:
    signatures = {
        "xg_prepare": [],
        "xg_cost": [],
        "xg_evaluate": [native.POINTER, *5 * [native.INT], native.POINTER],
    }
    return native.Library(SOURCE, signatures, _failure)


@dataclass(frozen=True)
class Noise:
    """How the nudges in a module behave in one run."""

    seed: int = 0
    mirror: bool = False
    flush: bool = False


@dataclass(frozen=True)
class Evaluation:
    results: list[Array]
    #: Roughly nanoseconds with the kernels. It is the same without them, and on every machine.
    work: int
    #: How many instructions a kernel computed, in place of XLA's evaluator.
    kernel_calls: int
    #: The branches of conditionals that did not run, in words.
    unreached: list[str]


def prepare(module: bytes, saturate: bool = False) -> proto.Module:
    """Verifies a module, and expands what the evaluator cannot run, or would run wrongly."""
    expanded = expand.expanded(one_device.rewritten(module), saturate)
    with library().call("xg_prepare", expanded) as reply:
        prepared = proto.load(reply.content())
    proto.renumber(prepared)
    return prepared


def cost(module: bytes) -> dict[str, int]:
    """XLA's HloCostAnalysis, which counts a loop's body once."""
    with library().call("xg_cost", module) as reply:
        costs = {"flops": reply.number(0), "bytes_accessed": reply.number(1)}
    return {name: number for name, number in costs.items() if number >= 0}


def evaluate(
    module: proto.Module,
    arguments: Sequence[Array],
    noise: Noise | None = None,
    limit: int = 0,
    *,
    stock: bool | None = None,
    on_probe: OnProbe | None = None,
) -> Evaluation:
    """Runs a prepared module. With a `limit`, loops fail once the run's work exceeds it.

    `stock` runs XLA's evaluator alone, without the kernels. By default the environment decides.
    """
    if stock is None:
        stock = os.environ.get(STOCK_VARIABLE, "") not in ("", "0")
    noise = noise or Noise()
    options = limit, noise.seed, noise.mirror, noise.flush, stock
    with (
        native.buffers(module, arguments, _failure) as buffers,
        _callback(module, on_probe) as callback,
        library().call("xg_evaluate", proto.dump(module), buffers, *options, callback) as reply,
    ):
        if reply.number(2):
            raise _failure("a loop ran past the work limit", WorkLimitError)
        unreached = reply.content().decode(errors="replace").splitlines()
        return Evaluation(reply.arrays(), reply.number(0), reply.number(1), unreached)


@contextlib.contextmanager
def _callback(module: proto.Module, on_probe: OnProbe | None) -> Iterator[object]:
    """Gives `on_probe` as a C function. What it raises cannot pass through C++, and waits."""
    if on_probe is None:
        yield None
        return
    shapes, errors = jumps.probed_shapes(module), []

    def call(number: int, addresses: Sequence[int]) -> None:
        try:
            on_probe(number, [_view(addresses[i], each) for i, each in enumerate(shapes[number])])
        except BaseException as error:
            errors.append(error)

    yield ctypes.CFUNCTYPE(None, native.INT, ctypes.POINTER(native.POINTER))(call)
    if errors:
        raise errors[0]


def _view(address: int, shape: proto.Shape) -> Array:
    dtype = proto.numpy_dtype(shape.element_type)
    memory = (ctypes.c_uint8 * (math.prod(shape.dimensions) * dtype.itemsize)).from_address(address)
    return np.asarray(memory).view(dtype).reshape(tuple(shape.dimensions))


def _failure(cause: str, kind: type[Exception] = NoReferenceError) -> Exception:
    return kind(f"XLA's interpreter cannot evaluate it: {cause}")
