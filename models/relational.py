"""Models whose work is mostly gathers and scatters."""

import tensorflow as tf
from keras import layers

import xla_golden as xg


@xg.case(tags=["sparse", "accelerator"])
def recommender():
    """Embedding bags of uneven length, and the pairwise products of their results."""
    users, items = layers.Embedding(40, 8), layers.Embedding(60, 8)
    bottom, top = layers.Dense(8, "relu"), layers.Dense(3)

    def run(dense, user, history, lengths):
        mask = tf.sequence_mask(lengths, 5, tf.float32)[..., None]
        bag = tf.reduce_sum(items(history) * mask, 1) / tf.reduce_sum(mask, 1)
        features = tf.stack([bottom(dense), users(user), bag], 1)
        pairs = tf.reshape(tf.matmul(features, features, transpose_b=True), (-1, 9))
        return top(tf.concat([tf.gather(pairs, [1, 2, 5], axis=1), features[:, 0]], 1))

    ids = [xg.integers(4, 0, 40), xg.integers((4, 5), 0, 60), xg.integers(4, 1, 6)]
    return xg.Program(run, [xg.normal((4, 6)), *ids], weights="generated")


@xg.case(tags=["sparse"])
def graph_attention():
    """Messages along edges, weighted by a softmax over each node's own neighbours."""
    message, score = layers.Dense(6), layers.Dense(1, "leaky_relu")

    def run(nodes, senders, receivers):
        sent = tf.gather(message(nodes), senders)
        logits = score(tf.concat([sent, tf.gather(nodes, receivers)], 1))
        peak = tf.math.unsorted_segment_max(logits, receivers, 7)
        weights = tf.exp(logits - tf.gather(peak, receivers))
        weights /= tf.gather(tf.math.unsorted_segment_sum(weights, receivers, 7), receivers)
        return nodes + tf.math.unsorted_segment_sum(weights * sent, receivers, 7)

    edges = xg.integers(19, 0, 7)
    return xg.Program(run, [xg.normal((7, 6)), edges, edges], weights="generated")
