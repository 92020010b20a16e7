"""A decoder of any size, with fully sharded weights. Nothing here makes an array."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import P

import xla_golden as xg


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    hidden: int
    vocabulary: int
    batch: int
    length: int
    #: Over how many devices the batch is split, and over how many the heads or experts.
    mesh: tuple[int, int]
    dtype: str = "bfloat16"
    #: With none, each block has a plain MLP.
    experts: int = 0


def mesh_of(size):
    return jax.make_mesh(size.mesh, ("data", "model"), (jax.sharding.AxisType.Auto,) * 2)


def array(size, shape, dtype, *axes):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(mesh_of(size), P(*axes)))


def weights_of(size, dtype):
    layers, width, hidden = size.layers, size.width, size.hidden
    weight = functools.partial(array, size)
    wide, narrow = (None, "data", "model"), (None, "model", "data")
    block = {name: weight((layers, width, width), dtype, *wide) for name in ("q", "k", "v")}
    block["out"] = weight((layers, width, width), dtype, *narrow)
    if size.experts:
        stack = layers, size.experts
        block["router"] = weight((layers, width, size.experts), dtype)
        block["up"] = weight((*stack, width, hidden), dtype, None, "model", "data")
        block["down"] = weight((*stack, hidden, width), dtype, None, "model", None, "data")
    else:
        block |= {name: weight((layers, width, hidden), dtype, *wide) for name in ("gate", "up")}
        block["down"] = weight((layers, hidden, width), dtype, *narrow)
    return {"embedding": weight((size.vocabulary, width), dtype, "model", "data"), "blocks": block}


def split(size, x, *axes):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh_of(size), P(*axes)))


def normalized(x):
    return x * jax.lax.rsqrt(jnp.square(x.astype("float32")).mean(-1, keepdims=True) + 1e-6).astype(
        x.dtype
    )


def heads(size, weights, x):
    shape = (*x.shape[:2], size.heads, -1)
    return [split(size, (x @ weights[n]).reshape(shape), "data", None, "model") for n in "qkv"]


def attend(weights, q, k, v, mask):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.where(mask, scores, -1e4)), v)
    return mixed.reshape(*q.shape[:2], -1) @ weights["out"]


def mlp(size, weights, x):
    inner = jax.nn.silu(x @ weights["gate"]) * (x @ weights["up"])
    return split(size, inner, "data", None, "model") @ weights["down"]


def mixture(size, weights, x):
    """Each expert chooses the tokens of each row that suit it best."""
    suits = jax.nn.softmax(x @ weights["router"]).swapaxes(1, 2)
    gates, chosen = jax.lax.top_k(suits, 2 * size.length // size.experts)
    routes = jax.nn.one_hot(chosen, size.length, dtype=x.dtype)
    taken = split(size, jnp.einsum("becl,bld->becd", routes, x), "data", "model")
    inner = jax.nn.gelu(jnp.einsum("becd,edh->bech", taken, weights["up"]))
    answers = jnp.einsum("bech,ehd->becd", inner, weights["down"]) * gates[..., None]
    return jnp.einsum("becl,becd->bld", routes, answers)


def block(size, x, weights):
    weights = jax.tree.map(lambda each: each.astype(size.dtype), weights)
    with jax.named_scope("attention"):
        x += attend(weights, *heads(size, weights, normalized(x)), jnp.tri(size.length, dtype=bool))
    with jax.named_scope("mlp"):
        x += (mixture if size.experts else mlp)(size, weights, normalized(x))
    return split(size, x, "data", None, "model"), None


def loss_of(size, weights, tokens):
    table = weights["embedding"].astype(size.dtype)
    layer = jax.checkpoint(functools.partial(block, size))
    x, _ = jax.lax.scan(layer, split(size, table[tokens], "data", None, "model"), weights["blocks"])
    logits = split(size, normalized(x) @ table.T, "data", None, "model").astype("float32")
    wanted = jax.nn.one_hot(jnp.roll(tokens, -1, 1), size.vocabulary)
    return -(jax.nn.log_softmax(logits) * wanted).sum(-1).mean()


def training(size):
    """Returns a step of SGD with momentum, and the shapes of its arguments."""

    def step(state, tokens):
        loss, slopes = jax.value_and_grad(functools.partial(loss_of, size))(
            state["weights"], tokens
        )
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, state["momentum"], slopes)
        weights = jax.tree.map(lambda w, m: w - 0.01 * m, state["weights"], momentum)
        return {"weights": weights, "momentum": momentum}, loss

    state = dict.fromkeys(("weights", "momentum"), weights_of(size, "float32"))
    tokens = array(size, (size.batch, size.length), "int32", "data")
    given = jax.tree.map(lambda each: each.sharding, (state, tokens))
    jitted = jax.jit(step, in_shardings=given, out_shardings=(given[0], None), donate_argnums=0)
    return jitted, [state, tokens]


def decoding(size):
    """Returns a step that adds one token to a KV cache, and the shapes of its arguments."""

    def step(cache, weights, tokens, position):
        def layer(x, own):
            weights, keys, values = own
            q, k, v = heads(size, weights, normalized(x))
            keys, values = (
                jax.lax.dynamic_update_slice_in_dim(old, new.astype(old.dtype), position, 1)
                for old, new in ((keys, k), (values, v))
            )
            x += attend(weights, q, keys, values, jnp.arange(size.length) <= position).astype(
                x.dtype
            )
            return x + mlp(size, weights, normalized(x)), (keys, values)

        stacked = weights["blocks"], cache["keys"], cache["values"]
        x, (keys, values) = jax.lax.scan(layer, weights["embedding"][tokens], stacked)
        return {"keys": keys, "values": values}, (normalized(x) @ weights["embedding"].T).argmax(-1)

    shape = size.layers, size.batch, size.length, size.heads, size.width // size.heads
    cache = dict.fromkeys(
        ("keys", "values"), array(size, shape, size.dtype, None, "data", None, "model")
    )
    tokens = array(size, (size.batch, 1), "int32", "data")
    inputs = [cache, weights_of(size, size.dtype), tokens, array(size, (), "int32")]
    return jax.jit(step, donate_argnums=0), inputs


def with_data(shapes, size):
    """Puts generated inputs in the place of the shapes, so that the program runs."""

    def generated(each):
        if each.dtype == "int32":
            return xg.integers(each.shape, size.vocabulary)
        return xg.normal(each.shape, each.dtype, stddev=size.width**-0.5)

    return jax.tree.map(generated, shapes)
