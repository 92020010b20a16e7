"""Programs that leave plain array code: callbacks, run-time checks, a kernel, an explicit mesh."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify, pallas

import xla_golden as xg

TAGS = ["jax", "calls"]


@xg.case(tags=TAGS)
def callback_in_a_loop():
    """Each step's question to NumPy depends on the answer before it."""

    def step(state, row):
        answer = jax.pure_callback(np.arctan, row, row * state)
        return state + answer.mean(), answer

    return xg.Program(jax.jit(lambda x: jax.lax.scan(step, 0.5, x)), [xg.normal((3, 4))])


@xg.case(tags=TAGS)
def checked_shares():
    """checkify makes a failed check into data. The second input set fails it."""

    def shares(x):
        checkify.check(x.sum() > 0, "the total must be positive")
        return x / x.sum()

    def run(x):
        error, result = checkify.checkify(shares)(x)
        failed, *_ = jax.tree.leaves(error)
        return failed, result

    return xg.Program(jax.jit(run), [np.float32([2, 1, 3])], more=[[np.float32([-2, -1, -4])]])


@xg.case(tags=TAGS)
def pallas_kernel():
    """Interpreted, a kernel becomes a loop over its grid that slices and updates blocks."""

    def normalize(given, result):
        result[...] = given[...] * jax.lax.rsqrt((given[...] ** 2).mean(1, keepdims=True))

    rows, shape = pallas.BlockSpec((2, 8), lambda i: (i, 0)), jax.ShapeDtypeStruct((6, 8), "f")
    call = pallas.pallas_call(
        normalize, shape, grid=(3,), in_specs=[rows], out_specs=rows, interpret=True
    )
    return xg.Program(jax.jit(call), [xg.normal((6, 8))])


@xg.case(tags=TAGS)
def explicit_mesh():
    """On explicit axes the sharding is part of an array's type, and its gradient must keep it."""
    mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices()[:2])
    x = np.arange(12, dtype="float32").reshape(4, 3) / 5
    split = jax.device_put(x, jax.NamedSharding(mesh, jax.P("rows")))
    return xg.Program(jax.jit(jax.grad(lambda x: jnp.tanh(x).sum() ** 2)), [split])
