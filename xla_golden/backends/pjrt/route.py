"""Turns a stored HLO module into the StableHLO that every PJRT plugin takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
from jax.extend.mlir import hlo_to_stablehlo, ir
from jax.extend.mlir.dialects import stablehlo

from xla_golden.backends.pjrt import private, sharded
from xla_golden.backends.pjrt.execution import Signature
from xla_golden.errors import UnsupportedError
from xla_golden.protos.lowered import Lowered

_BOUNDS = re.compile(r"bounds<([^>]*)>")
_ALIASES = "mhlo.input_output_alias"


@dataclass(frozen=True)
class Routed:
    #: An MLIR module.
    module: Any
    signature: Signature
    #: How many devices its shardings speak of.
    devices: int = 1
    #: Whether they are Shardy's. It would drop those in GSPMD's form without a word.
    shardy: bool = False


def routed(lowered: Lowered) -> Routed:
    """Raises `UnsupportedError` for a program that StableHLO cannot say."""
    try:
        signature = Signature.of(lowered)
        with private.mlir_context(), ir.Location.unknown():
            module = ir.Module.parse(hlo_to_stablehlo(lowered.module))
            _refuse_optimized(module)
            _drop_copies(module)
            _keep_algorithms(module)
            _free_unsharded_results(module)
            _set_attributes(module, lowered, signature)
            sized = _pad_dynamic_results(module, lowered.results)
            module.operation.verify()
        devices = sharded.devices_needed(lowered.module)
    except (jax.errors.JaxRuntimeError, ir.MLIRError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UnsupportedError(f"its HLO cannot be converted to StableHLO: {cause}") from error
    return Routed(module, replace(signature, sized=sized), devices, b"xla.sdy." in lowered.module)


def operations(parent: Any) -> Iterator[Any]:
    """Yields every operation inside an MLIR operation, innermost first."""
    for region in parent.regions:
        for block in region.blocks:
            for child in list(block.operations):
                yield from operations(child.operation)
                yield child.operation


def _refuse_optimized(module: Any) -> None:
    """A PJRT client always runs XLA's passes, which abort on what only they should make."""
    for operation in operations(module.operation):
        several = operation.name == "mhlo.fusion" and len(operation.results) > 1
        if several or operation.name == "mhlo.bitcast":
            raise UnsupportedError(
                "it is already optimized; from_hlo(..., optimized=False) undoes that"
            )


def _drop_copies(module: Any) -> None:
    """StableHLO has no copy. It changes no value, and XLA inserts the ones that it needs."""
    for operation in operations(module.operation):
        if operation.name == "mhlo.copy":
            operation.result.replace_all_uses_with(operation.operands[0])
            operation.erase()


def _keep_algorithms(module: Any) -> None:
    """A simple dot comes back as `stablehlo.dot`, whose algorithm no compiler reads."""
    for operation in operations(module.operation):
        if operation.name == "stablehlo.dot" and "algorithm" in operation.attributes:
            left, right = operation.operands
            numbers = stablehlo.DotDimensionNumbers.get([], [], [left.type.rank - 1], [0])
            with ir.InsertionPoint(operation):
                algorithm = operation.attributes["algorithm"]
                general = stablehlo.dot_general(
                    operation.result.type, left, right, numbers, algorithm=algorithm
                )
            operation.result.replace_all_uses_with(general)
            operation.erase()


def _set_attributes(module: Any, lowered: Lowered, signature: Signature) -> None:
    """Puts back layouts, kinds of memory, and the donations whose use is left to XLA."""
    added = {n: {k: ir.StringAttr.get(v) for k, v in e.items()} for n, e in lowered.formats.items()}
    for name in signature.donors:
        added.setdefault(f"parameter {name}", {})["jax.buffer_donor"] = ir.BoolAttr.get(True)
    main, own = ir.SymbolTable(module.operation)["main"], module.operation.attributes
    if len(lowered.results) == 1 and _ALIASES in own:  # StableHLO has no tuple around one result
        text = str(own[_ALIASES]).replace(
            "output_index = array<i64: 0>", "output_index = array<i64>"
        )
        own[_ALIASES] = ir.Attribute.parse(text)
    sides = ("parameter", lowered.parameters, "arg_attrs"), ("result", lowered.results, "res_attrs")
    for side, names, key in sides if added else ():
        present = main.attributes[key] if key in main.attributes else [()] * len(names)
        merged = (
            {each.name: each.attr for each in attributes} | added.get(f"{side} {name}", {})
            for name, attributes in zip(names, present, strict=True)
        )
        main.attributes[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, merged)))


def _free_unsharded_results(module: Any) -> None:
    """If one result has a sharding, HLO gives each of them one, which XLA takes for GSPMD's.

    It would then not run Shardy, whose own shardings of results are custom calls.
    """
    for function in module.body.operations if "xla.sdy.meshes" in str(_attributes(module)) else ():
        if "res_attrs" not in function.attributes:
            continue
        end = list(function.regions[0].blocks[0].operations)[-1]
        kept = []
        for value, attributes in zip(end.operands, function.attributes["res_attrs"], strict=True):
            marked = "xla.sdy.FuncResultSharding" in str(_attributes(value.owner))
            own = {e.name: e.attr for e in attributes if marked or e.name != "mhlo.sharding"}
            kept.append(ir.DictAttr.get(own))
        function.attributes["res_attrs"] = ir.ArrayAttr.get(kept)


def _attributes(owner: Any) -> list[str]:
    """Those of an operation or module, as text. An argument's owner is a block, and has none."""
    found = getattr(owner, "operation", None)
    return [str(found.attributes[name]) for name in found.attributes] if found is not None else []


def _pad_dynamic_results(module: Any, names: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    """JAX reads a dynamic result at its bound, so each true size becomes a further result."""
    main = ir.SymbolTable(module.operation)["main"]
    end = list(main.regions[0].blocks[0].operations)[-1]
    values, sizes, sized = list(end.operands), [], []
    if len(values) != len(names):
        raise UnsupportedError("its results are nested tuples, which PJRT does not return")
    scalar = ir.RankedTensorType.get([], ir.IntegerType.get_signless(32))
    with ir.InsertionPoint(end):
        for position, name in enumerate(names):
            for axis, bound in _dynamic_axes(values[position].type):
                sizes.append(stablehlo.get_dimension_size(values[position], axis))
                sized.append((name, axis))
                whole = ir.DenseElementsAttr.get_splat(
                    scalar, ir.IntegerAttr.get(scalar.element_type, bound)
                )
                values[position] = stablehlo.set_dimension_size(
                    values[position], stablehlo.constant(whole), axis
                )
        if not sized:
            return ()
        results = [*values, *sizes]
        ir.Operation.create("func.return", operands=results)
    end.erase()
    inputs = ir.FunctionType(ir.TypeAttr(main.attributes["function_type"]).value).inputs
    function_type = ir.FunctionType.get(inputs, [result.type for result in results])
    main.attributes["function_type"] = ir.TypeAttr.get(function_type)
    if "res_attrs" in main.attributes:
        kept = list(ir.ArrayAttr(main.attributes["res_attrs"]))
        main.attributes["res_attrs"] = ir.ArrayAttr.get(kept + [ir.DictAttr.get({})] * len(sizes))
    return tuple(sized)


def _dynamic_axes(tensor_type: Any) -> list[tuple[int, int]]:
    found = _BOUNDS.search(str(tensor_type))
    bounds = found[1].split(", ") if found else []
    return [(axis, int(bound)) for axis, bound in enumerate(bounds) if bound != "?"]
