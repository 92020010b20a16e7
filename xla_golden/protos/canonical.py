"""Makes a freshly lowered module independent of the process and machine that lowered it."""

import hashlib
from collections.abc import Callable

from xla_golden.protos import proto


def canonicalize(module: proto.Module, rename: Callable[[str], str]) -> None:
    """Drops source paths and counters. Op types stay, and op names as `rename` gives them."""
    proto.renumber(module)
    module.ClearField("stack_frame_index")
    for instruction in proto.instructions(module):
        op_type, op_name = instruction.metadata.op_type, instruction.metadata.op_name
        instruction.ClearField("metadata")
        if op_type or op_name:
            instruction.metadata.op_type, instruction.metadata.op_name = op_type, rename(op_name)


def constant_digests(module: proto.Module) -> dict[str, str]:
    """A digest of every constant's values, by name, since HLO text elides the large ones."""
    digests = {}
    for instruction in proto.instructions(module):
        if instruction.HasField("literal"):
            digests[instruction.name] = _digest(instruction.literal)
    return digests


def _digest(literal: proto.Module) -> str:
    values = type(literal)()
    values.CopyFrom(literal)
    # The text shows the shape, and its proto differs between versions.
    order = list(values.shape.layout.minor_to_major)
    values.ClearField("shape")
    return hashlib.sha256(str(order).encode() + proto.dump(values)).hexdigest()[:16]
