"""The mixer's step with einsums, a gradient of its own, and Adam on one flat vector."""

import jax
import jax.numpy as jnp
from _weights import weights
from jax.flatten_util import ravel_pytree

import xla_golden as xg

SHAPES = dict(tokens=(10, 10), up=(16, 24), bias=(24,), down=(24, 16), head=(16, 5))


@jax.custom_vjp
def squash(x):
    return jnp.tanh(x)


def squash_backward(y, gradient):
    return (gradient * (1 - y * y),)


squash.defvjp(lambda x: 2 * (jnp.tanh(x),), squash_backward)


def loss_of(w, x, labels):
    x = x + squash(jnp.einsum("btc,ts->bsc", x, w["tokens"]))
    inner = jnp.einsum("btc,cu->btu", x, w["up"]) + w["bias"]
    x = x + jnp.logaddexp(inner, 0) @ w["down"]
    logits = (x @ w["head"]).sum(1) / 10
    targets = jnp.where(labels[:, None] == jnp.arange(5), 0.92, 0.02)
    losses = jax.nn.logsumexp(logits, -1) - (targets * logits).sum(-1)
    return losses.mean()


def step(w, m, v, x, labels):
    loss, g = jax.value_and_grad(loss_of)(w, x, labels)
    unflatten = ravel_pytree(w)[1]
    w, m, v, g = (ravel_pytree(each)[0] for each in (w, m, v, g))
    m = m + 0.1 * (g - m)
    v = 0.99 * v + 0.01 * g * g
    update = m / (jnp.sqrt(v) + 1e-3)
    w = w * (1 - 0.001) - 0.01 * update
    return {"loss": loss, "w": unflatten(w), "m": unflatten(m), "v": unflatten(v)}


@xg.case
def training():
    w, m, v = (weights(seed, **SHAPES) for seed in range(3))
    inputs = [w, m, {n: each**2 for n, each in v.items()}, xg.normal((8, 10, 16))]
    return xg.Program(jax.jit(step), [*inputs, jnp.arange(8) % 5])
