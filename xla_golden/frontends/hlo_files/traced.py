"""HLO and StableHLO files behind the `Traced` interface. They have no eager answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.cases.frameworks import Framework
from xla_golden.cases.program import Program
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends import names
from xla_golden.frontends.base import BareModule, Interpret, Traced, with_runs
from xla_golden.frontends.hlo_files import HloFile, formats, generated, interface
from xla_golden.frontends.hlo_files.propagation import parameter_needs
from xla_golden.frontends.hlo_files.stablehlo import Stablehlo, tensorflow_has
from xla_golden.frontends.tensorflow import lower
from xla_golden.frontends.tensorflow.inputs import Inputs
from xla_golden.frontends.tensorflow.trace import Trace
from xla_golden.frontends.tensorflow.traced import VERSIONS, TracedFunction
from xla_golden.native import toolbox
from xla_golden.numerics import dtypes
from xla_golden.numerics.generate import seed_of
from xla_golden.protos import one_device, proto
from xla_golden.protos.lowered import HloText, Lowered

#: Of an axis that neither the module nor an input gives a size.
_UNKNOWN_SIZE = 4


def trace(program: Program, case_id: str, device: str) -> Traced:
    file = program.fn
    assert isinstance(file, HloFile)
    if program.kwargs:
        raise CaseError("a module takes its inputs by position. Leave out kwargs=")
    loaded = formats.load(file)
    if isinstance(loaded, formats.Hlo):
        if not file.sharded:
            loaded = replace(
                loaded, module=proto.load(one_device.unsharded(proto.dump(loaded.module)))
            )
        if loaded.takes_leaves:
            program = _flattened(program)
        return _BareModule(program, case_id, loaded, file.optimized)
    if file.optimized:
        raise CaseError(f"{file.name} is StableHLO, which needs XLA's passes. Drop optimized=.")
    called = _calling(_flattened(program), loaded, case_id, device)
    return _DonatingModule(called, loaded.donations) if loaded.donations else _CalledModule(called)


def _flattened(program: Program) -> Program:
    more = [tf.nest.flatten(each) for each in program.more]
    return replace(program, inputs=tf.nest.flatten(program.inputs), more=more)


class _CalledModule(TracedFunction):
    """StableHLO, which a TensorFlow function calls."""

    structure = ""

    def run_eagerly(self, lowered: Lowered, interpret: Interpret | None = None) -> None:
        return None


def _calling(program: Program, module: Stablehlo, case_id: str, device: str) -> Trace:
    """Inputs that are not given start as zeros, until the lowered module shows what it needs."""
    given = _padded(program.inputs, len(module.parameters))
    inputs = [
        np.zeros([_UNKNOWN_SIZE if n is None else n for n in each.shape], each.dtype)
        if value is None
        else value
        for value, each in zip(given, module.parameters, strict=True)
    ]
    calling = replace(program, fn=module.as_function(), inputs=inputs)
    if missing := [position for position, value in enumerate(given) if value is None]:
        try:
            lowered, _ = lower.lower(Trace(replace(calling, more=()), case_id, device))
        except CompileError as error:
            if any(None in module.parameters[position].shape for position in missing):
                raise CaseError(
                    f"the module has symbolic sizes, and {_UNKNOWN_SIZE} does not fit them all. "
                    f"Give from_hlo its inputs. {error}"
                ) from error
            raise
        found = parameter_needs(proto.load(lowered.module))
        needs = {name: found[number] for number, name in enumerate(lowered.parameters)}
        for position in missing:
            name, zeros = names.input_name((position,)), inputs[position]
            seed = seed_of(case_id, name)
            inputs[position] = generated.input_for(
                zeros.shape, zeros.dtype, needs.get(name, ()), seed
            )
    return Trace(calling, case_id, device)


class _BareModule(BareModule):
    """HLO, which has nothing to lower."""

    framework = Framework.TENSORFLOW
    versions = VERSIONS
    function = None
    structure = ""

    def __init__(
        self, program: Program, case_id: str, hlo: formats.Hlo, optimized: bool | None
    ) -> None:
        module = hlo.module
        lower.refuse_stateful_random_ops(module)
        original = type(module.host_program_shape)()
        original.CopyFrom(module.host_program_shape)
        flat = interface.standardize(module, optimized, hlo.devices)
        given = _by_place(hlo.arguments, original.parameters)
        given |= _by_place(program.inputs, original.parameters)
        shapes = module.host_program_shape.parameters
        types = [(tuple(s.dimensions), proto.numpy_dtype(s.element_type)) for s in shapes]
        if lacking := [dtype for _, dtype in types if not tensorflow_has(dtype)]:
            raise CaseError(
                f"the module takes {lacking[0].name}, which TensorFlow lacks. Take a wider type, "
                "and convert it inside the module."
            )
        if len(given) < len(types):
            needs = parameter_needs(module)
            for number, place in enumerate(flat.parameters):
                if place not in given:
                    seed = seed_of(case_id, names.input_name(place))
                    given[place] = generated.input_for(*types[number], needs[number], seed)
        inputs = Inputs(_nested(given, original.parameters), case_id)
        self.program, self.data = program, inputs.with_more(program.more, case_id)
        wanted = [f"{dtype.name}[{','.join(map(str, shape))}]" for shape, dtype in types]
        if (got := list(map(dtypes.describe, inputs.data.inputs.values()))) != wanted:
            raise CaseError(f"the module takes {wanted}, and from_hlo was given {got}")
        results = tuple(map(names.output_name, flat.results if flat.results[1:] else [()]))
        aliases = {results[r]: inputs.names[p] for r, p in flat.aliases.items()}
        self._lowered = Lowered(proto.dump(module), tuple(inputs.names), results, aliases)

    def lower(self) -> Lowered:
        return with_runs(self._lowered, self.program, self.data)

    def fingerprint(self) -> bytes:
        return self._lowered.module

    def lowered_text(self) -> HloText:
        return HloText(toolbox.text_of(self._lowered.module))

    def line_of(self, op_name: str, op_type: str, root: Path) -> str:
        return ""


class _DonatingModule(_BareModule):
    """The HLO of a call to StableHLO, with the donations that the call drops."""

    def __init__(self, called: Trace, donations: Mapping[int, int | None]) -> None:
        self.program, self.data = called.program, called.data
        lowered, _ = lower.lower(called)
        module, aliases = proto.load(lowered.module), {}
        is_tuple = proto.type_name(module.host_program_shape.result) == "TUPLE"
        for position, result in sorted(donations.items()):
            if (name := called.input_names[position]) not in lowered.parameters:
                continue  # it is empty
            number = lowered.parameters.index(name)
            if result is None:
                module.buffer_donor.entries.add(parameter_number=number)
            else:
                aliases[lowered.results[result]] = name
                module.input_output_alias.entries.add(
                    output_shape_index=[result] if is_tuple else [],
                    parameter_number=number,
                    kind=interface.MAY_ALIAS,
                )
        self._lowered = replace(lowered, module=proto.dump(module), aliases=aliases)


def _padded(inputs: Sequence[Any], count: int) -> list[Any]:
    if len(inputs) > count:
        raise CaseError(f"the module takes {count} inputs there, and was given {len(inputs)}")
    return [*inputs, *[None] * (count - len(inputs))]


def _by_place(
    inputs: Sequence[Any], shapes: Sequence[proto.Shape], path: interface.Path = ()
) -> dict[interface.Path, Any]:
    """Returns the inputs that were given, by their places among the parameters."""
    found: dict[interface.Path, Any] = {}
    for index, (value, shape) in enumerate(zip(_padded(inputs, len(shapes)), shapes, strict=True)):
        place, kind = (*path, index), proto.type_name(shape)
        if value is None:
            continue
        if kind == "TOKEN" or (kind == "TUPLE" and not isinstance(value, list | tuple)):
            fitting = "None" if kind == "TOKEN" else "a list of its elements"
            raise CaseError(f"{names.input_name(place)} is a {kind.lower()}; give {fitting}")
        found |= _by_place(value, shape.tuple_shapes, place) if kind == "TUPLE" else {place: value}
    return found


def _nested(
    values: Mapping[interface.Path, Any], shapes: Sequence[proto.Shape], path: interface.Path = ()
) -> list[Any]:
    """The reverse of `_by_place`, with None for a token."""
    return [
        _nested(values, shape.tuple_shapes, (*path, index))
        if proto.type_name(shape) == "TUPLE"
        else values.get((*path, index))
        for index, shape in enumerate(shapes)
    ]
