"""Everyday one-liners that XLA gets right. Each is a step or two from a reported fault."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import xla_golden as xg

case = xg.case(tags=["jax"])


@case
def squared_lengths():
    """A mapped product and a sum, which a library computes for many rows."""
    lengths = jax.vmap(lambda matrix, row: ((matrix @ row) ** 2).sum(), (None, 0))
    return xg.Program(jax.jit(lengths), [xg.normal((3, 3)), xg.normal((100, 3))])


@case
def sum_pool():
    """A window without padding or dilation."""
    pooled = jax.jit(lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2), (2, 2), "VALID"))
    return xg.Program(pooled, [xg.normal((16, 16))])


@case
def add_at():
    """A scatter with indices of 32 bits, all in range."""
    added = jax.jit(lambda table, at, amounts: table.at[at].add(amounts))
    return xg.Program(added, [xg.normal(40), np.int32([3, 9, 20]), xg.normal(3)])


@case
def shift_rows():
    """An update that overlaps its own source."""

    def shifted(history):
        decayed = history * 0.5
        return decayed.at[1:].set(decayed[:-1])

    return xg.Program(jax.jit(shifted), [xg.normal((6, 10))])


@case
def weighted_sum():
    """A product that is fused into a reduction."""
    total = jax.jit(lambda x, weights: (x * weights).sum(1))
    return xg.Program(total, [xg.normal((4, 8, 16)), xg.normal((4, 8, 16))])


@case
def rolled_window():
    """A dynamic slice of another."""
    window = jax.jit(lambda x, shift, start: lax.dynamic_slice(jnp.roll(x, shift), [start], [4]))
    return xg.Program(window, [xg.normal(9), np.int32(4), np.int32(2)])
