"""The arrays in a pytree, each with a name and in the form in which a golden stores it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from xla_golden.cases.program import is_shape
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends import names
from xla_golden.frontends.jax import private
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data, placeholder
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate, seed_of
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import input_set_prefix

Path = tuple[Any, ...]
_NUMBERS = (bool, int, float, complex)


def with_paths(tree: Any) -> tuple[list[tuple[Path, Any]], Any]:
    """Returns the leaves, each with its keys, positions and attributes, and the tree's form."""
    found, form = jax.tree_util.tree_flatten_with_path(tree)
    return [(tuple(map(_step, path)), leaf) for path, leaf in found], form


def _step(key: Any) -> Any:
    return next((getattr(key, name) for name in ("key", "idx", "name") if hasattr(key, name)), key)


def is_array(leaf: Any) -> bool:
    has_values = hasattr(leaf, "__array__") and not isinstance(leaf, type)
    return has_values or isinstance(leaf, Recipe) or is_shape(leaf)


def as_shape(leaf: Any) -> Any:
    """Returns JAX's description for another library's, or for a generated input."""
    if isinstance(leaf, jax.ShapeDtypeStruct) or not (is_shape(leaf) or isinstance(leaf, Recipe)):
        return leaf
    stand_in = placeholder(leaf.shape, leaf.dtype)
    return jax.ShapeDtypeStruct(stand_in.shape, stand_in.dtype)


def is_traced(leaf: Any) -> bool:
    """Whether it is JAX's own array, or stands for one."""
    return isinstance(leaf, jax.Array | jax.ShapeDtypeStruct)


def parts_of(node: Any) -> dict[Any, Any] | None:
    """Returns the static data and the children of a registered kind of node. None for a leaf."""
    children, form = jax.tree_util.tree_flatten_with_path(node, lambda each: each is not node)
    if node is None or (data := form.node_data()) is None:
        return None
    return {"static": data[1], **{_step(key): child for (key,), child in children}}


def to_array(value: Any) -> Array:
    """Returns what XLA sees: a key's bits, and 32 bits for a number unless x64 is on."""
    if is_shape(value):
        of_keys = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        return placeholder(value.shape, "uint32" if of_keys else value.dtype)
    if is_key(value):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    if array.dtype == jax.dtypes.float0:  # the gradient of an integer
        return np.zeros(array.shape, bool)
    # A copy, since a donated buffer must not be shared.
    return np.array(array, jax.dtypes.canonicalize_dtype(array.dtype), order="C")


def like(original: Any, array: Array) -> Any:
    """Returns the array as the same kind of argument: a key, a number, weakly typed, sharded."""
    if is_shape(original):
        return original
    if type(original) in _NUMBERS:
        return array.item()
    if is_key(original):
        value = jax.random.wrap_key_data(array, impl=jax.random.key_impl(original))
    else:
        value = jax.numpy.array(array)
        value = private.weakly_typed(value) if getattr(original, "weak_type", False) else value
    if isinstance(original, jax.Array) and not is_key(original) and _has_own_format(original):
        return jax.device_put(value, original.format)
    several = isinstance(original, jax.Array) and len(original.sharding.device_set) > 1
    if several or has_explicit_axes(original):
        return jax.device_put(value, original.sharding)
    return value


def _has_own_format(array: Any) -> bool:
    """Whether it is not row-major, or not in its device's memory."""
    order = list(array.format.layout.major_to_minor) if array.format.layout else []
    return bool(order != sorted(order) or array.sharding.memory_kind == "pinned_host")


def has_explicit_axes(value: Any) -> bool:
    """Whether it lies on a mesh whose axes are part of its type."""
    mesh = getattr(getattr(value, "sharding", None), "mesh", None)
    return mesh is not None and jax.sharding.AxisType.Explicit in mesh.axis_types


def needs_x64(tree: Any) -> bool:
    """Whether it has 64-bit data on purpose. JAX narrows NumPy's, which come by default."""
    chosen = (each for each in jax.tree.leaves(tree) if isinstance(each, Recipe | jax.Array))
    return any(str(each.dtype).endswith(("t64", "x128")) for each in chosen)


