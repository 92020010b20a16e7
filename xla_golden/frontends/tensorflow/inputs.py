"""A program's inputs: a nest of arrays, recipes and plain values, as named tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.cases.program import is_shape
from xla_golden.errors import CaseError, CompileError
from xla_golden.frontends import names
from xla_golden.frontends.tensorflow import private, tensors
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data
from xla_golden.numerics.generate import generate, seed_of
from xla_golden.numerics.recipe import Recipe
from xla_golden.protos.lowered import input_set_prefix


class Inputs:
    def __init__(self, given: Sequence[Any], case_id: str, prefix: str = "") -> None:
        self._given = list(given)
        leaves = private.leaves_with_paths(self._given)
        self._leaves = [leaf for _, leaf in leaves]
        self._positions = [i for i, leaf in enumerate(self._leaves) if _is_data(leaf)]
        self.names = names.distinct(
            prefix + names.input_name(leaves[i][0]) for i in self._positions
        )
        if any(map(is_shape, self._leaves)):
            found = (self._leaves[position] for position in self._positions)
            self.tensors = [tensors.untouched(each) for each in found]
            arrays = dict(zip(self.names, map(tensors.shape_only, self.tensors), strict=True))
            self.data = Data(arrays, {}, shapes_only=True)
            return
        recipes, self.tensors = {}, []
        for name, position in zip(self.names, self._positions, strict=True):
            if isinstance(leaf := self._leaves[position], Recipe):
                seed = seed_of(case_id, name) if leaf.seed is None else leaf.seed
                recipes[name] = replace(leaf, seed=seed)
                leaf = generate(recipes[name])
            if not tensors.is_numeric(leaf):
                raise CompileError(f"input '{name}' is not numeric, and XLA takes nothing else")
            self.tensors.append(
                leaf if isinstance(leaf, tf.Tensor) else tf.constant(dtypes.plain(leaf))
            )
        arrays = dict(zip(self.names, map(tensors.to_array, self.tensors), strict=True))
        self.data = Data(arrays, {}, recipes)

    def with_more(self, more: Sequence[Sequence[Any]], case_id: str) -> Data:
        """Returns these data and those of further input sets, which must have the same form."""
        arrays, recipes = dict(self.data.inputs), dict(self.data.recipes)
        for index, given in enumerate(more):
            other = Inputs(given, case_id, input_set_prefix(index))
            if other._form() != self._form():
                raise CaseError(
                    f"more[{index}] is {other._form()}, and the first inputs are {self._form()}. "
                    "One executable takes one set of shapes, types and plain values"
                )
            arrays |= other.data.inputs
            recipes |= other.data.recipes
        return Data(arrays, {}, recipes)

    def _form(self) -> str:
        leaves = list(self._leaves)
        for position, array in zip(self._positions, self.data.inputs.values(), strict=True):
            leaves[position] = dtypes.describe(array)
        paths = (names.input_name(path) for path, _ in private.leaves_with_paths(self._given))
        return str(dict(zip(paths, leaves, strict=True)))

    def nested(self, flat: Sequence[Any]) -> Any:
        """Returns the function's arguments, with these tensors in the places of the data."""
        leaves = list(self._leaves)
        for position, tensor in zip(self._positions, flat, strict=True):
            leaves[position] = tensor
        return tf.nest.pack_sequence_as(self._given, leaves, expand_composites=True)


def _is_data(leaf: Any) -> bool:
    """Python numbers, strings and None are passed as they are, and become part of the program."""
    if isinstance(leaf, tf.Tensor):
        return bool(leaf.dtype != tf.resource)
    return is_shape(leaf) or isinstance(leaf, Recipe | np.ndarray | np.generic)
