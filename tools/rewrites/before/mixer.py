"""A training step of an MLP-Mixer with Adam, in JAX."""

import jax
import jax.numpy as jnp
from _weights import weights

import xla_golden as xg

SHAPES = dict(tokens=(10, 10), up=(16, 24), bias=(24,), down=(24, 16), head=(16, 5))


def loss_of(w, x, labels):
    x = x + jnp.tanh(x.swapaxes(1, 2) @ w["tokens"]).swapaxes(1, 2)
    x = x + jax.nn.softplus(x @ w["up"] + w["bias"]) @ w["down"]
    logits = x.mean(1) @ w["head"]
    targets = jax.nn.one_hot(labels, 5) * 0.9 + 0.02
    return -(targets * jax.nn.log_softmax(logits)).sum(-1).mean()


def step(w, m, v, x, labels):
    loss, g = jax.value_and_grad(loss_of)(w, x, labels)
    m = {n: 0.9 * m[n] + 0.1 * g[n] for n in w}
    v = {n: 0.99 * v[n] + 0.01 * g[n] ** 2 for n in w}
    w = {n: w[n] - 0.01 * (m[n] / (jnp.sqrt(v[n]) + 1e-3) + 0.1 * w[n]) for n in w}
    return {"loss": loss, "w": w, "m": m, "v": v}


@xg.case
def training():
    w, m, v = (weights(seed, **SHAPES) for seed in range(3))
    inputs = [w, m, {n: each**2 for n, each in v.items()}, xg.normal((8, 10, 16))]
    return xg.Program(jax.jit(step), [*inputs, jnp.arange(8) % 5])
