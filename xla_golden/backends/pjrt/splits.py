"""Chooses ways to split a program's data over several devices, and writes them into its module."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jax.extend.mlir import ir

from xla_golden.backends.pjrt import private, route
from xla_golden.errors import UnsupportedError
from xla_golden.numerics.generate import seed_of
from xla_golden.protos.lowered import Lowered

#: For an array's axes, the names of the mesh's axes over which each is split.
_Axes = Mapping[int, str]
#: By parameter.
_Split = Mapping[str, _Axes]
_Shapes = Mapping[str, Sequence[int]]
_MATMULS = ("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")
_PARAMETERS_NAMED = 3
#: Hundreds of unrelated splits would take minutes to compile.
_MOST_MIXED = 12


def splits(lowered: Lowered, devices: int) -> dict[str, Lowered]:
    """Returns a module for each different split, under words that describe it."""
    mesh = _mesh(devices)
    shapes = dict(zip(lowered.parameters, private.shapes(lowered.module)[0], strict=True))
    seen: list[_Split] = []
    found = {}
    for kind, wanted in _candidates(shapes, two_axes=mesh["y"] > 1):
        split = {
            name: kept
            for name, axes in wanted.items()
            if (kept := {axis: over for axis, over in axes.items() if shapes[name][axis] > 1})
        }
        if split and split not in seen:
            seen.append(split)
            found[f"the {kind} split ({_described(split)})"] = _with_split(lowered, mesh, split)
    return found


def at_random(lowered: Lowered, devices: int, seed: str) -> Lowered:
    """Also splits the results of ops, or makes them whole, so that XLA must move data about."""
    mesh, generator = _mesh(devices), random.Random(seed)
    share = generator.choice((0.3, 0.6, 1))

    def axes_of(_: str, shape: Sequence[int]) -> _Axes | None:
        if generator.random() > share or not shape:
            return None
        return _any_axes(shape, mesh["y"] > 1, generator) if generator.random() < 0.8 else {}

    return _constrained(lowered, mesh, axes_of)


def _mesh(devices: int) -> dict[str, int]:
    rows = max(n for n in range(1, devices + 1) if devices % n == 0 and n * n <= devices)
    return {"x": devices // rows, "y": rows}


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
    first = sorted(ranks, key=lambda name: (name not in inputs, seed_of(name)))[:_MOST_MIXED]
    generators = {name: random.Random(f"{name} {list(shapes[name])}") for name in first}
    yield "mixed", {name: _any_axes(shapes[name], two_axes, generators[name]) for name in first}


def _any_axes(shape: Sequence[int], two_axes: bool, generator: random.Random) -> _Axes:
    choices = [("xy",), ("x",), ("y",), ("x", "y"), ("y", "x")] if two_axes else [("xy",)]
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    generator.shuffle(axes)
    return dict(sorted(zip(axes, generator.choice(choices), strict=False)))


def _described(split: _Split) -> str:
    parts = [
        f"'{name}' on {'axes' if len(axes) > 1 else 'axis'} {' and '.join(map(str, axes))}"
        for name, axes in list(split.items())[:_PARAMETERS_NAMED]
    ]
    others = len(split) - len(parts)
    return ", ".join(parts) + (f", and {others} more" if others else "")


def _with_split(lowered: Lowered, mesh: Mapping[str, int], split: _Split) -> Lowered:
    return _constrained(lowered, mesh, lambda name, _: split.get(name))


def _constrained(
    lowered: Lowered, mesh: Mapping[str, int], axes_of: Callable[[str, Sequence[int]], _Axes | None]
) -> Lowered:
    """Every device is given whole arguments, and constraints inside the program split them.

    Unlike an argument's own sharding, that also takes an axis that does not divide evenly.
    `axes_of` is asked about each parameter, and with no name about each op's result.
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
        results = [("", each) for op in block.operations for each in op.results]
        for name, value in [*zip(lowered.parameters, block.arguments, strict=True), *results]:
            if not isinstance(value.type, ir.RankedTensorType):
                continue
            if (chosen := axes_of(name, value.type.shape)) is not None:
                axes = _axes(chosen.get(axis, "") for axis in range(value.type.rank))
                sharding = {"sharding": ir.Attribute.parse(f"#sdy.sharding<@mesh, {axes}>")}
                point = ir.InsertionPoint
                place = point.at_block_begin(block) if name else point.after(value.owner)
                constraint = ir.Operation.create(
                    "sdy.sharding_constraint", [value.type], [value], sharding, ip=place
                )
                value.replace_all_uses_except(constraint.result, constraint)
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
