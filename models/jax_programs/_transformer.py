"""A small decoder in plain JAX, and a step of its training."""

import jax
import jax.numpy as jnp

import xla_golden as xg

WIDTH, HEADS, HIDDEN, WORDS, LAYERS = 16, 4, 32, 24, 2


def parameters():
    def matrix(rows, columns):
        return xg.normal((rows, columns), stddev=rows**-0.5)

    block = {name: matrix(WIDTH, WIDTH) for name in ("query", "key", "value", "out")}
    block |= {"up": matrix(WIDTH, HIDDEN), "down": matrix(HIDDEN, WIDTH)}
    return {"embedding": xg.normal((WORDS, WIDTH), stddev=0.5), "blocks": [block] * LAYERS}


def tokens(batch=4, length=9):
    return xg.integers((batch, length), 0, WORDS)


def normalized(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


def block(weights, x):
    h = normalized(x)
    q, k, v = (
        (h @ weights[name]).reshape(*x.shape[:2], HEADS, -1) for name in ("query", "key", "value")
    )
    attended = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    x = x + attended.reshape(x.shape) @ weights["out"]
    return x + jax.nn.gelu(normalized(x) @ weights["up"]) @ weights["down"]


def logits(weights, ids):
    x = weights["embedding"][ids]
    for number, own in enumerate(weights["blocks"]):
        with jax.named_scope(f"block_{number}"):
            x = block(own, x)
    return normalized(x) @ weights["embedding"].T


def loss(weights, ids):
    log_probabilities = jax.nn.log_softmax(logits(weights, ids[:, :-1]))
    return -jnp.mean(jnp.take_along_axis(log_probabilities, ids[:, 1:, None], -1))


def step(weights, ids):
    value, gradients = jax.value_and_grad(loss)(weights, ids)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), value
