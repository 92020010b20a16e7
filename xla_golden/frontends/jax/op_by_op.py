"""Runs a traced JAX program one op at a time.

It walks the jaxpr, and never calls the program's Python again: that may act differently outside
`jax.jit`. Loops, branches and calls are taken apart, the simplest ops are left to NumPy, and
every other op is compiled alone.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from xla_golden.frontends.jax import private

#: The parameter that holds the body of each op that only calls it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def _reshape(array: Any, new_sizes: Any, dimensions: Any, **_: Any) -> Any:
    return array.transpose(dimensions or range(array.ndim)).reshape(new_sizes)


def _broadcast(array: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    padded = array.reshape(array.shape + (1,) * (len(shape) - array.ndim))
    return np.broadcast_to(np.moveaxis(padded, range(array.ndim), broadcast_dimensions), shape)


#: NumPy gives the same bits for these, and saves a compile for each shape.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "add_any"), lambda a, b, **_: a + b),
    "sub": lambda a, b, **_: a - b,
    "mul": lambda a, b, **_: a * b,
    "div": lambda a, b, **_: a / b,
    "sqrt": lambda a, **_: np.sqrt(a),
    "transpose": lambda a, permutation: a.transpose(permutation),
    "reshape": _reshape,
    "broadcast_in_dim": _broadcast,
}
#: Gives the results of one equation on its operands, as `private.bind` does.
RunOp = Callable[[Any, Sequence[Any]], list[Any]]


def evaluate(run: RunOp, program: Any, arguments: Sequence[Any]) -> list[Any]:
    """Returns the results of a jaxpr, with or without constants."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        results = _results(run, equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _results(run: RunOp, equation: Any, operands: list[Any]) -> Sequence[Any]:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:
        with contextlib.suppress(private.ShardingTypeError):  # then its mesh has other axes inside
            return evaluate(run, options[_CALLS[name]], operands)
    if name == "sharding_constraint":
        with contextlib.suppress(ValueError):
            return run(equation, operands)
        return operands  # only inside a compiled program may an axis be split unevenly
    if name == "cond":
        return evaluate(run, options["branches"][int(operands[0])], operands[1:])
    # Under `vmap`, a loop has a condition for each example, and stays whole.
    if name == "while" and not options["cond_jaxpr"].out_avals[0].shape:
        first, second = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
        state = operands[second:]
        while evaluate(run, options["cond_jaxpr"], [*operands[:first], *state])[0]:
            state = evaluate(run, options["body_jaxpr"], [*operands[first:second], *state])
        return state
    if name == "scan" and options["length"]:
        return _scan(run, options, *private.scan_operands(options, operands))
    if name in _IN_NUMPY and _has_plain_floats(equation):
        with np.errstate(all="ignore"):
            given = (np.asarray(each, equation.outvars[0].aval.dtype) for each in operands)
            return [jax.device_put(np.array(_IN_NUMPY[name](*given, **options), order="C"))]
    return run(equation, operands)


def _has_plain_floats(equation: Any) -> bool:
    types = [each.aval for each in (*equation.outvars, *equation.invars)]
    same = {each.dtype.name for each in types} in ({"float32"}, {"float64"})
    return same and not types[0].weak_type and types[0].sharding.mesh.empty


def _scan(
    run: RunOp, options: Any, constants: list[Any], carried: list[Any], scanned: list[Any]
) -> list[Any]:
    steps, rows = range(options["length"]), {}
    for step in reversed(steps) if options["reverse"] else steps:
        slices = [jax.lax.dynamic_index_in_dim(each, step, keepdims=False) for each in scanned]
        results = evaluate(run, options["jaxpr"], [*constants, *carried, *slices])
        carried, rows[step] = results[: len(carried)], results[len(carried) :]
    return [*carried, *map(jnp.stack, zip(*map(rows.__getitem__, steps), strict=True))]
