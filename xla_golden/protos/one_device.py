"""Rewrites a program for several devices as one that computes the same on a single device.

Shardings only say where values live, so they are dropped. Code that is written per device, as in
JAX's `shard_map`, is copied for each device, and its collectives become ops between the copies.
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from xla_golden.errors import NoReferenceError
from xla_golden.protos import between_devices, proto
from xla_golden.protos.between_devices import PerDevice
from xla_golden.protos.proto import Computation, Editor, Instruction, Module
from xla_golden.protos.tiles import Tiling

#: Custom calls that only tell the partitioner something about their operand.
_HINTS = ("Sharding", "xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier")
#: Custom calls at the borders of per-device code, under Shardy and under GSPMD.
_TO_TILES = ("xla.sdy.GlobalToLocalShape", "SPMDFullToShardShape")
_FROM_TILES = ("xla.sdy.LocalToGlobalShape", "SPMDShardToFullShape")
_NAME = re.compile(r'"([^"]*)"')


def rewritten(serialized: bytes) -> bytes:
    """Returns the module as it is, unless it has a custom call for the partitioner."""
    if not any(word in serialized for word in (b"Sharding", b"xla.sdy.", b"SPMD")):
        return serialized
    module = proto.load(serialized)
    if has_per_device_code(module):
        _Unrolling(module, devices_of(module)).run()
    for each in proto.instructions(module):
        each.ClearField("sharding")
    return proto.dump(proto.rewritten(module, _without_hint))


def has_per_device_code(module: Module) -> bool:
    return any(each.custom_call_target in _FROM_TILES for each in proto.instructions(module))


def unsharded(serialized: bytes) -> bytes:
    """Does as `rewritten`, and leaves nothing for a compiler to partition."""
    module = proto.load(rewritten(serialized))
    module.ClearField("frontend_attributes")
    for each in proto.instructions(module):
        each.ClearField("sharding")
        each.frontend_attributes.map.pop("xla.sdy.sharding", None)
    return proto.dump(module)


def first_device_of(partitioned: Module, devices: int) -> bytes:
    """Returns what the first device gives, if each runs this module on the same arguments."""
    _Unrolling(partitioned, devices).run()
    for each in proto.instructions(partitioned):
        each.ClearField("sharding")
    return proto.dump(proto.rewritten(partitioned, _without_hint))


def devices_of(module: Module) -> int:
    """Returns the number of devices that the module's shardings speak of."""
    shardings = (each.sharding for each in proto.instructions(module) if each.HasField("sharding"))
    parts = (part for each in shardings for part in (each, *each.tuple_shardings))
    grids = (part.tile_assignment_dimensions for part in parts)
    sizes = (axes.values() for axes in _meshes(module).values())
    return max(map(math.prod, (*grids, *sizes)), default=1)


def _without_hint(editor: Editor, each: Instruction) -> Instruction | None:
    if each.custom_call_target == "xla.sdy.ShardingGroup":
        return editor.tuple([])
    return editor.operands(each)[0] if each.custom_call_target in _HINTS else None


