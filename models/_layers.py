"""Building blocks that several cases share."""

import keras
import numpy as np
import tensorflow as tf


def transformer_block(x, name, heads=2, causal=False):
    """Pre-norm self-attention and a GELU feed-forward, each around a residual."""
    width = x.shape[-1]
    y = keras.layers.LayerNormalization(name=f"{name}_attention_norm")(x)
    attention = keras.layers.MultiHeadAttention(heads, width // heads, name=f"{name}_attention")
    x = x + attention(y, y, use_causal_mask=causal)
    y = keras.layers.LayerNormalization(name=f"{name}_mlp_norm")(x)
    y = keras.layers.Dense(2 * width, activation="gelu", name=f"{name}_up")(y)
    return x + keras.layers.Dense(width, name=f"{name}_down")(y)


def gradients(model, *inputs, **options):
    """The model's result, and the gradient of half its square for each weight and input."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = model(*inputs, **options)
    weights = model.trainable_variables
    by_input, by_weight = tape.gradient(result, [inputs, weights], result)
    return {"result": result, "by_input": by_input, "by_weight": list(map(_dense, by_weight))}


def warmed(optimizer, variables):
    """An optimizer some steps in. A first step often shows no more than the gradient's sign.

    Its state is drawn, not trained: training would round differently on another machine.
    """
    optimizer.build(variables)
    for state in optimizer.variables:
        if state.shape:
            state.assign(np.random.uniform(0.01, 0.1, state.shape))
    optimizer.iterations.assign(3)
    return optimizer


def _dense(gradient):
    return tf.convert_to_tensor(gradient)
