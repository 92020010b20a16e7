"""Lowers a jaxpr that the command ran, to all that a worker needs of it."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xla_golden.backends import flags
from xla_golden.capturing import calls, spool
from xla_golden.capturing.jax import constants, private
from xla_golden.errors import CaseError
from xla_golden.frontends import names, structure
from xla_golden.frontends.captured import Compiled, JaxModule
from xla_golden.frontends.jax import equations, leaves, lower, stand_ins
from xla_golden.frontends.jax.callbacks import Callbacks
from xla_golden.frontends.jax.private import bytecode_of, inner_jaxprs, kept_arguments
from xla_golden.frontends.jax.trace import custom_calls

_JAX = f"{Path(jax.__file__).parent}/"
_LOOPS = ("scan", "while")
#: One step of a path in a tree, as JAX prints it: `.name`, `['key']` or `[0]`.
_STEP = re.compile(r"""\.(\w+)|\[['"]?(?:<flat index )?(.*?)>?['"]?\]""")


class Program:
    def __init__(self, traced: private.Traced) -> None:
        self.traced, name = traced, traced.options["name"]
        self._source = self._debug = traced.jaxpr.jaxpr.debug_info
        #: The equation of a loop that was run outside any jitted function.
        self._loop = next(iter(traced.jaxpr.eqns), None) if name in _LOOPS else None
        if self._loop and self.is_jaxs_own and self._loop.primitive.name == name:
            body = self._loop.params["jaxpr" if name == "scan" else "body_jaxpr"]
            self._source = body.jaxpr.debug_info
            name = f"{name}_{self._source.func_name.strip('<>')}"
        else:
            self._loop = None
        self.name = name

    @property
    def is_jaxs_own(self) -> bool:
        return (self._source.func_filename or "").startswith(_JAX)

    @functools.cached_property
    def ops(self) -> int:
        return sum(not inner_jaxprs(each) for each in equations.of(self.traced))

    @functools.cached_property
    def flags(self) -> tuple[str, ...]:
        return *calls.own_flags(), *flags.to_store(private.flags_of_settings())

    @property
    def outline(self) -> object:
        """Tells programs apart well enough to count them, without lowering them."""
        jaxpr = self.traced.jaxpr
        return self._source.func_src_info, jaxpr.in_avals, jaxpr.out_avals, len(jaxpr.eqns)

    @functools.cached_property
    def argument_names(self) -> list[str]:
        """By position, as those of a written case are."""
        positions: dict[str, int] = {}
        found: list[str] = []
        for text in self._debug.safe_arg_names(len(self.traced.types)):
            head = re.match(r"(args|kwargs)\[.*?\]|\w*", text)[0]  # type: ignore[index]
            position = positions.setdefault(head or str(len(found)), len(positions))
            found.append(names.input_name((position, *_path(text.removeprefix(head)))))
        return names.distinct(found)

    @functools.cached_property
    def lowered(self) -> Any:
        return self.traced.lower()

    @functools.cached_property
    def _text(self) -> str:
        return str(self.lowered.as_text())

    @functools.cached_property
    def custom_calls(self) -> set[str]:
        return custom_calls(self._text)

    def write(self, arguments: Sequence[Any]) -> str:
        """Writes the program into the spool, unless it is there. Returns its key."""
        keys = constants.keys_in(self.traced)
        taken = constants.to_take_out(self.traced, self.lowered.compiler_ir(), keys)
        fixed = {name: each for name, each in taken.items() if id(each) not in map(id, keys)}
        digests = calls.digests_of(fixed | self._tables_of_the_loop(arguments))
        parameters = (*(self.argument_names[i] for i in kept_arguments(self.lowered)), *taken)
        results, options = self._output_names(), self.traced.all_compiler_options()
        key = spool.digest(
            self._text, parameters, results, digests, options, self._structure, self.flags
        )
        if not calls.is_new(key):
            return key
        constants.refuse_stacked_numbers(self.traced)
        if _needs_answers(self.traced.jaxpr.jaxpr):
            raise CaseError("it calls back into Python for values")

        def module(rules: stand_ins.Rules) -> Any:
            plain = lower.in_plain_hlo(self, rules, Callbacks.without_answers).compiler_ir()
            return constants.as_parameters(plain, taken.values())

        lowered, text = lower.described(module({}), parameters, results)
        values = calls.values_of(taken) | digests
        compiled = Compiled(lowered, lower.VERSIONS, self._structure, values, text=text)
        if not lower.calls_back(self):
            code = bytecode_of(constants.as_parameters(self.lowered.compiler_ir(), taken.values()))
            shardy = jax.config.jax_use_shardy_partitioner
            compiled = replace(
                compiled, own=JaxModule(code, jax.default_backend(), options, shardy)
            )
        if spool.request().records and lower.calls_lapack(self):
            accurate, _ = lower.described(module(stand_ins.ACCURATE), parameters, results)
            compiled = replace(compiled, accurate=accurate.module)
        calls.keep_program(key, compiled)
        return key

    @property
    def closed_over(self) -> list[str]:
        """The arguments of a loop that its functions close over."""
        if not self._loop:
            return []
        closed = set(map(id, private.closed_over(self._loop)))
        given = zip(self.argument_names, self.traced.jaxpr.jaxpr.invars, strict=True)
        return [name for name, variable in given if id(variable) in closed]

    def _tables_of_the_loop(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """JAX passes a loop the arrays that its body makes with NumPy. They are still program."""
        given = dict(zip(self.argument_names, arguments, strict=True))
        return {
            n: np.asarray(given[n]) for n in self.closed_over if not isinstance(given[n], jax.Array)
        }

    def refuse_references(self, arguments: Sequence[Any]) -> None:
        if any(isinstance(each, jax.Ref) for each in (*arguments, *self.traced.jaxpr.consts)):
            raise CaseError("it changes a jax.Ref")

    def _output_names(self) -> tuple[str, ...]:
        count = len(self.traced.jaxpr.out_avals)
        paths = (_path(e.removeprefix("result")) for e in self._debug.safe_result_paths(count))
        found = list(map(names.output_name, paths))
        if len(set(found)) < count:
            return names.numbered_outputs(count)
        return tuple(names.distinct(found, self.argument_names))

    @functools.cached_property
    def _structure(self) -> str:
        return calls.structure_to_store("\n".join(_static_fields(self.traced.tree)))


def _static_fields(tree: Any) -> Iterable[str]:
    """Describes a tree's nodes without making one, which would run the user's code."""
    if tree is not None and (node := tree.node_data()):
        kind, static = node
        if kind not in (tuple, list, dict):
            described = structure.describe(static, leaves.is_traced, lambda _: None)
            yield described.replace("output", kind.__name__)
        for child in tree.children():
            yield from _static_fields(child)


def _path(text: str) -> tuple[Any, ...]:
    steps = (each[1] or each[2] for each in _STEP.finditer(text))
    return tuple(int(each) if each.isdecimal() else each for each in steps)


def _needs_answers(jaxpr: Any) -> bool:
    """A callback in a branch is taken for a guard. If it is reached after all, it gives NaN."""
    return any(
        ("callback" in each.params and each.outvars)
        or (each.primitive.name != "cond" and any(map(_needs_answers, inner_jaxprs(each))))
        for each in jaxpr.eqns
    )
