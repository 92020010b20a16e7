"""Transformers as they are trained and served."""

import _partitioner as partitioner
import keras
import numpy as np
import tensorflow as tf
from _dtypes import i32
from _layers import transformer_block
from keras import layers

import xla_golden as xg


@xg.case(tags=["text", "accelerator"])
def bert():
    """Post-norm encoder blocks over three summed embeddings, with a padding mask and a pooler."""
    ids, segments, positions = (keras.Input((6,), dtype="int32") for _ in range(3))
    mask = keras.ops.not_equal(ids, 0)[:, None, :]
    tables = ((30, ids), (2, segments), (6, positions))
    x = layers.LayerNormalization()(layers.Add()([layers.Embedding(n, 16)(i) for n, i in tables]))
    for _ in range(2):
        x = layers.LayerNormalization()(
            x + layers.MultiHeadAttention(2, 8)(x, x, attention_mask=mask)
        )
        x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))
    outputs = {"sequence": x, "pooled": layers.Dense(16, "tanh")(x[:, 0])}
    tokens = i32([[1, 17, 9, 2, 28, 2], [1, 5, 2, 11, 0, 0]])
    inputs = [tokens, i32([[0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 0, 0]]), i32([range(6)] * 2)]
    return xg.Program(
        keras.Model([ids, segments, positions], outputs), [inputs], weights="generated"
    )


@xg.case(tags=["text"], params=["float32", "mixed_bfloat16"], known=partitioner.GATHER)
def gpt(policy):
    """A causal decoder whose output layer is its embedding table, transposed."""
    keras.config.set_dtype_policy(policy)
    ids = keras.Input((7,), dtype="int32")
    table = layers.ReversibleEmbedding(24, 16)
    hidden = transformer_block(table(ids), "block", causal=True)
    logits = table(layers.LayerNormalization()(hidden), reverse=True)
    model = keras.Model(ids, {"hidden": hidden, "logits": logits})
    keras.config.set_dtype_policy("float32")
    return xg.Program(model, [xg.integers((2, 7), 0, 24)], weights="generated")


@xg.case(tags=["text", "accelerator"])
def cached_decoding():
    """Greedy decoding in a loop that updates its key and value caches in place."""
    steps, width = 5, 8
    embed, project, head = layers.Embedding(20, width), layers.Dense(3 * width), layers.Dense(20)
    head(project(embed(i32([0])))[:, :width])

    def decode(token, positions):
        keys = values = tf.zeros((steps, width))
        logits = tf.TensorArray(tf.float32, steps)
        for step in tf.range(steps):
            x = embed(token) + positions[step]
            query, key, value = tf.split(project(x), 3, 1)
            keys = tf.tensor_scatter_nd_update(keys, [[step]], key)
            values = tf.tensor_scatter_nd_update(values, [[step]], value)
            scores = tf.matmul(query, keys, transpose_b=True) / 3
            attention = tf.nn.softmax(tf.where(tf.range(steps) <= step, scores, -np.inf))
            row = head(x + attention @ values)
            logits, token = logits.write(step, row[0]), tf.argmax(row, 1, tf.int32)
        return {"logits": logits.stack(), "keys": keys, "values": values}

    return xg.Program(decode, [i32([3]), xg.normal((steps, width))], weights="generated")


@xg.case(tags=["text"])
def rotary_block():
    """Rotary positions, key heads shared by two queries, RMS norm and a gated feed-forward."""
    norm, project = layers.RMSNormalization(), layers.EinsumDense("btd,dhk->bthk", (None, 8, 4))
    gate, up, down = layers.Dense(24, "silu"), layers.Dense(24), layers.Dense(16)

    def rotated(x, angles):
        a, b = tf.split(x, 2, -1)
        cos, sin = tf.cos(angles), tf.sin(angles)
        return tf.concat([a * cos - b * sin, a * sin + b * cos], -1)

    def run(x, frequencies):
        angles = tf.range(6.0)[:, None, None] * frequencies
        q, k, v = tf.split(project(norm(x)), [4, 2, 2], 2)
        scores = tf.einsum(
            "bqhd,bkhd->bhqk", rotated(q, angles), tf.repeat(rotated(k, angles), 2, 2)
        )
        causal = tf.sequence_mask(tf.range(1, 7))
        weights = tf.nn.softmax(tf.where(causal, scores / 2, -1e9))
        x += tf.reshape(tf.einsum("bhqk,bkhd->bqhd", weights, tf.repeat(v, 2, 2)), x.shape)
        return {"scores": scores, "result": x + down(gate(x) * up(x))}

    return xg.Program(run, [xg.normal((1, 6, 16)), xg.uniform(2, 0.1, 1)], weights="generated")


@xg.case(tags=["text", "accelerator"])
def mixture_of_experts():
    """Top-2 routing with a capacity: tokens are dispatched by one-hot products, or dropped."""
    experts, capacity = 4, 4

    def run(tokens, router, up, down):
        logits, chosen = tf.math.top_k(tokens @ router, 2)
        wanted = tf.one_hot(tf.reshape(chosen, [-1]), experts, dtype=tf.int32)
        places = tf.one_hot(tf.cumsum(wanted) * wanted - 1, capacity)
        dispatch = tf.reshape(places, (-1, 2, experts, capacity))
        hidden = tf.nn.relu(tf.einsum("tkec,td->ecd", dispatch, tokens) @ up) @ down
        combine = tf.einsum("tk,tkec->tec", tf.nn.softmax(logits), dispatch)
        return {"chosen": chosen, "result": tf.einsum("tec,ecd->td", combine, hidden)}

    shapes = [(9, 6), (6, experts), (experts, 6, 10), (experts, 10, 6)]
    return xg.Program(run, [xg.normal(shape) for shape in shapes])


@xg.case(tags=["text"])
def beam_search():
    """A loop of top-k over joint scores, with beams that are reordered by a gather."""

    def search(transitions):
        scores, last = tf.math.top_k(transitions[0], 3)
        paths = last[:, None] * tf.one_hot(0, 4, dtype=tf.int32)
        for step in tf.range(1, 4):
            joint = scores[:, None] + tf.nn.log_softmax(tf.gather(transitions, last))
            scores, best = tf.math.top_k(tf.reshape(joint, [-1]), 3)
            last = best % 7
            paths = tf.gather(paths, best // 7) + last[:, None] * tf.one_hot(
                step, 4, dtype=tf.int32
            )
        return {"scores": scores, "paths": paths}

    return xg.Program(search, [xg.normal((7, 7))])
