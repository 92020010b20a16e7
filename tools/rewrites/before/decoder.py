"""A decoder with rotary positions and gated units, in JAX. Its layers are unrolled."""

import jax
import jax.numpy as jnp
from _weights import weights

import xla_golden as xg

SQUARE, UP = (32, 32), (32, 48)
SHAPES = dict(q=SQUARE, k=SQUARE, v=SQUARE, o=SQUARE, gate=UP, up=UP, down=(48, 32))


def norm(x, gain):
    return x / jnp.sqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-5) * gain


def rotate(x):
    angles = jnp.arange(12)[:, None, None] * 10000.0 ** (-jnp.arange(4) / 4)
    a, b = x[..., :4], x[..., 4:]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def model(layers, x):
    for number, w in enumerate(layers):
        with jax.named_scope(f"block{number}"):
            h = norm(x, w["gain1"])
            q, k, v = ((h @ w[name]).reshape(2, 12, 4, 8) for name in "qkv")
            scores = jnp.einsum("bqhd,bkhd->bhqk", rotate(q), rotate(k)) / jnp.sqrt(8.0)
            scores = jnp.where(jnp.tril(jnp.ones((12, 12), bool)), scores, -1e30)
            mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
            x = x + mixed.reshape(2, 12, 32) @ w["o"]
            h = norm(x, w["gain2"])
            x = x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"]
    return x


@xg.case
def forward():
    layers = [weights(seed, **SHAPES, gain1=(32,), gain2=(32,)) for seed in range(4)]
    return xg.Program(jax.jit(model), [layers, xg.normal((2, 12, 32))])
