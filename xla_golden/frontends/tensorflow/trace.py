"""A program traced for XLA, with a name for everything that goes in and comes out."""

import gc
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from xla_golden.cases.program import GeneratedWeights, Program
from xla_golden.errors import CaseError, CompileError, UsageError
from xla_golden.frontends.tensorflow import names, private, weights
from xla_golden.native import messages
from xla_golden.numerics import dtypes
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Array, Arrays
from xla_golden.numerics.generate import generate, seed_of, shared
from xla_golden.numerics.recipe import Recipe

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
KERAS_VERSION = keras.__version__


def require_tensorflow_backend() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise UsageError(
            f"Keras is using its '{backend}' backend, and xla-golden needs TensorFlow's. "
            "Set KERAS_BACKEND=tensorflow."
        )


def seed_globals(case_id: str) -> None:
    """Seeds Python, NumPy, TensorFlow and Keras."""
    keras.utils.set_random_seed(seed_of(case_id))
    tf.random.set_global_generator(tf.random.Generator.from_seed(seed_of(case_id)))


class Trace:
    """The concrete function of a program, and the data that it currently runs on.

    Running and loading change the program's variables; `restore` puts them back.
    """

    def __init__(self, program: Program, case_id: str, device: str = CPU) -> None:
        self.program, self.device = program, device
        self._case_id = case_id
        self._recipes: dict[str, Recipe] = {}
        leaves = private.leaves_with_paths(list(program.inputs))
        self._leaves = [leaf for _, leaf in leaves]
        self._positions = [i for i, leaf in enumerate(self._leaves) if _is_data(leaf)]
        self.input_names = names.distinct(names.input_name(leaves[i][0]) for i in self._positions)
        self._random_state = random.getstate(), np.random.get_state()
        with tf.device(device), private.exact_layer_scopes() as layers:
            self.arguments = [
                self._tensor(name, self._leaves[i])
                for name, i in zip(self.input_names, self._positions, strict=True)
            ]
            started = time.perf_counter()
            self.function = self._concrete_function()
            self.seconds = time.perf_counter() - started
        self.captures = list(self.function.captured_inputs)
        self._name_captures(layers)
        returned = _named_leaves(self.function.structured_outputs)
        self.output_names = names.distinct(returned, self.variables)
        self._originals = {name: _array(variable) for name, variable in self.variables.items()}
        self.data = self._fresh_data()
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
                        slots[i] = _constant(arrays[name], slots[i].dtype)
        self._assign(arrays)

    def restore(self) -> None:
        self._assign(self._originals)

    def run_compiled(self, updated: Sequence[str]) -> dict[str, Array]:
        """Compiles and runs. The `updated` variables are outputs too."""
        self.prepare(updated)
        with tf.device(self.device):
            returned = private.call(self.function, self.arguments, self.captures)
        return self.outputs_of(returned, updated)

    def run_python(self, updated: Sequence[str]) -> dict[str, Array]:
        return self._outputs(self.python_tensors(), updated)

    def python_tensors(self) -> dict[str, Any]:
        """Calls the program's own Python function, from the state that tracing started in."""
        self.prepare(list(self.variables))  # Python may write to one that the graph does not
        self._rewind_generators()
        with tf.device(self.device):
            return self._by_name(self.program.fn(*self.nested(self.arguments)))

    def applied(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """Builds the program again, in the graph that is being traced."""
        self._rewind_generators()
        return self._by_name(private.with_autograph(self.program.fn)(*self.nested(tensors)))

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
                variable.assign(_constant(arrays[name], variable.dtype))
                self._current[name] = arrays[name]

    def _by_name(self, returned: Any) -> dict[str, Any]:
        found = names.distinct(_named_leaves(returned), self.variables)
        return dict(zip(found, _leaves(returned), strict=True))

    def _outputs(self, returned: dict[str, Any], updated: Sequence[str]) -> dict[str, Array]:
        values = returned | {name: self.variables[name] for name in updated}
        return {name: _array(value) for name, value in values.items()}

    def nested(self, tensors: Sequence[Any]) -> Any:
        leaves = list(self._leaves)
        for position, tensor in zip(self._positions, tensors, strict=True):
            leaves[position] = tensor
        return tf.nest.pack_sequence_as(list(self.program.inputs), leaves, expand_composites=True)

    def _tensor(self, name: str, leaf: Any) -> Any:
        if isinstance(leaf, Recipe):
            if leaf.seed is None:
                leaf = replace(leaf, seed=seed_of(self._case_id, name))
            self._recipes[name] = leaf
            leaf = generate(leaf)
        if not dtypes.is_numeric(_array(leaf).dtype):
            raise CompileError(f"input '{name}' is not numeric, and XLA takes nothing else")
        return leaf if isinstance(leaf, tf.Tensor) else tf.constant(dtypes.plain(leaf))

    def _concrete_function(self) -> Any:
        fn = private.with_autograph(self.program.fn)

        def program(*tensors: Any) -> Any:
            return fn(*self.nested(tensors))

        try:
            function = tf.function(program, jit_compile=True, autograph=False)
            return function.get_concrete_function(*self.arguments)
        except tf.errors.OpError as error:
            raise CompileError(f"TensorFlow cannot trace it: {messages.summary(error)}") from error

    def _name_captures(self, layers: set[str]) -> None:
        by_handle = {id(variable.handle): variable for variable in self.function.variables}
        if any(c.dtype == tf.resource and id(c) not in by_handle for c in self.captures):
            # A raw op that takes `variable.handle` leaves no note of the variable.
            living = (each for each in gc.get_objects() if issubclass(type(each), tf.Variable))
            captured = set(map(id, self.captures))
            by_handle |= {
                key: v for v in living if (key := id(getattr(v, "handle", None))) in captured
            }
        paths = {key: variable.name.rsplit(":", 1)[0] for key, variable in by_handle.items()}
        self.rename = names.counter_remover(
            [*paths.values(), *layers], private.keras_name_counters()
        )
        # Equal names are told apart by age, since the order of use belongs to the program.
        by_age = sorted(self.captures, key=private.creation_order)
        for capture in by_age:
            if id(capture) not in by_handle and not dtypes.is_numeric(_numpy_dtype(capture)):
                raise CompileError(
                    f"the program uses a {capture.dtype.name} tensor from outside, such as a "
                    "lookup table or a dataset, which XLA cannot take"
                )
        wanted = (self.rename(paths.get(id(capture), "captured")) for capture in by_age)
        named = dict(zip(map(id, by_age), names.distinct(wanted, self.input_names), strict=True))
        self.capture_names = [named[id(capture)] for capture in self.captures]
        self.variables = {name: by_handle[key] for key, name in named.items() if key in by_handle}

    def _fresh_data(self) -> Data:
        captured = {
            name: self._originals[name] if name in self.variables else _array(capture)
            for name, capture in zip(self.capture_names, self.captures, strict=True)
        }
        if isinstance(self.program.weights, GeneratedWeights):
            gain = self.program.weights.gain
            for name, variable in self.variables.items():
                seed = seed_of(self._case_id, name)
                if recipe := weights.recipe_for(
                    name, captured[name], variable.trainable, gain, seed
                ):
                    self._recipes[name], captured[name] = recipe, shared(recipe)
        for name, array in captured.items():
            if not dtypes.is_numeric(array.dtype):
                raise CaseError(f"variable '{name}' is not numeric, and a golden cannot hold it")
        inputs = dict(zip(self.input_names, map(_array, self.arguments), strict=True))
        return Data(inputs, dict(sorted(captured.items())), self._recipes)


def _is_data(leaf: Any) -> bool:
    """Python numbers, strings and None are passed as they are, and become part of the program."""
    if isinstance(leaf, tf.Tensor):
        return bool(leaf.dtype != tf.resource)
    return isinstance(leaf, Recipe | np.ndarray | np.generic)


def _leaves(structure: Any) -> list[Any]:
    return [leaf for _, leaf in private.leaves_with_paths(structure) if leaf is not None]


def _named_leaves(structure: Any) -> list[str]:
    leaves = private.leaves_with_paths(structure)
    return [names.output_name(path) for path, leaf in leaves if leaf is not None]


def _numpy_dtype(tensor: Any) -> dtypes.DType:
    opaque = tensor.dtype in (tf.resource, tf.variant)
    return np.dtype(object) if opaque else _array(tensor).dtype


def _array(value: Any) -> Array:
    if not isinstance(value, np.ndarray | np.generic):
        value = tf.convert_to_tensor(value).numpy()
    return dtypes.plain(value)


def _constant(array: Array, dtype: Any) -> Any:
    tensor = tf.constant(array)
    return tensor if tensor.dtype == dtype else tf.bitcast(tensor, dtype)  # quantized types
