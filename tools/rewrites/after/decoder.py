"""The decoder as a scan, with fused projections and the heads first."""

import jax
import jax.numpy as jnp
from _weights import weights

import xla_golden as xg

SQUARE, UP = (32, 32), (32, 48)
SHAPES = dict(q=SQUARE, k=SQUARE, v=SQUARE, o=SQUARE, gate=UP, up=UP, down=(48, 32))


def norm(x, gain):
    power = jnp.sum(x * x, -1, keepdims=True) * (1 / 32)
    inverse = jax.lax.rsqrt(power + 1e-5)
    return (x * gain) * inverse


def rotate(x):
    speeds = 1 / 10000.0 ** (jnp.arange(0, 8, 2) / 8)
    angles = jnp.outer(jnp.arange(12), speeds)
    angles = jnp.concatenate([angles, angles], -1)
    turned = jnp.concatenate([-x[..., 4:], x[..., :4]], -1)
    return x * jnp.cos(angles) + turned * jnp.sin(angles)


@jax.named_scope("attention")
def attention(w, h):
    fused = h @ jnp.concatenate([w["q"], w["k"], w["v"]], 1)
    q, k, v = fused.reshape(2, 12, 3, 4, 8).transpose(2, 0, 3, 1, 4)
    scores = rotate(q) @ rotate(k).swapaxes(-1, -2)
    scores = scores * 8**-0.5
    visible = jnp.arange(12)[:, None] >= jnp.arange(12)
    shares = jax.nn.softmax(jnp.where(visible, scores, -1e30), axis=-1)
    mixed = (shares @ v).transpose(0, 2, 1, 3).reshape(2, 12, 32)
    return mixed @ w["o"]


def layer(x, w):
    x = x + attention(w, norm(x, w["gain1"]))
    with jax.named_scope("feed_forward"):
        h = norm(x, w["gain2"])
        gate, up = jnp.split(h @ jnp.concatenate([w["gate"], w["up"]], 1), 2, -1)
        inner = up * jax.nn.silu(gate)
        return x + inner @ w["down"], None


def model(layers, x):
    return jax.lax.scan(layer, x, jax.tree.map(lambda *each: jnp.stack(each), *layers))[0]


@xg.case
def forward():
    layers = [weights(seed, **SHAPES, gain1=(32,), gain2=(32,)) for seed in range(4)]
    return xg.Program(jax.jit(model), [layers, xg.normal((2, 12, 32))])
