"""The backward passes of the main layers and losses."""

import functools

import _partitioner as partitioner
import keras
import tensorflow as tf
from _layers import gradients
from keras import layers

import xla_golden as xg


@xg.case(
    tags=["training"],
    params={
        "conv_transpose": (lambda: layers.Conv2DTranspose(2, 3, 2, "same"), (1, 3, 2, 2)),
        "separable_conv": (lambda: layers.SeparableConv2D(3, 2, activation="gelu"), (1, 4, 3, 2)),
        "layer_norm": (layers.LayerNormalization, (3, 7)),
        "group_norm": (lambda: layers.GroupNormalization(2), (2, 3, 4)),
        "lstm": (lambda: layers.LSTM(3), (2, 4, 2)),
        "gru": (lambda: layers.GRU(3, return_sequences=True), (2, 3, 2)),
    },
    known={"separable_conv": partitioner.DOUBLED},
)
def layer(variant):
    """With respect to the input and every weight; a loop's gradient replays its stored steps."""
    make, shape = variant
    built = make()
    built.build(shape)
    return xg.Program(lambda x: gradients(built, x), [xg.normal(shape)], weights="generated")


@xg.case(tags=["training", "text", "accelerator"])
def attention():
    """Through a masked softmax. There are no biases, as a key's would have no gradient."""
    built = layers.MultiHeadAttention(2, 4, use_bias=False)
    run = functools.partial(gradients, built, use_causal_mask=True)
    inputs = [xg.normal((1, 5, 6)), xg.normal((1, 5, 6))]
    return xg.Program(run, inputs, weights="generated")


@xg.case(tags=["training"])
def losses():
    """Each loss with its gradient; their clipping and log-sum-exp tricks must survive."""
    names = "binary_focal_crossentropy categorical_crossentropy kl_divergence poisson hinge".split()

    def run(target, predicted):
        results = {}
        for name in [*names, "cosine_similarity", "log_cosh"]:
            with tf.GradientTape() as tape:
                tape.watch(predicted)
                loss = keras.losses.get(name)(target, predicted)
            results[name] = {"loss": loss, "gradient": tape.gradient(loss, predicted)}
        return results

    return xg.Program(run, [xg.uniform((3, 4), 0.1, 0.9), xg.uniform((3, 4), 0.1, 0.9)])