def is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


class Leaves:
    """A pytree whose data can be taken out and put back. Its other leaves stay as they are."""

    def __init__(
        self, tree: Any, name: Callable[[Path], str], is_data: Callable[[Path, Any], bool]
    ) -> None:
        found, self._form = with_paths(tree)
        self._leaves = [leaf for _, leaf in found]
        self._positions = [i for i, (path, leaf) in enumerate(found) if is_data(path, leaf)]
        self._paths = [found[i][0] for i in self._positions]
        self.names = names.distinct(map(name, self._paths))
        self.originals = {
            n: self._leaves[i] for n, i in zip(self.names, self._positions, strict=True)
        }

    def filled(self, values: Mapping[str, Any]) -> Any:
        leaves = list(self._leaves)
        for name, position in zip(self.names, self._positions, strict=True):
            leaves[position] = values[name]
        return self._form.unflatten(leaves)

    def values_in(self, tree: Any) -> dict[str, Any]:
        """The reverse of `filled`, for a tree that a call may have changed in place."""
        found = dict(with_paths(tree)[0])
        pairs = zip(self.names, self._paths, strict=True)
        return {name: found[path] for name, path in pairs if path in found}

    def arguments(self, arrays: Arrays) -> dict[str, Any]:
        return {name: like(self.originals[name], arrays[name]) for name in self.names}

    def data(self, case_id: str) -> Data:
        arrays, recipes = {}, {}
        for name, leaf in self.originals.items():
            if isinstance(leaf, Recipe):
                seed = seed_of(case_id, name) if leaf.seed is None else leaf.seed
                recipes[name] = replace(leaf, seed=seed)
                leaf = generate(recipes[name])
            elif not (is_key(leaf) or is_shape(leaf)) and not dtypes.is_numeric(
                np.asarray(leaf).dtype
            ):
                raise CompileError(f"input '{name}' is not numeric, and XLA takes nothing else")
            arrays[name] = to_array(leaf)
        return Data(arrays, {}, recipes)

    def outline(self, arrays: Arrays) -> tuple[list[Any], Any]:
        """Returns what a compiled program depends on: shapes, types and plain values, and form."""
        described = (dtypes.describe(arrays[name]) for name in self.names)
        by_position = dict(zip(self._positions, described, strict=True))
        return [by_position.get(i, leaf) for i, leaf in enumerate(self._leaves)], self._form


def inputs(given: Sequence[Any], static: set[Path] | None, prefix: str = "") -> Leaves:
    """`static` has the paths of a jitted function's static arguments.

    Such a function also takes Python numbers as data. To any other they are passed as they are.
    """

    def is_data(path: Path, leaf: Any) -> bool:
        if static is None:
            return is_array(leaf)
        is_static = path[:1] in static or path[:2] in static
        if not is_static and not is_array(leaf) and type(leaf) not in _NUMBERS:
            raise CaseError(
                f"'{prefix}{names.input_name(path)}' is a {type(leaf).__name__}. Pass an array, a "
                "number or xg.normal(shape) in its place, or make it a static argument"
            )
        return not is_static

    return Leaves(list(given), lambda path: prefix + names.input_name(path), is_data)


def with_more(
    first: Leaves, more: Sequence[Sequence[Any]], static: set[Path] | None, case_id: str
) -> Data:
    """Returns the data of all input sets, which must have the same form."""
    data = first.data(case_id)
    arrays, recipes = dict(data.inputs), dict(data.recipes)
    for index, given in enumerate(more):
        own = (other := inputs(given, static, input_set_prefix(index))).data(case_id)
        if (outline := other.outline(own.inputs)) != first.outline(arrays):
            raise CaseError(
                f"more[{index}] is {outline}, and the first inputs are {first.outline(arrays)}. "
                "One executable takes one set of shapes, types and plain values"
            )
        arrays |= own.inputs
        recipes |= own.recipes
    return Data(arrays, {}, recipes)
