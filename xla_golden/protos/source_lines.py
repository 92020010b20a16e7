"""The user's lines behind the ops of a freshly lowered module."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from xla_golden.protos import proto


def by_op_name(module: proto.Module, root: Path) -> dict[str, str]:
    """Returns "file:line" for each op's name that only one line of the project made."""
    lines = defaultdict(set)
    for each in proto.instructions(module):
        lines[each.metadata.op_name].add(line_of(module, each, root))
    return {name: found.pop() for name, found in lines.items() if len(found) == 1}


def line_of(module: proto.Module, instruction: proto.Instruction, root: Path) -> str:
    """Returns the innermost "file:line" that is in the project; empty if there is none."""
    for file, line in _frames(module, instruction.metadata):
        if Path(file).is_relative_to(root) and "site-packages" not in file:
            return f"{Path(file).relative_to(root)}:{line}"
    return ""


def is_jaxs_own(module: proto.Module) -> bool:
    """JAX leaves its own frames out. So all ops of such a function have the line that called it,
    or that of an earlier call, and no frame has the function's name.
    """
    named = (
        each.rpartition(".")[2].strip("<>_") for each in module.stack_frame_index.function_names
    )
    places = {each.metadata.stack_frame_id for each in proto.instructions(module)} - {0}
    own = module.name.removeprefix("jit_").strip("_")
    return bool(module.name.startswith("jit_") and 0 < len(places) <= 2 and own not in named)


def _frames(module: proto.Module, metadata: proto.Module) -> Iterator[tuple[str, int]]:
    index, number = module.stack_frame_index, metadata.stack_frame_id
    while number:  # all ids count from 1
        frame = index.stack_frames[number - 1]
        place = index.file_locations[frame.file_location_id - 1]
        yield index.file_names[place.file_name_id - 1], place.line
        number = frame.parent_frame_id if frame.parent_frame_id < number else 0
    yield metadata.source_file, metadata.source_line
