"""The variables of Keras on JAX, made into a program's arguments and results."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import keras

from xla_golden.cases.program import Program
from xla_golden.errors import CaseError
from xla_golden.frontends import names
from xla_golden.frontends.jax import private
from xla_golden.frontends.keras_variables import private as keras_variables

#: The variables whose values each of a model's steps takes and returns, in that order.
_STATE = {
    "train_step": ("trainable", "non_trainable", "optimizer", "metrics"),
    "test_step": ("trainable", "non_trainable", "metrics"),
}


class KerasWeights:
    """Traces the function once, to build its layers and to see which variables it uses."""

    def __init__(
        self, program: Program, nested: Callable[[Any], Any], data: Mapping[str, Any]
    ) -> None:
        self._fn, self._nested = functools.partial(program.call, _without_state(program.fn)), nested
        self._rename: Callable[[str], str] = str
        with _Watching() as scope, self._layer_scopes() as layers, private.building_at_once():
            jax.eval_shape(lambda given: _discard(self._fn(nested(given))), data)
        used = list(scope.used.values())
        paths = [each.path for each in used]
        self._own_names = [*paths, *layers]
        self._rename = names.counter_remover(self._own_names, private.keras_name_counters())
        self._variables = dict(
            zip(names.distinct(map(self._rename, paths), data), used, strict=True)
        )
        self.originals: Mapping[str, Any] = {
            n: keras_variables.shape_of(v) or v.value for n, v in self._variables.items()
        }
        self.trainable: Collection[str] = {n for n, v in self._variables.items() if v.trainable}
        self.updated: Sequence[str] = [
            name for name, each in self._variables.items() if id(each) in scope.state_mapping
        ]

    def call(self, values: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        given = [(each, values[name]) for name, each in self._variables.items()]
        with _Watching(given) as scope, self._layer_scopes():
            returned = self._fn(self._nested(values))
        known = {id(each) for each in self._variables.values()}
        if new := [each.path for key, each in scope.used.items() if key not in known]:
            raise CaseError(
                f"the program makes the variable '{new[0]}' anew on each call. Make its layers "
                "outside the function"
            )
        return returned, [scope.get_current_value(self._variables[n]) for n in self.updated]

    def idle_names(self) -> set[str]:
        return set(map(self._rename, names.idle(self._own_names)))

    @contextlib.contextmanager
    def _layer_scopes(self) -> Iterator[set[str]]:
        """Puts each layer's name on its ops, as TensorFlow does, and collects the names."""
        seen, original = set(), keras.Layer.__call__

        def call(layer: Any, /, *arguments: Any, **options: Any) -> Any:
            seen.add(layer.name)
            with jax.named_scope(self._rename(layer.name)):
                return original(layer, *arguments, **options)

        keras.Layer.__call__ = call
        try:
            yield seen
        finally:
            keras.Layer.__call__ = original


class _Watching(keras.StatelessScope):  # type: ignore[misc]
    """Notes the variables that are read or written inside it, in that order."""

    def __init__(self, given: Sequence[tuple[Any, Any]] = ()) -> None:
        super().__init__(given)
        self.used: dict[int, Any] = {}

    def __enter__(self) -> "_Watching":
        super().__enter__()
        return self

    def get_current_value(self, variable: Any) -> Any:
        self.used.setdefault(id(variable), variable)
        return super().get_current_value(variable)

    def add_update(self, update: tuple[Any, Any]) -> None:
        self.used.setdefault(id(update[0]), update[0])
        super().add_update(update)


def _discard(_: object) -> None:
    pass


def _without_state(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a model's own step take a batch alone, as it does with TensorFlow."""
    model, name = getattr(fn, "__self__", None), getattr(fn, "__name__", "")
    if not isinstance(model, keras.Model) or name not in _STATE:
        return fn
    step = _updating_in_place(model, name)
    return lambda *given: step(*given) if len(given) == 1 else fn(*given)


def training_step(model: Any) -> Callable[[Any], Any]:
    """Returns the model's `train_step` as a function that updates its variables in place."""
    return _updating_in_place(model, "train_step")


def _updating_in_place(model: Any, name: str) -> Callable[[Any], Any]:
    """Under JAX, Keras hands a step the variables' values, and takes the new ones from it."""

    def step(batch: Any) -> Any:
        method = getattr(model, name)
        if len(inspect.signature(method).parameters) == 1:
            raise CaseError(
                f"the model's {name} is written for TensorFlow. Under KERAS_BACKEND=jax it must "
                "take (state, data), and return (logs, state)"
            )
        private.build_for_training(model, batch)
        every = {
            "trainable": model.trainable_variables,
            "non_trainable": model.non_trainable_variables,
            "optimizer": model.optimizer.variables if model.optimizer else [],
            "metrics": model.metrics_variables,
        }
        groups = [every[each] for each in _STATE[name]]
        before = tuple([each.value for each in group] for group in groups)
        logs, after = method(before, batch)
        for group, old, new in zip(groups, before, after, strict=True):
            for variable, was, value in zip(group, old, new, strict=True):
                if value is not was:
                    variable.assign(value)
        return logs

    return step
