"""Chooses ways to split a program's data over several devices, and writes them into its module."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jax.extend.mlir import ir

from xla_golden.backends.pjrt import private, route
from xla_golden.errors import UnsupportedError
from xla_golden.numerics.generate import seed_of
from xla_golden.protos.lowered import Lowered

#: By parameter, the names of the mesh's axes over which each of its own axes is split.
_Split = Mapping[str, Mapping[int, str]]
_Shapes = Mapping[str, Sequence[int]]
_MATMULS = ("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")
_PARAMETERS_NAMED = 3
#: Hundreds of unrelated splits would take minutes to compile.
_MOST_MIXED = 12


def splits(lowered: Lowered, devices: int) -> dict[str, Lowered]:
    """Returns a module for each different split, under words that describe it."""
    if private.has_dynamic_shapes(lowered.module):
        raise UnsupportedError("it has dynamic shapes, which XLA's partitioner does not take")
    rows = max(n for n in range(1, devices + 1) if devices % n == 0 and n * n <= devices)
    mesh = {"x": devices // rows, "y": rows}
    shapes = dict(zip(lowered.parameters, private.shapes(lowered.module)[0], strict=True))
    seen: list[_Split] = []
    found = {}
    for kind, wanted in _candidates(shapes, two_axes=rows > 1):
        split = {
            name: kept
            for name, axes in wanted.items()
            if (kept := {axis: over for axis, over in axes.items() if shapes[name][axis] > 1})
        }
        if split and split not in seen:
            seen.append(split)
            found[f"the {kind} split ({_described(split)})"] = _constrained(lowered, split, mesh)
    return found


def _candidates(shapes: _Shapes, two_axes: bool) -> Iterator[tuple[str, _Split]]:
    """An axis need not divide evenly. "xy" is over all devices; "x" and "y" over part of them."""
    ranks = {name: len(shape) for name, shape in shapes.items() if shape and 0 not in shape}
    inputs = {name: rank for name, rank in ranks.items() if name.startswith("input")}
    yield "batch", {name: {0: "xy"} for name in inputs}
    yield "feature", {name: {rank - 1: "xy"} for name, rank in ranks.items()}
    yield (
        "spatial",
        {
            name: {1: "x", 2: "y"} if rank > 3 and two_axes else {1: "xy"}
            for name, rank in inputs.items()
            if rank > 2
        },
    )
    choices = [("xy",), ("x",), ("y",), ("x", "y"), ("y", "x")] if two_axes else [("xy",)]
    mixed = {}
    for name in sorted(ranks, key=lambda name: (name not in inputs, seed_of(name)))[:_MOST_MIXED]:
        generator = random.Random(f"{name} {list(shapes[name])}")
        axes = [axis for axis, size in enumerate(shapes[name]) if size > 1]
        generator.shuffle(axes)
        mixed[name] = dict(sorted(zip(axes, generator.choice(choices), strict=False)))
    yield "mixed", mixed


def _described(split: _Split) -> str:
    parts = [
        f"'{name}' on {'axes' if len(axes) > 1 else 'axis'} {' and '.join(map(str, axes))}"
        for name, axes in list(split.items())[:_PARAMETERS_NAMED]
    ]
    others = len(split) - len(parts)
    return ", ".join(parts) + (f", and {others} more" if others else "")


def _constrained(lowered: Lowered, split: _Split, mesh: Mapping[str, int]) -> Lowered:
    """Every device is given whole arguments, and a constraint inside the program splits them.

    Unlike an argument's own sharding, that also takes an axis that does not divide evenly.
    """
    module = route.routed(lowered).module
    with module.context, ir.Location.unknown():
        _drop_own_shardings(module)
        _sum_in_float32(module)
        sizes = ", ".join(f'"{name}"={size}' for name, size in mesh.items())
        declared = ir.Module.parse(f"sdy.mesh @mesh = <[{sizes}]>")
        module.body.append(declared.body.operations[0])
        main = ir.SymbolTable(module.operation)["main"]
        block = main.regions[0].blocks[0]
        for name, argument in zip(lowered.parameters, block.arguments, strict=True):
            if name in split:
                rank = ir.RankedTensorType(argument.type).rank
                axes = _axes(split[name].get(axis, "") for axis in range(rank))
                sharding = ir.Attribute.parse(f"#sdy.sharding<@mesh, {axes}>")
                constraint = ir.Operation.create(
                    "sdy.sharding_constraint",
                    [argument.type],
                    [argument],
                    {"sharding": sharding},
                    ip=ir.InsertionPoint.at_block_begin(block),
                )
                argument.replace_all_uses_except(constraint.result, constraint)
        for key, types in (("arg_attrs", main.type.inputs), ("res_attrs", main.type.results)):
            given = main.attributes[key] if key in main.attributes else [()] * len(types)
            main.attributes[key] = ir.ArrayAttr.get(list(map(_replicated, given, types)))
        return replace(lowered, module=private.to_hlo(module))


def _replicated(attributes: Any, tensor: Any) -> Any:
    """Adds to an argument's or a result's attributes that every device has all of it."""
    whole = ir.Attribute.parse(f"#sdy.sharding<@mesh, {_axes([''] * tensor.rank)}>")
    kept = {each.name: each.attr for each in attributes if "xla.sdy." not in str(each.attr)}
    return ir.DictAttr.get({**kept, "sdy.sharding": whole})


def _drop_own_shardings(module: Any) -> None:
    """JAX gives even a program for one device some, as on a PRNG key.

    Their mesh is about to be replaced, and XLA crashes on a sharding whose mesh is missing.
    """
    for each in route.operations(module.operation):
        if each.name == "stablehlo.custom_call":
            target = each.attributes["call_target_name"].value
            if target in ("Sharding", "xla.sdy.FuncResultSharding"):
                each.result.replace_all_uses_with(each.operands[0])
                each.erase()
            elif target.startswith("xla.sdy."):
                raise UnsupportedError("it has per-device code for a mesh of one device")


def _sum_in_float32(module: Any) -> None:
    """Widens the results of narrow matmuls, and rounds them once, as one device does.

    Each device would round its part of the sum, for which the golden's budgets do not allow.
    """
    for each in route.operations(module.operation):
        narrow = each.result.type if each.name in _MATMULS else None
        if narrow and str(narrow.element_type).startswith(("f16", "bf16", "f8")):
            each.result.set_type(ir.RankedTensorType.get(narrow.shape, ir.F32Type.get()))
            rounded = ir.Operation.create(
                "stablehlo.convert", [narrow], [each.result], ip=ir.InsertionPoint.after(each)
            )
            each.result.replace_all_uses_except(rounded.result, rounded)


def _axes(over: Iterable[str]) -> str:
    """Writes "xy", "" as Shardy does: [{"x", "y"}, {}]."""
    each = ("{" + ", ".join(f'"{name}"' for name in names) + "}" for names in over)
    return f"[{', '.join(each)}]"
