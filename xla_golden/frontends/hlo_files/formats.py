"""Finds out what a file is by offering it to XLA's parsers in turn. Its name says nothing."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from xla_golden.errors import CaseError
from xla_golden.frontends.hlo_files import HloFile, stablehlo
from xla_golden.frontends.hlo_files.interface import arrays_in
from xla_golden.frontends.hlo_files.reading import code_of
from xla_golden.frontends.hlo_files.stablehlo import Stablehlo
from xla_golden.frontends.tensorflow import private
from xla_golden.native import toolbox
from xla_golden.native.build import BUILD_SECONDS
from xla_golden.protos import array_literals, proto
from xla_golden.verdict.stages import Stage
from xla_golden.workers.protocol import enter_stage

_MLIR_BYTECODE = b"ML\xefR"
#: No MLIR module lacks these, so for any other text the HLO parser's complaint is the useful one.
_LOOKS_LIKE_MLIR = re.compile(r"\bfunc\.func\b|\btensor<|^\s*module\b")
_ONCE_IN_A_MODULE = (re.compile(r"^\s*HloModule\s", re.M), re.compile(r"^module\b", re.M))
#: In the header of HLO text, or among an MLIR module's attributes. XLA's parsers drop them.
_DEVICE_COUNT = re.compile(r"\b(?:replica_count|num_replicas|num_partitions)\s*=\s*(\d+)")


@dataclass(frozen=True)
class Hlo:
    module: proto.Module
    #: The inputs of a snapshot, with a list for each tuple.
    arguments: tuple[Any, ...] = ()
    #: Replicas times partitions, as the file states them.
    devices: int = 1
    #: Whether it takes the leaves of any nest of inputs in order, as a called module does.
    takes_leaves: bool = False


def load(file: HloFile) -> Hlo | Stablehlo:
    """The parsers that need no C++ binding come first."""
    enter_stage(Stage.READING_HLO_FILE)
    content = file.content
    if isinstance(content, str) or content.startswith(_MLIR_BYTECODE):
        _refuse_joined_modules(file)
        content = stablehlo.with_main(content)
        may_be_mlir, found = True, stablehlo.parse(content)
    else:
        may_be_mlir, found = False, stablehlo.exported(content)
    if found and _can_be_called(found) and (file.sharded or not may_be_mlir):
        return found

    enter_stage(Stage.LOADING_HLO_TOOLS, BUILD_SECONDS)
    toolbox.library()
    enter_stage(Stage.READING_HLO_FILE)
    if found:
        return replace(_converted(found.module), takes_leaves=True)
    if held := proto.load_any(content):
        module, arguments = held
        if len(arguments) not in (0, len(module.host_program_shape.parameters)):
            raise CaseError(
                f"{file.name} lacks some of its inputs, as a snapshot may where they were donated. "
                "Use the dump's other files."
            )
        assigned = module.device_assignment
        devices = assigned.replica_count * assigned.computation_count or 1
        return Hlo(module, tuple(map(_value, arguments)), devices)
    if not may_be_mlir:
        raise CaseError(
            f"{file.name} is binary, and no HLO proto, HloSnapshot, MLIR bytecode or jax.export "
            "artifact. If it is text, as in UTF-16, save it as UTF-8. If it is compressed, unpack "
            "it. A jax.export artifact needs a JAX at least as new as the one that wrote it."
        )
    if isinstance(content, str):
        try:
            return Hlo(toolbox.parse(content), devices=_devices_in(content))
        except CaseError:
            if not _LOOKS_LIKE_MLIR.search(code_of(content)):
                raise
    return _converted(content)  # it also takes tuples, tokens, MHLO and Shardy


def _refuse_joined_modules(file: HloFile) -> None:
    code = code_of(file.content) if isinstance(file.content, str) else ""
    if max(len(each.findall(code)) for each in _ONCE_IN_A_MODULE) > 1:
        raise CaseError(f"{file.name} has several modules. Put a `// -----` line between them.")


def _can_be_called(found: Stablehlo) -> bool:
    """A call from TensorFlow drops shardings, layouts and donations, and gets some types wrong."""
    if found.donations and not found.needs_a_call:
        return False
    return not (found.sharded or found.has_rare_types or stablehlo.entry_layouts(found.module))


def _converted(mlir: str | bytes) -> Hlo:
    module = toolbox.parse_mlir(mlir.encode() if isinstance(mlir, str) else mlir)
    signature = module.host_program_shape
    shapes = [s for each in (*signature.parameters, signature.result) for _, s in arrays_in(each)]
    for number, order in stablehlo.entry_layouts(mlir).items():  # the converter ignores them
        if sorted(order) != list(range(len(shapes[number].dimensions))):
            raise CaseError(f"the mhlo.layout_mode {order} must name each axis of its array once.")
        shapes[number].layout.minor_to_major[:] = order
    text = mlir if isinstance(mlir, str) else private.printed_mlir(mlir) or ""
    return Hlo(module, devices=_devices_in(text))


def _devices_in(text: str) -> int:
    return math.prod(map(int, _DEVICE_COUNT.findall(code_of(text))))


def _value(literal: Any) -> Any:
    match proto.type_name(literal.shape):
        case "TUPLE":
            return list(map(_value, literal.tuple_literals))
        case "TOKEN":
            return None
    try:
        return array_literals.read(literal)
    except (ValueError, AttributeError) as error:
        raise CaseError(f"an input in the snapshot cannot be read: {error}. Dump anew.") from error
