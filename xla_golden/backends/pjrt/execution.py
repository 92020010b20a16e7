"""Runs a loaded executable, and watches what becomes of its input buffers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.experimental.layout import Format

from xla_golden import hlo
from xla_golden.backends.base import Observed
from xla_golden.backends.pjrt import private
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.lowered import Lowered
from xla_golden.verdict.finding import Fact, Kind

_REMEDY = "The compiler or its runtime mishandles buffers, so recording again will not help."


@dataclass(frozen=True)
class Signature:
    """The names of what an executable takes and returns."""

    parameters: tuple[str, ...]
    results: tuple[str, ...]
    #: The parameter whose buffer a result must take over, by the result's name.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: After the results comes the true size of each of these dynamic results' axes.
    sized: tuple[tuple[str, int], ...] = ()
    #: The parameters whose buffers XLA may use as it likes, or not at all.
    donors: tuple[str, ...] = ()
    #: The whole shape of each result, where it runs on several devices.
    shapes: tuple[tuple[int, ...], ...] = ()
    #: How many tokens, which keep callbacks in order, come before the parameters and the results.
    tokens: int = 0
    #: As in `Lowered`.
    formats: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, lowered: Lowered) -> "Signature":
        numbers = hlo.donations(private.outline(lowered.module))[1]
        donors = tuple(lowered.parameters[number] for number in numbers)
        aliases = {name: each for name, each in lowered.aliases.items() if each not in donors}
        shapes = tuple(private.shapes(lowered.module)[1])
        return cls(
            lowered.parameters, lowered.results, aliases, (), donors, shapes, 0, lowered.formats
        )


def place(executable: Any, signature: Signature, name: str, device: Any) -> Any:
    """Returns where a parameter goes: the device, with any layout and memory that were chosen."""
    if not (chosen := signature.formats.get(f"parameter {name}")):
        return device
    alone = jax.sharding.Mesh([device], "device")
    memory = jax.NamedSharding(alone, jax.P(), memory_kind=chosen.get("mhlo.memory_kind"))
    number = signature.tokens + signature.parameters.index(name)
    return Format(private.parameter_layout(executable, number), memory)


def run(executable: Any, device: Any, signature: Signature, arrays: Arrays) -> Observed:
    places = {name: place(executable, signature, name, device) for name in signature.parameters}
    buffers = {name: on_device(arrays[name], where) for name, where in places.items()}
    addresses = {name: buffers[name].unsafe_buffer_pointer() for name in signature.aliases.values()}
    tokens = [on_device(np.zeros(0, bool), device) for _ in range(signature.tokens)]
    returned = private.execute(executable, [*tokens, *buffers.values()])[len(tokens) :]
    jax.block_until_ready(returned)
    results = dict(zip(signature.results, returned, strict=False))
    faults = (
        *_not_donated(signature, buffers, addresses, results),
        *touched(signature, buffers, arrays),
    )
    outputs = fetched(signature, returned)
    return Observed(outputs, faults + outputs.faults)


def fetched(signature: Signature, returned: list[Any]) -> Observed:
    """The results on the host, each cut to its true size."""
    count, faults = len(signature.results), []
    outputs = dict(zip(signature.results, map(np.array, returned[:count]), strict=True))
    for (name, axis), size in zip(signature.sized, returned[count:], strict=True):
        length, bound = int(np.asarray(size)), outputs[name].shape[axis]
        if not 0 <= length <= bound:
            message = f"output '{name}' has the size {length} on axis {axis}, outside 0 to {bound}"
            faults.append(Fact(Kind.OUTPUTS, message, output=name, remedy=_REMEDY))
        outputs[name] = outputs[name][(*[slice(None)] * axis, slice(length))]
    return Observed(outputs, tuple(faults))


def on_device(array: Array, device: Any) -> Any:
    """The CPU client borrows an aligned array, and never donates what it has borrowed."""
    size, alignment = array.nbytes, 16
    memory = np.empty(size + alignment + 1, np.uint8)
    start = (1 - memory.ctypes.data) % alignment
    unaligned = memory[start : start + size].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    with jax.enable_x64():  # or JAX would narrow it
        return jax.device_put(unaligned, device).block_until_ready()


def _not_donated(
    signature: Signature,
    buffers: Mapping[str, Any],
    addresses: Mapping[str, int],
    results: Mapping[str, Any],
) -> Iterator[Fact]:
    for result, parameter in signature.aliases.items():
        if not buffers[parameter].is_deleted():
            fault = "the input is still alive after the run"
        elif (
            results[result].size and results[result].unsafe_buffer_pointer() != addresses[parameter]
        ):
            fault = "the result is in another buffer"
        else:
            continue
        message = f"the buffer of '{parameter}' was not donated to output '{result}': {fault}"
        yield Fact(Kind.OUTPUTS, message, output=result, remedy=_REMEDY)


def touched(signature: Signature, buffers: Mapping[str, Any], arrays: Arrays) -> Iterator[Fact]:
    for name, buffer in buffers.items():
        if name in (*signature.aliases.values(), *signature.donors):
            continue
        if buffer.is_deleted():
            fault = "took its buffer"
        elif np.asarray(buffer).tobytes() != arrays[name].tobytes():
            fault = "changed it"
        else:
            continue
        yield Fact(Kind.OUTPUTS, f"'{name}' is not donated, but the run {fault}", remedy=_REMEDY)
