"""The weights of a program that is not a jitted function, made into its arguments."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from xla_golden.frontends.jax import leaves


class Weights(Protocol):
    #: By name, as they were built.
    originals: Mapping[str, Any]
    trainable: Collection[str]
    #: Those that a call changes.
    updated: Sequence[str]

    def call(self, values: Mapping[str, Any], arguments: Any) -> tuple[Any, list[Any]]:
        """Calls the program with these weights. Returns its result and the `updated` weights."""


class PytreeWeights:
    """The arrays in a model that is a pytree, as Equinox's and Flax NNX's are."""

    updated: Sequence[str] = ()

    def __init__(self, model: Callable[..., Any]) -> None:
        self._leaves = leaves.Leaves(model, _name, lambda _, leaf: leaves.is_array(leaf))
        self.originals: Mapping[str, Any] = self._leaves.originals
        self.trainable: Collection[str] = self._leaves.names

    def call(self, values: Mapping[str, Any], arguments: Any) -> tuple[Any, list[Any]]:
        return self._leaves.filled(values)(*arguments), []


def _name(path: leaves.Path) -> str:
    return "/".join(["model", *map(str, path)]).removesuffix("/value")
