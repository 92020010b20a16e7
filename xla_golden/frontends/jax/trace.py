"""A JAX program, traced, with a name for everything that goes in and comes out."""

import contextlib
import functools
import random
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from xla_golden.cases.program import GeneratedWeights, Program, is_shape
from xla_golden.errors import CaseError
from xla_golden.frontends import generated_weights, names, structure
from xla_golden.frontends.base import CPU
from xla_golden.frontends.jax import equations, is_jax, leaves, op_by_op, private
from xla_golden.frontends.jax.weights import PytreeWeights, Weights
from xla_golden.numerics.data import Data
from xla_golden.numerics.dtypes import Arrays
from xla_golden.numerics.generate import seed_of, shared

#: What JAX raises for a program that it cannot lower or compile.
REFUSALS = (jax.errors.JaxRuntimeError, NotImplementedError, ValueError)


class Trace:
    """A jitted function is traced as it is. Anything else is wrapped in one that takes its weights.

    Nothing here changes the user's own arrays or variables.
    """

    def __init__(self, program: Program, case_id: str, device: str = CPU) -> None:
        program, self._options = _without_compiler_options(program)
        self.program, fn = program, program.fn
        self._device = jax.devices("cpu" if device == CPU else "gpu")[0]
        given, *more = map(program.with_kwargs, [program.inputs, *program.more])
        self._x64, static = leaves.needs_x64([given, fn]), None
        self._shapes_only = any(
            map(is_shape, jax.tree.leaves([given, getattr(fn, "__self__", fn)]))
        )
        if self._shapes_only:
            given, more = jax.tree.map(leaves.as_shape, given), []
        if private.is_jitted(fn):
            named = private.static_arguments(fn, len(program.inputs))
            static = {(n,) if isinstance(n, int) else (len(program.inputs), n) for n in named}
        with self.settings():
            self._inputs = leaves.inputs(given, static)
            inputs = leaves.with_more(self._inputs, more, static, case_id)
            self.weights = self._find_weights(inputs.inputs) if static is None else None
            self.data = self._with_weights(inputs, case_id)
            self.arrays: Arrays = self.data.arrays
            #: The name of each flat argument of the jitted function, and of each result.
            self.argument_names, self.output_names = self._argument_names(), list[str]()
            self._jitted: Any = fn
            self.structure = ""
            if self.weights:
                self._jitted = self._wrapped()
            self._random_state = random.getstate(), np.random.get_state()
            started = time.perf_counter()
            trace, arguments = self._jitted.trace, self.arguments()
            self.traced = trace(*arguments) if self.weights else program.call(trace, arguments)
            self.seconds = time.perf_counter() - started
            if not self.weights:
                self.output_names = list(self._named(self.traced.out_info, all_leaves=True))

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """The settings under which the program is traced, lowered and run."""
        x64 = jax.enable_x64() if self._x64 else contextlib.nullcontext()
        with x64, jax.default_device(self._device), _in_mesh(self.program.mesh):
            yield

    @functools.cached_property
    def lowered(self) -> Any:
        """As the user's own call lowers it."""
        with self.settings():
            return self.traced.lower()

    @functools.cached_property
    def custom_calls(self) -> set[str] | None:
        """None for a program that needs other hardware, such as a kernel for a GPU."""
        with contextlib.suppress(*REFUSALS):
            return custom_calls(self.lowered.as_text())
        return None

    @property
    def has_no_devices(self) -> bool:
        """Whether only its plain HLO can be compiled here, as for an abstract mesh."""
        if not self._shapes_only:
            return False
        return self.custom_calls is None or not private.is_for_local_devices(self.lowered)

    def compiled(self) -> Any:
        with self.settings():
            return self.lowered.compile()

    def rewind_generators(self) -> None:
        """Gives Python's and NumPy's generators, which a callback may use, their first state."""
        random.setstate(self._random_state[0])
        np.random.set_state(self._random_state[1])

    def run_op_by_op(self, run: op_by_op.RunOp = private.bind) -> Arrays:
        self.rewind_generators()
        return self.outputs_of(self.call_op_by_op(self.arguments(), run))

    def call_op_by_op(self, arguments: Any, run: op_by_op.RunOp = private.bind) -> Any:
        if not self.weights:  # static arguments are no part of the jaxpr
            arguments = list(self._inputs.values_in(arguments).values())
        flat = jax.tree.leaves(arguments)
        meshes = [each.sharding.mesh for each in flat if leaves.has_explicit_axes(each)]
        if not meshes and (form := self._mesh_in_types):
            meshes = [jax.make_mesh(form.axis_sizes, form.axis_names, form.axis_types)]
            for place, each in enumerate(self.traced.jaxpr.in_avals):
                if leaves.has_explicit_axes(each):
                    sharding = jax.NamedSharding(meshes[0], each.sharding.spec)
                    flat[place] = jax.device_put(flat[place], sharding)
        with self.settings(), _in_mesh(meshes[0] if meshes else None):
            return op_by_op.evaluate(run, self.traced.jaxpr, flat)

    @functools.cached_property
    def _mesh_in_types(self) -> Any:
        """A mesh that only `in_shardings` or the function itself names; else None."""
        types = (each.aval for equation in equations.of(self.traced) for each in equation.outvars)
        return next((each.sharding.mesh for each in types if leaves.has_explicit_axes(each)), None)

    def outputs_of(self, returned: Any) -> Arrays:
        with self.settings():
            values = map(leaves.to_array, jax.tree.leaves(returned))
            return dict(zip(self.output_names, values, strict=True))

    def _find_weights(self, inputs: Arrays) -> Weights:
        data = self._inputs.arguments(inputs)
        if is_jax(self.program):
            return PytreeWeights(self.program, self._inputs, data)
        from xla_golden.frontends.jax.keras_weights import KerasWeights

        return KerasWeights(self.program, self._inputs.filled, data)

    def _with_weights(self, inputs: Data, case_id: str) -> Data:
        originals = self.weights.originals if self.weights else {}
        arrays = {name: leaves.to_array(value) for name, value in sorted(originals.items())}
        recipes = dict(inputs.recipes)
        if self._shapes_only:
            return Data(inputs.inputs, arrays, shapes_only=True)
        if isinstance(generated := self.program.weights, GeneratedWeights):
            if not self.weights:
                raise CaseError(
                    "a jitted function has inputs, and no weights to generate. Put "
                    "xg.normal(shape) in the place of each large array among its inputs"
                )
            for name, array in arrays.items():
                trainable, seed = name in self.weights.trainable, seed_of(case_id, name)
                if found := generated_weights.recipes_for(
                    name, array, trainable, generated.gain, seed
                ):
                    recipes[name], arrays[name] = found[0], shared(found[0])
        return Data(inputs.inputs, arrays, recipes)

    def _argument_names(self) -> list[str]:
        if not self.weights:
            return self._inputs.names
        updated = self.weights.updated
        every = [*self._inputs.names, *self.weights.originals]
        return [*updated, *(name for name in every if name not in updated)]

    def arguments(self) -> Any:
        """Returns the loaded data as the jitted function takes them."""
        originals = self.weights.originals if self.weights else {}
        with self.settings():
            values = self._inputs.arguments(self.arrays)
            values |= {n: leaves.like(originals[n], self.arrays[n]) for n in originals}
        if not self.weights:
            return self._inputs.filled(values)
        flat, count = [values[name] for name in self.argument_names], len(self.weights.updated)
        return flat[:count], flat[count:]

    def arguments_from(self, inputs: Mapping[str, Any]) -> Any:
        """Keys and Python numbers stay what they were, since no array can stand for them."""
        values = dict(inputs)
        for name, original in self._inputs.originals.items():
            if leaves.is_key(original) or not leaves.is_array(original):
                values[name] = leaves.like(original, np.asarray(values[name]))
        return self._inputs.filled(values)

    def _wrapped(self) -> Any:
        """Updated weights are donated. They come first, so that each gets its own buffer."""
        found = self.weights
        assert found is not None

        def program(updated: list[Any], others: list[Any]) -> list[Any]:
            values = dict(zip(self.argument_names, [*updated, *others], strict=True))
            returned, new = found.call(values)
            outputs = self._named(returned)
            changed = (n if n in found.originals else f"updated.{n}" for n in found.updated)
            self.output_names = [*changed, *outputs]
            return [*new, *outputs.values()]

        return jax.jit(
            program,
            donate_argnums=0,
            keep_unused=bool(found.updated),
            compiler_options=self._options,
        )

    def _named(self, returned: Any, all_leaves: bool = False) -> Mapping[str, Any]:
        """Returns the outputs by name, and notes the tree that they came in."""
        self.structure = self.structure or structure.describe(
            returned, leaves.is_traced, leaves.parts_of
        )
        found = [
            (names.output_name(path), leaf)
            for path, leaf in leaves.with_paths(returned)[0]
            if all_leaves or leaves.is_array(leaf) or isinstance(leaf, int | float | complex)
        ]
        distinct = names.distinct((name for name, _ in found), self.data.weights)
        return dict(zip(distinct, (leaf for _, leaf in found), strict=True))


def custom_calls(stablehlo: str) -> set[str]:
    return set(re.findall(r"custom_call @(\w+)", stablehlo))


def _in_mesh(mesh: Any) -> Any:
    return jax.set_mesh(mesh) if mesh and not mesh.empty else contextlib.nullcontext()


def _without_compiler_options(program: Program) -> tuple[Program, Any]:
    """Takes them out of an `eqx.filter_jit`, since only the outermost jit may have any."""
    if not (options := private.equinox_compiler_options(program.fn)):
        return program, None
    return replace(program, fn=private.without_compiler_options(program.fn)), options
