"""Says in a mesh's own axes how an array is split, and which devices take part in a collective."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xla_golden.hlo.counting import numbers
from xla_golden.hlo.module import Instruction

REPLICATED = "replicated"
_MESH = re.compile(r"#sdy\.mesh<\[(.*?)\]")
_AXIS = re.compile(r"""["'](.*?)\\?["']=(\d+)""")
#: A grid of devices: its sizes, and then either a transposed range or a list.
_GRID = re.compile(r"\[([\d,]+)\](?:<=\[([\d,]+)\](?:T\(([\d,]+)\))?|([\d,]+))")
#: Groups as some axes of a mesh of XLA's own making.
_GROUPS_IN_A_MESH = re.compile(
    r"mesh\[(.*?)\](?:.*device_ids=\(?\[([\d,]+)\](?:T\(([\d,]+)\))?)?.*\{(.*)\}"
)
_Devices = NDArray[np.int64]


@dataclass(frozen=True)
class Mesh:
    #: The size of each axis. Empty for a program that names no mesh.
    axes: dict[str, int]

    @classmethod
    def of(cls, lowered: str) -> "Mesh":
        """Returns the largest mesh in a lowered module's text."""
        found = ({n: int(size) for n, size in _AXIS.findall(e)} for e in _MESH.findall(lowered))
        return cls(max(found, key=lambda axes: math.prod(axes.values()), default={}))

    def split(self, sharding: str, rank: int) -> str:
        """Gives such words as "split (data, -, model)", for an HLO sharding."""
        if not (found := _GRID.search(sharding)):
            return REPLICATED
        grid = _range(found[2], found[3]) if found[2] else np.array(numbers(found[4]))
        grid = grid.reshape(numbers(found[1]))
        lines = (
            np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis])[0] for axis in range(rank)
        )
        parts = [self._along(each) if each.size > 1 else "-" for each in lines]
        return f"split ({', '.join(parts)})" if set(parts) - {"-"} else REPLICATED

    def over(self, collective: Instruction) -> str:
        """Names the axes along which its devices lie."""
        groups = collective.attribute("replica_groups") or ""
        if order := collective.attribute("device_ids"):  # XLA prints a comma inside the groups
            groups += f", device_ids={order}"
        if pairs := numbers(collective.attribute("source_target_pairs") or ""):
            return self._along(np.array(pairs).reshape(-1, 2), whole=True)
        if found := _GROUPS_IN_A_MESH.match(groups):
            own = {name: int(size) for name, size in _AXIS.findall(found[1])}
            grid = _range(found[2] or str(math.prod(own.values())), found[3]).reshape(*own.values())
            first = tuple(slice(None) if f"'{name}'" in found[4] else 0 for name in own)
            return self._along(grid[first].reshape(-1))
        if (found := _GRID.match(groups)) and found[2]:
            return self._along(_range(found[2], found[3]).reshape(numbers(found[1]))[0].reshape(-1))
        listed = numbers(groups.partition("}")[0])
        return self._along(np.array(listed)) if listed else "+".join(self.axes) or "all devices"

    def _along(self, devices: _Devices, whole: bool = False) -> str:
        """`devices` is one group or, with `whole`, a row for each pair."""
        if not self.axes or devices.max() >= math.prod(self.axes.values()):
            return f"{devices.shape[-1]} devices"
        places = dict(
            zip(self.axes, np.unravel_index(devices, list(self.axes.values())), strict=True)
        )
        return (
            "+".join(
                name if whole or np.unique(each).size == self.axes[name] else f"part of {name}"
                for name, each in places.items()
                if np.ptp(each, axis=-1).any()
            )
            or "one device"
        )


def _range(sizes: str, order: str | None) -> _Devices:
    grid = np.arange(math.prod(numbers(sizes))).reshape(numbers(sizes))
    return grid.transpose(numbers(order) if order else range(grid.ndim))
