"""Runs an executable on several devices: cuts its arguments into tiles, and joins its results."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_golden.backends.base import Observed
from xla_golden.backends.pjrt import execution, private
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.protos.tiles import Tiling
from xla_golden.verdict.finding import Fact, Kind

#: A sharding's grid of tiles, or the axes of one of Shardy's meshes.
_GRID = re.compile(r"\{devices=\[([\d,]+)\]|#sdy\.mesh<\[(.*?)\]")
_REMEDY = "The partitioner is at fault, unless per-device code wrongly says that it is replicated."


def devices_needed(module: bytes) -> int:
    """Returns the number of devices that an HloModuleProto's shardings speak of."""
    grids = _GRID.findall(private.outline(module))
    sizes = (tiles.split(",") if tiles else re.findall(r"=(\d+)", axes) for tiles, axes in grids)
    return max((math.prod(map(int, each)) for each in sizes), default=1)


def run(
    executable: Any, devices: Sequence[Any], signature: execution.Signature, arrays: Arrays
) -> Observed:
    """XLA decides which donated buffers it can use here, so only the others are watched."""
    taken = _shardings(executable.get_parameter_shardings(), len(signature.parameters))
    tiles = {
        name: _cut(arrays[name], Tiling.of(sharding, arrays[name].ndim, len(devices)))
        for name, sharding in zip(signature.parameters, taken, strict=True)
    }
    buffers = {
        name: [
            execution.on_device(tile, execution.place(executable, signature, name, device))
            for tile, device in zip(own, devices, strict=True)
        ]
        for name, own in tiles.items()
    }
    returned = private.execute_on_all(executable, list(map(private.joined, buffers.values())))
    given = _shardings(executable.get_output_shardings(), len(signature.results))
    outputs, faults = {}, []
    for name, shape, sharding, parts in zip(
        signature.results, signature.shapes, given, returned, strict=True
    ):
        if sharding.type.name == "MAXIMAL":  # it is on one device, as a callback's result is
            parts = [parts[sharding.tile_assignment_devices[0]]]
            sharding = private.replicated()
        tiling = Tiling.of(sharding, len(shape), len(devices))
        held = list(map(np.asarray, parts))
        if held[0].shape not in (tiling.tile_shape(shape), tuple(shape)):
            outputs[name] = held[0]  # which fails as a wrong shape
            continue
        outputs[name], odd = _joined(held, tiling, shape)
        if odd is not None:
            message = f"output '{name}' is replicated, and device {odd} has other values for it"
            faults.append(Fact(Kind.OUTPUTS, message, output=name, remedy=_REMEDY))
    for device in range(len(devices)):
        kept, sent = ({name: own[device] for name, own in of.items()} for of in (buffers, tiles))
        faults += execution.touched(signature, kept, sent)
    return Observed(outputs, tuple(faults))


def _shardings(found: Sequence[Any] | None, count: int) -> list[Any]:
    """An executable that says nothing has replicated values."""
    return list(found or [private.replicated()] * count)


def _cut(array: Array, tiling: Tiling) -> list[Array]:
    tiles = []
    for device in range(len(tiling.positions)):
        part = tiling.view(array, device)
        tiles.append(tile := np.zeros(tiling.tile_shape(array.shape), array.dtype))
        tile[tuple(map(slice, part.shape))] = part
    return tiles


def _joined(tiles: list[Array], tiling: Tiling, shape: Sequence[int]) -> tuple[Array, int | None]:
    """Returns the whole array, and a device whose copy of a tile is not like the first copy."""
    whole, odd = np.empty(shape, tiles[0].dtype), None
    for device, tile in enumerate(tiles):
        place = tiling.view(whole, device)
        part = np.asarray(tile[tuple(map(slice, place.shape))])
        if tiling.positions.index(tiling.positions[device]) == device:
            place[...] = part
        elif place.tobytes() != part.tobytes():
            odd = odd or device
    return whole, odd
