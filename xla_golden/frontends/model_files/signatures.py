"""Inputs that fit a model's signature: generated, or read from a file."""

import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from xla_golden.cases import inputs as generators
from xla_golden.errors import CaseError, suggestion
from xla_golden.frontends.tensorflow import private
from xla_golden.native import messages
from xla_golden.numerics import dtypes
from xla_golden.numerics.dtypes import Array
from xla_golden.numerics.recipe import Recipe

_BATCH = 2
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
#: Ops that hand ids on. Keras wraps negative ids round with a select.
_PASS_ON = "Cast ConcatV2 ExpandDims Identity Pack Reshape SelectV2 Squeeze StridedSlice".split()

Shapes = Mapping[str, Sequence[int]]


def generated_inputs(
    model: Callable[..., Any], specs: list[Any] | None, shapes: Shapes
) -> list[Any]:
    """`shapes` gives sizes by an input's name, or under "" for the only input."""
    if specs is None:
        raise CaseError(
            "The file does not say what the model takes. Pass --inputs FILE, or inputs=."
        )
    flat = tf.nest.flatten(specs)
    names = [spec.name for spec in flat]
    if "" in shapes and len(flat) == 1:
        shapes = {names[0]: shapes[""]}
    for name in shapes:
        if name not in names:
            raise CaseError(
                f"--shape takes NAME=SIZES, and no input is '{name}'. {suggestion(name, names)}"
            )
    sized = [tf.TensorSpec(_shape(spec, shapes), spec.dtype) for spec in flat]
    if isinstance(model, keras.Layer) and keras.backend.backend() != "tensorflow":
        raise CaseError(
            "Inputs are generated from a TensorFlow graph, and Keras is on another backend. "
            "Pass --inputs FILE, or inputs=."
        )
    try:
        call = tf.function(
            lambda *given: model(*tf.nest.pack_sequence_as(specs, given)), autograph=False
        )
        graph = call.get_concrete_function(*sized).graph
    except Exception as error:
        cause = messages.summary(error, limit=300)
        raise CaseError(f"The model does not take inputs of these shapes: {cause}") from error
    recipes = [
        _recipe(spec, name, _rows(tensor))
        for spec, name, tensor in zip(sized, names, graph.inputs, strict=False)
    ]
    return list(tf.nest.pack_sequence_as(specs, recipes))


def inputs_from_file(specs: list[Any] | None, file: Path) -> list[Any]:
    """An `.npz` holds the arrays under the inputs' names, or in their order."""
    try:
        loaded = np.load(file, allow_pickle=False)
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (
        OSError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        tokenize.TokenError,
    ) as error:
        raise CaseError(
            f"{file.name} cannot be read as a .npy or .npz file of numbers: {error}"
        ) from error
    if specs is None:
        return list(arrays.values()) if "arr_0" in arrays or len(arrays) == 1 else [arrays]
    leaves = private.leaves_with_paths(specs)
    chosen = []
    for position, (path, spec) in enumerate(leaves):
        keys = [
            spec.name,
            path[-1],
            f"arr_{position}",
            *(arrays if len(arrays) == len(leaves) == 1 else ()),
        ]
        if (key := next((key for key in keys if key in arrays), None)) is None:
            raise CaseError(
                f"{file.name} has no array for the input '{spec.name}'; it has {list(arrays)}."
            )
        chosen.append(_fitted(arrays[key], spec, file))
    return list(tf.nest.pack_sequence_as(specs, chosen))


def _fitted(array: Array, spec: Any, file: Path) -> Array:
    wanted = dtypes.resolve(spec.dtype)
    fits = dtypes.is_numeric(array.dtype) and spec.shape.is_compatible_with(array.shape)
    if not fits or not (dtypes.is_inexact(wanted) or np.array_equal(array.astype(wanted), array)):
        raise CaseError(
            f"{file.name} has {dtypes.describe(array)} for the input '{spec.name}', which takes "
            f"{wanted.name}{spec.shape}. Save it with that type and shape, and with a batch axis."
        )
    return array.astype(wanted)


def _shape(spec: Any, shapes: Shapes) -> list[int]:
    if spec.name in shapes:
        if not spec.shape.is_compatible_with(shapes[spec.name]):
            raise CaseError(
                f"The input '{spec.name}' has the shape {spec.shape}, not {shapes[spec.name]}."
            )
        return list(shapes[spec.name])
    sizes = [None, None] if spec.shape.rank is None else spec.shape.as_list()
    sizes[:1] = [_BATCH if size is None else size for size in sizes[:1]]
    if None in sizes:
        example = ",".join(str("N" if size is None else size) for size in sizes)
        raise CaseError(
            f"The input '{spec.name}' has the shape {spec.shape}. Give the unknown sizes: "
            f"--shape {spec.name}={example} (in Python, pass inputs=)."
        )
    return [int(size) for size in sizes if size is not None]


def _recipe(spec: Any, name: str, rows: int | None) -> Recipe:
    shape, dtype = spec.shape.as_list(), dtypes.resolve(spec.dtype)
    if not dtypes.is_numeric(dtype):
        raise CaseError(
            f"The input '{name}' takes {spec.dtype.name}s, which XLA cannot. Save the model "
            "without its text preprocessing."
        )
    if dtypes.is_inexact(dtype):
        return (
            generators.integers(shape, 0, rows, dtype) if rows else generators.normal(shape, dtype)
        )
    if rows is None and "mask" in name.lower():  # a random mask could hide a whole row
        return generators.integers(shape, 1, 2, dtype)
    most = min(rows or (256 if dtype == np.uint8 else 2), dtypes.integer_range(dtype)[1] + 1)
    return generators.integers(shape, 0, most, dtype)


def _rows(tensor: Any) -> int | None:
    """The size of the smallest table that a tensor's own values index, if they index any."""
    found, seen, pending = [], set(), [tensor]
    while pending:
        value = pending.pop()
        if value.ref() in seen:
            continue
        seen.add(value.ref())
        for op in value.consumers():
            positions = [i for i, each in enumerate(op.inputs) if each is value]
            if op.type in _GATHERS and 1 in positions:
                found.append(private.leading_size(op.inputs[0]))
            elif op.type == "OneHot":
                found.append(tf.get_static_value(op.inputs[1]))
            elif op.type in _CALLS:
                pending += [
                    graph.inputs[i] for graph in private.called_graphs(op) for i in positions
                ]
            elif op.type in _PASS_ON and op.outputs:
                pending += op.outputs
    return min((int(size) for size in found if size), default=None)
