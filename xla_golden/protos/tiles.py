"""Says which tile of a sharded array each device holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xla_golden.numerics.dtypes import Array


@dataclass(frozen=True)
class Tiling:
    #: Into how many tiles each axis is cut.
    counts: tuple[int, ...]
    #: By device, the number of its tile along each axis.
    positions: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, sharding: Any, rank: int, devices: int) -> "Tiling":
        """Reads an OpSharding, be it TensorFlow's proto or jaxlib's object."""
        grid = list(sharding.tile_assignment_dimensions)
        if not grid:
            return cls((1,) * rank, ((0,) * rank,) * devices)
        order = np.array(list(sharding.tile_assignment_devices))
        if not order.size:
            order = np.arange(devices).reshape(list(sharding.iota_reshape_dims))
            order = order.transpose(list(sharding.iota_transpose_perm))
        places = np.transpose(np.unravel_index(np.argsort(order.reshape(-1)), grid))
        return cls(tuple(grid[:rank]), tuple(tuple(place[:rank]) for place in places.tolist()))

    def tile_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Where an axis does not divide evenly, the last tiles are padded to this shape."""
        return tuple(-(-size // count) for size, count in zip(shape, self.counts, strict=True))

    def slices(self, shape: Sequence[int], device: int) -> tuple[slice, ...]:
        steps = zip(self.positions[device], self.tile_shape(shape), strict=True)
        return tuple(slice(number * size, (number + 1) * size) for number, size in steps)

    def view(self, array: Array, device: int) -> Array:
        """Returns the part of the array that is in the device's tile."""
        index: Any = (*self.slices(array.shape, device), ...)
        part: Array = array[index]
        return part
