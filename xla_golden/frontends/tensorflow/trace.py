"""A program traced for XLA, with a name for everything that goes in and comes out."""

import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from xla_golden.cases.program import GeneratedWeights, Program
from xla_golden.errors import CaseError, CompileError, UsageError
from xla_golden.frontends import generated_weights, names
from xla_golden.frontends.base import CPU, USES_JAX
from xla_golden.frontends.tensorflow import captures, devices, private
from xla_golden.frontends.tensorflow.inputs import Inputs
from xla_golden.frontends.tensorflow.tensors import shape_only, to_array, to_tensor
from xla_golden.native import messages
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import seed_of, shared


def require_supported_keras() -> None:
    if (backend := keras.backend.backend()) not in ("tensorflow", "jax"):
        raise UsageError(
            f"Keras is using its '{backend}' backend, which XLA does not compile. "
            "Set KERAS_BACKEND=tensorflow, or jax."
        )


class Trace:
    """The concrete function of a program, and the data that it currently runs on.

    Running and loading change the program's variables; `restore` puts them back.
    """

    def __init__(self, program: Program, case_id: str, device: str = CPU) -> None:
        self.program = program
        self._random_state = random.getstate(), np.random.get_state()
        with tf.device(device), private.without_cudnn(), private.exact_layer_scopes() as layers:
            inputs = Inputs(program.with_kwargs(program.inputs), case_id)
            self.input_names, self.arguments = inputs.names, inputs.tensors
            self.nested = inputs.nested
            started = time.perf_counter()
            self.function = self._concrete_function()
            self.seconds = time.perf_counter() - started
        self._layers = layers
        self.captures = list(self.function.captured_inputs)
        generated = isinstance(program.weights, GeneratedWeights)
        named = captures.named(self.function, layers, self.input_names, by_owner=generated)
        self._plain_names = named.plain_names
        self.capture_names, self.variables, self.rename = named.names, named.variables, named.rename
        #: Where it is lowered and called.
        self.device = devices.able_to_hold(self.variables.values(), device)
        returned = _named_leaves(self.function.structured_outputs)
        self.output_names = names.distinct(returned, self.variables)
        if inputs.data.shapes_only:
            held = (
                self.variables.get(n, e)
                for n, e in zip(self.capture_names, self.captures, strict=True)
            )
            weights = dict(zip(self.capture_names, map(shape_only, held), strict=True))
            self.data = replace(inputs.data, weights=weights)
            self._originals = self._current = weights  # so that nothing is ever assigned
            return
        self._originals = {name: to_array(variable) for name, variable in self.variables.items()}
        more = list(map(program.with_kwargs, program.more))
        self.data = self._fresh_data(inputs.with_more(more, case_id), case_id)
        self._current = dict(self._originals)
        self.load(self.data.arrays)

    def load(self, arrays: Arrays) -> None:
        """Makes these the inputs and weights of every later run."""
        self._loaded = arrays
        with tf.device(self.device):
            for slots, slot_names in (
                (self.arguments, self.input_names),
                (self.captures, self.capture_names),
            ):
                for i, name in enumerate(slot_names):
                    if name not in self.variables:
                        slots[i] = to_tensor(arrays[name], slots[i].dtype)
        self._assign(arrays)

    def restore(self) -> None:
        self._assign(self._originals)

    def idle_names(self) -> set[str]:
        paths = (each.name.removesuffix(":0") for each in self.variables.values())
        return set(map(self.rename, names.idle([*paths, *self._layers])))

    def run_compiled(self, updated: Sequence[str]) -> dict[str, Array]:
        """Compiles and runs. The `updated` variables are outputs too."""
        self.prepare(updated)
        return self.outputs_of(self.call(), updated)

    def call(self) -> Any:
        """Compiles and runs. The caller says which variables that changes, before or after."""
        with self.captures_on_device() as captured, tf.device(self.device):
            return private.call(self.function, self.arguments, captured)

    @contextlib.contextmanager
    def captures_on_device(self) -> Iterator[list[Any]]:
        with devices.copied_to(self.device, self.variables) as copies:
            yield list(map(copies.get, self.capture_names, self.captures))

    def run_python(self, updated: Sequence[str]) -> dict[str, Array]:
        return self._outputs(self.python_tensors(), updated)

    def python_tensors(self) -> dict[str, Any]:
        """Calls the program's own Python function, from the state that tracing started in."""
        self.prepare(list(self.variables))  # Python may write to one that the graph does not
        self._rewind_generators()
        with tf.device(self.device), private.without_cudnn():
            return self._by_name(self.program.call(self.program.fn, self.nested(self.arguments)))

    def applied(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """Builds the program again, in the graph that is being traced."""
        self._rewind_generators()
        fn = private.with_autograph(self.program.fn)
        return self._by_name(self.program.call(fn, self.nested(tensors)))

    def outputs_of(self, returned: Any, updated: Sequence[str]) -> dict[str, Array]:
        """`returned` has the outputs in their order, however it is nested."""
        return self._outputs(dict(zip(self.output_names, _leaves(returned), strict=True)), updated)

    def _rewind_generators(self) -> None:
        random.setstate(self._random_state[0])
        np.random.set_state(self._random_state[1])

    def prepare(self, updated: Sequence[str]) -> None:
        """Puts the loaded weights in place for a run, which may change the `updated` ones."""
        self._assign(self._loaded)
        for name in updated:
            del self._current[name]

    def _assign(self, arrays: Arrays) -> None:
        for name, variable in self.variables.items():
            if self._current.get(name) is not arrays[name]:
                variable.assign(to_tensor(arrays[name], variable.dtype))
                self._current[name] = arrays[name]

    def _by_name(self, returned: Any) -> dict[str, Any]:
        found = names.distinct(_named_leaves(returned), self.variables)
        return dict(zip(found, _leaves(returned), strict=True))

    def _outputs(self, returned: dict[str, Any], updated: Sequence[str]) -> dict[str, Array]:
        values = returned | {name: self.variables[name] for name in updated}
        return {name: to_array(value) for name, value in values.items()}

    def _concrete_function(self) -> Any:
        fn = private.with_autograph(self.program.fn)

        def program(*tensors: Any) -> Any:
            returned = self.program.call(fn, self.nested(tensors))
            # TensorFlow would bake what JAX has computed into the program.
            if any(type(each).__module__.startswith("jax") for each in tf.nest.flatten(returned)):
                raise CaseError(USES_JAX)
            return returned

        try:
            function = tf.function(program, jit_compile=True, autograph=False)
            return function.get_concrete_function(*self.arguments)
        except tf.errors.OpError as error:
            raise CompileError(f"TensorFlow cannot trace it: {messages.summary(error)}") from error

    def _fresh_data(self, inputs: Data, case_id: str) -> Data:
        recipes, former = dict(inputs.recipes), {}
        captured = {
            name: self._originals[name] if name in self.variables else to_array(capture)
            for name, capture in zip(self.capture_names, self.captures, strict=True)
        }
        if isinstance(self.program.weights, GeneratedWeights):
            gain = self.program.weights.gain
            for name, variable in self.variables.items():
                seed = seed_of(case_id, plain := self._plain_names[name])
                if found := generated_weights.recipes_for(
                    plain, captured[name], variable.trainable, gain, seed
                ):
                    recipes[name], captured[name], former[name] = (
                        found[0],
                        shared(found[0]),
                        found[1:],
                    )
        for name, array in captured.items():
            if not dtypes.is_numeric(array.dtype):
                raise CaseError(f"variable '{name}' is not numeric, and a golden cannot hold it")
        return Data(inputs.inputs, dict(sorted(captured.items())), recipes, former=former)


def _leaves(structure: Any) -> list[Any]:
    return [leaf for _, leaf in private.leaves_with_paths(structure) if leaf is not None]


def _named_leaves(structure: Any) -> list[str]:
    leaves = private.leaves_with_paths(structure)
    return [names.output_name(path) for path, leaf in leaves if leaf is not None]
