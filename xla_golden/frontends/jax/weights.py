"""The weights of a program that is not a jitted function, made into its arguments."""

import functools
import types
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import jax

from xla_golden.cases.program import Program
from xla_golden.frontends.jax import leaves


class Weights(Protocol):
    #: By name, as they were built.
    originals: Mapping[str, Any]
    trainable: Collection[str]
    #: The weights and inputs that a call changes in place.
    updated: Sequence[str]

    def call(self, values: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        """Calls the program on these weights and inputs. Returns its result, and the `updated`."""

    def idle_names(self) -> set[str]:
        """Returns the names of the layers and variables that exist beside the program's own."""


class PytreeWeights:
    """The arrays in a model that is a pytree, as Equinox's and Flax NNX's are.

    NNX changes a model in place, also one among the inputs. A first trace finds what it changes.
    """

    def __init__(self, program: Program, inputs: leaves.Leaves, data: Mapping[str, Any]) -> None:
        fn, self._call = program.fn, program.call
        self._method = fn.__func__ if isinstance(fn, types.MethodType) else None
        model = fn.__self__ if isinstance(fn, types.MethodType) else fn
        self._model = leaves.Leaves(model, _name, lambda _, leaf: leaves.is_array(leaf))
        self._inputs = inputs
        self.originals: Mapping[str, Any] = self._model.originals
        # A generated variance for a batch norm could be negative.
        self.trainable: Collection[str] = {n for n in self.originals if not n.endswith("/var")}
        self.updated: Sequence[str] = ()

        def find_updated(values: Mapping[str, Any]) -> None:
            after = self._run(values)[1]
            self.updated = [name for name, value in after.items() if value is not values[name]]

        jax.eval_shape(find_updated, {**self.originals, **data})

    def call(self, values: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        returned, after = self._run(values)
        return returned, [after[name] for name in self.updated]

    def idle_names(self) -> set[str]:
        """There are none: every array of the model is an argument, used or not."""
        return set()

    def _run(self, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        model, arguments = self._model.filled(values), self._inputs.filled(values)
        fn = functools.partial(self._method, model) if self._method else model
        returned = self._call(fn, arguments)
        return returned, self._model.values_in(model) | self._inputs.values_in(arguments)


def _name(path: leaves.Path) -> str:
    return "/".join(["model", *map(str, path)]).removesuffix("/value")
