"""Programs written with Flax, optax, Equinox and diffrax."""

import jax
import jax.numpy as jnp
import numpy as np

import xla_golden as xg

TAGS = ["jax", "calls"]


@xg.case(tags=["jax", "training"])
def flax_with_optax():
    """Two steps of clipped momentum, through dropout and an exact GELU."""
    import optax
    from flax import linen

    class Classifier(linen.Module):
        @linen.compact
        def __call__(self, x):
            x = linen.gelu(linen.LayerNorm()(linen.Dense(8)(x)), approximate=False)
            return linen.Dense(3)(linen.Dropout(0.25, deterministic=False)(x))

    model = Classifier()
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(0.1, momentum=0.9))

    def step(state, x, labels, key):
        def loss(weights):
            logits = model.apply(weights, x, rngs={"dropout": key})
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        value, gradients = jax.value_and_grad(loss)(state[0])
        updates, momentum = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), momentum), value

    key, x = jax.random.key(0), xg.normal((6, 4))
    shapes = jax.eval_shape(model.init, key, jnp.zeros(x.shape))
    state = jax.tree.map(
        lambda each: xg.normal(each.shape, stddev=0.5),
        (shapes, jax.eval_shape(optimizer.init, shapes)),
    )
    inputs = [state, x, xg.integers(6, 0, 3), key]
    return xg.Program(jax.jit(step, donate_argnums=0), inputs, steps=2)


@xg.case(tags=TAGS)
def equinox_with_a_guard():
    """The second input set trips the guard, and that outcome is compared."""
    import equinox as eqx

    class Rates(eqx.Module):
        weights: jax.Array

        def __call__(self, counts):
            counts = eqx.error_if(counts, (counts < 0).any(), "a count is negative")
            return jax.nn.softplus(self.weights @ jnp.log1p(counts))

    model = Rates(jnp.array([[0.5, -1.0, 0.25], [-0.75, 0.3, 1.5]]))
    return xg.Program(model, [np.float32([3, 0.5, 7])], more=[[np.float32([3, -2, 7])]])


@xg.case(tags=TAGS)
def diffrax_pendulum():
    """An adaptive solver, whose own run-time checks call back into Python."""
    import diffrax

    def swing(state, friction):
        term = diffrax.ODETerm(lambda t, y, _: jnp.stack([y[1], -jnp.sin(y[0]) - friction * y[1]]))
        control = diffrax.PIDController(rtol=1e-3, atol=1e-5)
        solver = diffrax.Bosh3()
        return diffrax.diffeqsolve(term, solver, 0, 2, 0.1, state, stepsize_controller=control).ys

    return xg.Program(jax.jit(swing), [np.float32([1, 0.2]), np.float32(0.3)])
