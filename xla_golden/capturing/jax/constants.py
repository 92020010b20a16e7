"""Makes parameters of the arrays that a function closes over, so that no golden holds them."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir

from xla_golden.capturing import calls
from xla_golden.capturing.jax import private
from xla_golden.errors import CaseError
from xla_golden.frontends.jax import equations, leaves
from xla_golden.frontends.jax.private import bytecode_of
from xla_golden.numerics.dtypes import Array

#: So few numbers are more likely settings than data.
_FEW = 4


def keys_in(traced: private.Traced) -> list[Array]:
    """Returns the random keys that it closes over. Suites often draw new ones, so they are data."""
    jaxpr = traced.jaxpr
    by_variable = dict(zip(map(id, jaxpr.jaxpr.constvars), jaxpr.consts, strict=True))
    wrapped = (e.invars[0] for e in equations.of(traced) if e.primitive.name == "random_wrap")
    raw = (getattr(each, "val", by_variable.get(id(each))) for each in wrapped)
    found = (*filter(leaves.is_key, equations.constants(traced)), *raw)
    return [leaves.to_array(each) for each in found if each is not None]


def to_take_out(traced: private.Traced, module: Any, keys: list[Array]) -> dict[str, Array]:
    """Returns those of the module's constants that must not stay in it, each with a name."""
    arrays = map(_as_lowered, (e for e in equations.constants(traced) if np.ndim(e)))
    if not (wanted := [*filter(calls.must_leave_the_program, arrays), *keys]):
        return {}
    with module.context, ir.Location.unknown():
        values = list(map(private.attribute_of, wanted))
    by_value, types = dict(zip(map(str, values), wanted, strict=True)), {e.type for e in values}
    used = dict.fromkeys(_value(op, types) for op in _operations(module.operation))
    found = (by_value[each] for each in used if each in by_value)
    return {calls.constant_name(number): each for number, each in enumerate(found)}


def refuse_stacked_numbers(traced: private.Traced) -> None:
    """An array that the program joins from single numbers may be data, and cannot be taken out."""
    numbers: dict[int, Any] = {}
    for each in equations.of(traced):
        given = [getattr(one, "val", numbers.get(id(one))) for one in each.invars]
        if not given or any(one is None or np.ndim(one) for one in given):
            continue
        is_private = len(given) > _FEW and not calls.may_store(len(given))
        if each.primitive.name not in ("concatenate", "stack"):
            numbers |= dict.fromkeys(map(id, each.outvars), given[0])
        elif is_private and calls.must_leave_the_program(np.array(given)):
            raise CaseError(
                "it stacks numbers that may be data. Pass them as an array, or use --keep-data"
            )


def as_parameters(module: Any, arrays: Iterable[Array]) -> Any:
    """Returns a copy in which every function takes these constants after its own arguments."""
    if not (arrays := list(arrays)):
        return module
    with module.context, ir.Location.unknown():
        module, values = (
            ir.Module.parse(bytecode_of(module)),
            list(map(private.attribute_of, arrays)),
        )
        functions = [e.operation for e in module.body.operations if e.operation.name == "func.func"]
        for function in functions:
            _extend(function, values)
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            raise CaseError(
                "it has data compiled into per-device code. Pass them as an argument, or use "
                "--keep-data"
            ) from error
    return module


def _extend(function: Any, values: list[Any]) -> None:
    block, attributes = function.regions[0].blocks[0], function.attributes
    types = {each.type for each in values}
    added = {str(value): block.add_argument(value.type, function.location) for value in values}
    results = ir.FunctionType(ir.TypeAttr(attributes["function_type"]).value).results
    signature = ir.FunctionType.get([each.type for each in block.arguments], results)
    attributes["function_type"] = ir.TypeAttr.get(signature)
    if "arg_attrs" in attributes:
        empty = [ir.DictAttr.get({})] * len(values)
        attributes["arg_attrs"] = ir.ArrayAttr.get([*attributes["arg_attrs"], *empty])
    for op in list(_operations(function)):
        if op.name == "func.call":
            new = ir.Operation.create(
                op.name,
                [each.type for each in op.results],
                [*op.operands, *added.values()],
                {name: op.attributes[name] for name in op.attributes},
                loc=op.location,
                ip=ir.InsertionPoint(op),
            ).results
        elif (value := _value(op, types)) in added:
            new = [added[value]]
        else:
            continue
        for old, result in zip(op.results, new, strict=True):
            old.replace_all_uses_with(result)
        op.erase()


def _value(op: Any, types: set[Any]) -> str:
    """Returns the text of a constant of these types. MLIR's Python cannot read every value."""
    if op.name != "stablehlo.constant" or op.result.type not in types:
        return ""
    return "dense" + str(op.get_asm(use_local_scope=True)).partition(" dense")[2].strip()


def _operations(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation
                yield from _operations(child.operation)


def _as_lowered(constant: Any) -> Array:
    """Of an array that repeats itself along an axis, JAX lowers only one slice."""
    if isinstance(constant, jax.Array):
        return leaves.to_array(constant)
    array = np.asarray(constant)
    first = tuple(slice(None) if stride or not array.size else 0 for stride in array.strides)
    return leaves.to_array(array[first])
