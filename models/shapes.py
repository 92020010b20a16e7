"""Sizes that are known only at run time."""

import _partitioner as partitioner
import numpy as np
import tensorflow as tf
from _dtypes import i32

import xla_golden as xg


@xg.case(tags=["edge", "smoke"])
def dynamic():
    """Padding must stay out of the results, and out of reductions over them."""

    def run(x, ids):
        positive = tf.boolean_mask(x, x > 0)
        distinct = tf.unique(ids).y
        return {
            "positive": positive,
            "mean": tf.reduce_mean(positive),
            "distinct": distinct,
            "total": tf.reduce_sum(distinct + 1),
        }

    return xg.Program(run, [xg.normal((12,)), xg.integers((10,), 0, 6)])


@xg.case(tags=["edge"])
def dynamic_rows():
    """A run-time number of rows, through a dot, a reshape, a concatenation and a softmax."""

    def run(x, keep, w):
        rows = tf.boolean_mask(x, keep > 0)
        return {
            "product": rows @ w,
            "gram": tf.matmul(rows, rows, transpose_a=True),
            "flat": tf.reshape(rows, [-1]),
            "joined": tf.concat([rows, x[:1]], 0),
            "softmax": tf.nn.softmax(rows[:, 0]),
        }

    return xg.Program(run, [xg.normal((6, 4)), i32([1, 0, 1, 1, 0, 1]), xg.normal((4, 2))])


@xg.case(tags=["edge"])
def dynamic_ops():
    """Sizes that depend on the data. An input that decides a size would be baked in."""
    state = tf.Variable([2, 1, 2, 0, 1, 1, 0, 2], name="ids")

    def run(x, repeats):
        ids = state.read_value()
        count = tf.reduce_sum(ids[:2])
        return {
            "Where": tf.where(tf.reshape(x, (2, 4)) > 0),
            "UniqueV2": tf.raw_ops.UniqueV2(x=repeats, axis=[0]),
            "DynamicPartition": tf.dynamic_partition(x, ids, 3),
            "Slice": tf.slice(x, [1], [count]),
        }

    return xg.Program(run, [xg.normal(8), i32([7, 1, 7, 0, 1, 4, 0, 7])])


@xg.case(tags=["edge"], weak=xg.Weak("only its shape can be wrong", outputs="still_empty"))
def empty():
    """No elements: reductions give their identities, and a dot over nothing gives zeros."""

    def run(x, nothing):
        return {
            "sum": tf.reduce_sum(nothing, 0) + x,
            "product": tf.reduce_prod(nothing, 0) * x,
            "largest": tf.maximum(tf.reduce_max(nothing, 0), x),
            "dot": tf.matmul(nothing, nothing, transpose_a=True) - x,
            "joined": tf.concat([nothing, x[None]], 0),
            "padded": tf.pad(nothing, [[1, 0], [0, 0]], constant_values=x[0]),
            "still_empty": tf.exp(nothing) * x,
        }

    return xg.Program(run, [xg.normal(3), np.zeros((0, 3), np.float32)])


@xg.case(tags=["edge"])
def scalars():
    """Rank 0, through ops that usually have an axis to work on."""

    def run(a, b):
        return {
            "reduced": tf.reduce_sum(a) - tf.reduce_max(b),
            "stacked": tf.stack([a, b, a / b]),
            "transposed": tf.transpose(a * b),
            "einsum": tf.einsum(",->", a, b),
        }

    return xg.Program(run, [xg.normal(()), xg.normal(())])


@xg.case(tags=["edge"])
def rank_eight():
    """Transposes, slices and reductions over more axes than any kernel is specialized for."""

    def run(x):
        turned = tf.transpose(x, (7, 2, 5, 0, 3, 6, 1, 4))
        return {
            "turned": turned,
            "reduced": tf.reduce_sum(turned, (0, 3, 5)),
            "sliced": x[1:, :, ::-1, :, 1:, :, :, ::2],
            "scaled": x - x[:1, :1, :1, :1],
        }

    return xg.Program(run, [xg.normal((2, 1, 3, 2, 2, 1, 2, 3))])


@xg.case(tags=["edge"], params={"ones": (1, 1, 1), "primes": (17, 31, 13), "thin": (1, 257, 1)})
def awkward_sizes(sizes):
    """Axes that the simplifier removes, or that no vector width divides."""
    rows, terms, columns = sizes

    def run(a, b):
        return {
            "dot": a @ b,
            "fused": tf.transpose(tf.tanh(a))[:, :1] - b,
            "reduced": tf.reduce_mean(a * a, 1),
        }

    return xg.Program(run, [xg.normal((rows, terms)), xg.normal((terms, columns))])


@xg.case(tags=["edge"], known=partitioner.ENDLESS)
def thousands_of_ops():
    """A hash of 2,000 dependent integer ops, in which any one wrong op changes the result."""

    def run(x):
        y = tf.reverse(x, [0])
        for step in range(500):
            x, y = tf.bitwise.bitwise_xor(y, tf.bitwise.right_shift(x, 7)), x * (2 * step + 3) + y
        return x, y

    return xg.Program(run, [xg.integers(5, 0, 2**32, "uint32")])
