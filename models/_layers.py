"""Building blocks that several cases share."""

import keras


def transformer_block(x, name, heads=2, causal=False):
    """Pre-norm self-attention and a GELU feed-forward, each around a residual."""
    width = x.shape[-1]
    y = keras.layers.LayerNormalization(name=f"{name}_attention_norm")(x)
    attention = keras.layers.MultiHeadAttention(heads, width // heads, name=f"{name}_attention")
    x = x + attention(y, y, use_causal_mask=causal)
    y = keras.layers.LayerNormalization(name=f"{name}_mlp_norm")(x)
    y = keras.layers.Dense(2 * width, activation="gelu", name=f"{name}_up")(y)
    return x + keras.layers.Dense(width, name=f"{name}_down")(y)