class _Unrolling:
    """Replaces the computations that differ between devices by ones that run every device."""

    def __init__(self, module: Module, devices: int) -> None:
        self._module, self._devices = module, devices
        self._computations = {each.id: each for each in module.computations}
        self._ids = itertools.count(max(self._computations) + 1)
        self._made: list[Computation] = []
        self._meshes = _meshes(module)
        self._per_device: set[int] = set()
        for computation in module.computations:  # callees come first
            if any(map(self._differs_by_device, computation.instructions)):
                self._per_device.add(computation.id)

    def run(self) -> None:
        entry = proto.entry(self._module)

        def on_every_device(editor: Editor) -> Instruction:
            arguments = [[editor.copy(each)] * self._devices for each in proto.parameters(entry)]
            return self._inlined(editor, entry, arguments)[0]

        self._module.entry_computation_id = self._computation(on_every_device)
        kept = [each for each in self._module.computations if each.id not in self._per_device]
        del self._module.computations[:]
        self._module.computations.extend([*kept, *self._made])

    def _differs_by_device(self, each: Instruction) -> bool:
        return (
            each.opcode in between_devices.OPCODES
            or each.custom_call_target in (*_TO_TILES, *_FROM_TILES)
            or not self._per_device.isdisjoint(each.called_computation_ids)
        )

    def _computation(self, build: Callable[[Editor], Instruction]) -> int:
        editor = Editor(type(proto.entry(self._module))(id=next(self._ids)), self._ids)
        self._made.append(editor.finished(build(editor)))
        return int(self._made[-1].id)

    def _inlined(
        self, editor: Editor, computation: Computation, arguments: Sequence[PerDevice]
    ) -> PerDevice:
        values: dict[int, PerDevice] = {}
        for each in computation.instructions:
            operands = [values[operand] for operand in each.operand_ids]
            if each.opcode == "parameter":
                values[each.id] = arguments[each.parameter_number]
            elif self._differs_by_device(each):
                values[each.id] = self._across_devices(editor, each, operands)
            else:  # devices that have the same operands share one copy
                rows = [
                    [operand[device] for operand in operands] for device in range(self._devices)
                ]
                values[each.id] = between_devices.shared(rows, functools.partial(editor.copy, each))
        return values[computation.root_id]

    def _across_devices(
        self, editor: Editor, each: Instruction, operands: list[PerDevice]
    ) -> PerDevice:
        called = [self._computations[number] for number in each.called_computation_ids]
        if each.opcode in between_devices.OPCODES:
            return between_devices.simulated(editor, each, operands, self._devices, called)
        if each.custom_call_target in _TO_TILES:
            return self._to_tiles(editor, each, operands)
        if each.custom_call_target in _FROM_TILES:
            return self._from_tiles(editor, each, operands)
        if each.opcode == "call":
            return self._inlined(editor, called[0], operands)
        if each.opcode == "while":
            return self._loop(editor, called[0], called[1], operands[0])
        if each.opcode == "conditional":  # every branch runs, since devices may choose differently
            pairs = zip(called, operands[1:], strict=True)
            results = [self._inlined(editor, branch, [given]) for branch, given in pairs]
            return self._chosen(editor, operands[0], results)
        raise NoReferenceError(f"it has a collective inside a {each.opcode}")

    def _loop(
        self, editor: Editor, body: Computation, condition: Computation, start: PerDevice
    ) -> PerDevice:
        """One loop that runs until every device is done. A device that is done keeps its state."""
        state = editor.tuple(start)

        def states(inner: Editor) -> PerDevice:
            return inner.elements(inner.add("parameter", state.shape, []))

        def any_goes_on(inner: Editor) -> Instruction:
            goes_on = self._inlined(inner, condition, [states(inner)])
            return functools.reduce(lambda a, b: inner.add("or", a.shape, [a, b]), goes_on)

        def step(inner: Editor) -> Instruction:
            before = states(inner)
            goes_on, after = (self._inlined(inner, each, [before]) for each in (condition, body))
            return inner.tuple(self._chosen(inner, goes_on, [after, before]))

        called = [self._computation(step), self._computation(any_goes_on)]
        loop = editor.add("while", state.shape, [state], called_computation_ids=called)
        return editor.elements(loop)

    def _chosen(self, editor: Editor, choices: PerDevice, options: list[PerDevice]) -> PerDevice:
        def choose(row: Sequence[Instruction]) -> Instruction:
            shape = row[1].shape
            same = [self._computation(lambda e: e.add("parameter", shape, [])) for _ in options]
            return editor.add("conditional", shape, row, called_computation_ids=same)

        return between_devices.shared(list(zip(choices, *options, strict=True)), choose)

    def _to_tiles(self, editor: Editor, each: Instruction, operands: list[PerDevice]) -> PerDevice:
        if each.custom_call_target == _TO_TILES[0]:
            tilings = self._shardy_tilings(each, "in_shardings")[0]
        else:
            tilings = [self._gspmd_tiling(operands[0][0])]
        tiles = [
            [
                between_devices.sliced(editor, whole, tiling.slices(whole.shape.dimensions, device))
                for device, whole in enumerate(operand)
            ]
            for operand, tiling in zip(operands, tilings, strict=True)
        ]
        return between_devices.packed(editor, each, tiles, self._devices)

    def _from_tiles(
        self, editor: Editor, each: Instruction, operands: list[PerDevice]
    ) -> PerDevice:
        if each.custom_call_target == _FROM_TILES[0]:
            tilings, peers = self._shardy_tilings(each, "out_shardings")
        else:
            tilings, peers = [self._gspmd_tiling(each)], [range(self._devices)] * self._devices
        wholes = []
        for operand, tiling in zip(operands, tilings, strict=True):
            # Of the devices that hold the same tile, the first gives it.
            held = [{tiling.positions[d]: operand[d] for d in reversed(own)} for own in peers]
            rows = [[tiles[position] for position in sorted(tiles)] for tiles in held]
            wholes.append(between_devices.shared(rows, functools.partial(_joined, editor, tiling)))
        return between_devices.packed(editor, each, wholes, self._devices)

    def _gspmd_tiling(self, each: Instruction) -> Tiling:
        if each.sharding.last_tile_dims:
            raise NoReferenceError("it is only partly per-device code, in GSPMD's form")
        return Tiling.of(each.sharding, len(each.shape.dimensions), self._devices)

    def _shardy_tilings(
        self, each: Instruction, key: str
    ) -> tuple[list[Tiling], list[Sequence[int]]]:
        """Returns each operand's tiling, and by device, the devices that it shares a value with.

        The attribute reads like `<@mesh, [{"x"}, {}]>, ...`, and only its manual axes cut tiles.
        """
        if "device_ids" in self._module.frontend_attributes.map["xla.sdy.meshes"]:
            raise NoReferenceError("its mesh lists its devices in an order of its own")
        attributes = each.frontend_attributes.map
        manual = _NAME.findall(attributes["xla.sdy.manual_axes"])
        shardings = re.findall(r"<@([\w$.-]+), \[(.*?)\]", attributes[f"xla.sdy.{key}"])
        mesh = self._meshes[shardings[0][0]] if shardings else {}
        places = [dict(zip(mesh, at, strict=True)) for at in np.ndindex(*mesh.values())]

        def number(place: dict[str, int], names: list[str]) -> int:
            return functools.reduce(lambda n, name: n * mesh[name] + place[name], names, 0)

        tilings = []
        for _, listed in shardings:
            named = (_NAME.findall(axis) for axis in re.findall(r"\{(.*?)\}", listed))
            cuts = [[name for name in names if name in manual] for names in named]
            counts = tuple(math.prod(mesh[name] for name in names) for names in cuts)
            positions = tuple(tuple(number(place, names) for names in cuts) for place in places)
            tilings.append(Tiling(counts, positions))
        others = [[place[name] for name in mesh if name not in manual] for place in places]
        return tilings, [[d for d, its in enumerate(others) if its == own] for own in others]


def _joined(editor: Editor, tiling: Tiling, tiles: Sequence[Instruction]) -> Instruction:
    """Puts together tiles that are in row-major order."""
    for axis, count in reversed(list(enumerate(tiling.counts))):
        rows = (tiles[start : start + count] for start in range(0, len(tiles), count))
        tiles = [between_devices.concatenated(editor, row, axis) for row in rows]
    return tiles[0]


def _meshes(module: Module) -> dict[str, dict[str, int]]:
    """Returns Shardy's meshes by name, each with the sizes of its axes."""
    text = module.frontend_attributes.map.get("xla.sdy.meshes", "")
    return {
        name: {axis: int(size) for axis, size in re.findall(r'"([^"]*)"=(\d+)', axes)}
        for name, axes in re.findall(r"([\w$.-]+) = #sdy.mesh<\[(.*?)\]", text)
    }
