"""JAX's transformations and control flow."""

import jax
import jax.numpy as jnp
import numpy as np

import xla_golden as xg

TAGS = ["jax", "calls"]


@xg.case(tags=TAGS)
def nested_jit_and_remat():
    """The backward pass computes a jitted layer again, behind an optimization barrier."""
    layer = jax.checkpoint(jax.jit(lambda w, x: jnp.tanh(x @ w)))

    def loss(w, x):
        return jnp.sum(layer(w, layer(w, x)) ** 2)

    inputs = [xg.normal((6, 6), stddev=0.4), xg.normal((4, 6))]
    return xg.Program(jax.jit(jax.value_and_grad(loss, (0, 1))), inputs)


@xg.case(tags=TAGS)
def scan_gradient():
    """A recurrent layer, whose gradient scans backwards over stacked residuals."""

    def loss(w, xs):
        def cell(h, x):
            h = jnp.tanh(h @ w + x)
            return h, h

        return jnp.sum(jax.lax.scan(cell, jnp.zeros_like(xs[0]), xs)[1] ** 2)

    inputs = [xg.normal((5, 5), stddev=0.4), xg.normal((6, 4, 5))]
    return xg.Program(jax.jit(jax.grad(loss, (0, 1))), inputs)


@xg.case(tags=TAGS)
def custom_derivatives():
    """Both rules differ from the true derivatives, so ignoring one would show."""
    rounded = jax.custom_jvp(jnp.round)
    rounded.defjvp(lambda x, dx: (jnp.round(x[0]), dx[0]))
    clipped = jax.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, dy: (jnp.clip(dy, -1.5, 1.5),))

    def loss(x):
        return jnp.sum(rounded(3 * clipped(x)) * jnp.sin(x))

    return xg.Program(jax.jit(jax.grad(loss)), [xg.normal((4, 5))])


@xg.case(tags=TAGS)
def per_example_hessians():
    """Forward mode over reverse mode, under `vmap`."""

    def energy(x):
        return jax.nn.logsumexp(x * x) + jnp.prod(jnp.cos(x))

    return xg.Program(jax.jit(jax.vmap(jax.hessian(energy))), [xg.normal((4, 3))])


@xg.case(tags=TAGS)
def loops_and_branches():
    """A loop whose length depends on the data, and a switch with an input for each branch."""

    def run(n, choice, x):
        def collatz(state):
            value, steps = state
            return jnp.where(value % 2, 3 * value + 1, value // 2), steps + 1

        steps = jax.vmap(lambda v: jax.lax.while_loop(lambda s: s[0] > 1, collatz, (v, 0))[1])(n)
        return steps, jax.lax.switch(choice, [jnp.sin, jnp.square, jnp.cumsum], x)

    first, *more = ([xg.integers(4, 1, 30), np.int32(i), xg.normal(6)] for i in range(3))
    return xg.Program(jax.jit(run), first, more=more)
