"""Models over sequences."""

import keras
from _layers import transformer_block

import xla_golden as xg


@xg.case(tags=["text"])
def lstm():
    """A while loop that slices its input and stacks its outputs."""
    model = keras.Sequential(
        [keras.Input((7, 5)), keras.layers.LSTM(8, return_sequences=True), keras.layers.Dense(3)]
    )
    return xg.Program(model, [xg.normal((2, 7, 5))])


@xg.case(tags=["text", "smoke"])
def transformer():
    """An embedding gather, batched dots, a masked softmax and layer norms."""
    ids = keras.Input((8,), dtype="int32")
    x = keras.layers.Embedding(50, 16)(ids)
    for block in range(2):
        x = transformer_block(x, f"block{block}", causal=True)
    model = keras.Model(ids, keras.layers.Dense(10, name="head")(x))
    return xg.Program(model, [xg.integers((2, 8), 0, 50)], weights="generated")
