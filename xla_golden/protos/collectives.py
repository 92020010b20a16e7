"""Collective ops in a module that runs on one device, where they only pass values on."""

from typing import Any

from xla_golden.errors import CaseError
from xla_golden.protos import one_device, proto
from xla_golden.protos.proto import Editor, Instruction

#: A frontend attribute. A module does not say how many devices it is for, and the interpreter
#: must not guess.
ONE_REPLICA = "xla_golden_one_replica"
_IDS = ("replica-id", "partition-id")
_EXCHANGES = (
    "all-gather",
    "all-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-permute",
    "reduce-scatter",
)


def run_on_one_device(module: proto.Module, devices: int) -> None:
    """Marks a module that has collectives. Raises `CaseError` if they are between several devices.

    `devices` is how many its file says that it is for. A module with a `shard_map` is left alone:
    `one_device` works out its collectives.
    """
    if one_device.has_per_device_code(module):
        return
    for each in proto.instructions(module):
        if each.opcode.startswith((*_IDS, *_EXCHANGES)):
            if _names_other_devices(each):
                raise CaseError(
                    f"its {each.opcode} is between several devices, and no sharding says what each "
                    "holds. Use the module from before it was partitioned."
                )
            if devices > 1:
                raise CaseError(
                    f"it is for {devices} devices, and its {each.opcode} would give something else "
                    "on one. Use the module from before it was partitioned, or set its numbers of "
                    "replicas and partitions to 1."
                )
            module.frontend_attributes.map[ONE_REPLICA] = "true"


def _names_other_devices(each: Instruction) -> bool:
    given = {field.name: value for field, value in each.ListFields()}  # they differ by version
    listed: Any = given.get("collective_device_list", each)
    devices = [number for group in listed.replica_groups for number in group.replica_ids]
    devices += [end for pair in each.source_target_pairs for end in (pair.source, pair.target)]
    iota = given.get("iota_collective_device_list") or getattr(
        listed, "iota_replica_group_list", None
    )
    if iota:
        devices.append(max(iota.num_replica_groups * iota.num_devices_per_group - 1, 0))
    if mesh := given.get("mesh_axes_replica_group_list"):
        devices += [axis.size - 1 for axis in mesh.mesh.axes]
    return any(devices)


def evaluated(editor: Editor, each: Instruction) -> Instruction | None:
    """Returns what a collective gives on one device; None for any other op."""
    operands = editor.operands(each)
    lonely = each.opcode in ("collective-permute", "collective-permute-start")
    if each.opcode in _IDS or (lonely and not each.source_target_pairs):  # it receives nothing
        shape = operands[0].shape if operands else each.shape
        return editor.add(
            "broadcast", shape, [editor.convert(editor.constant(0), shape.element_type)]
        )
    if each.opcode.startswith(_EXCHANGES):
        is_tuple = proto.type_name(each.shape) == "TUPLE" and each.opcode in _EXCHANGES
        return editor.tuple(operands) if is_tuple or len(operands) > 1 else operands[0]
    return None
