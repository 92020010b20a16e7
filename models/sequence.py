"""Models over sequences."""

import warnings

import keras
from _dtypes import i32
from _layers import transformer_block

import xla_golden as xg

# Keras' recurrent layers apply a mask but do not pass it on. These cases need only the first.
warnings.filterwarnings("ignore", r"Layer '\w+' \(of type (Bidirectional|GRU|RNN)\) .* a mask")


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


@xg.case(tags=["text"])
def masked_gru():
    """Two loops in opposite directions, which carry their state across padded steps."""
    model = keras.Sequential(
        [
            keras.Input((6,), dtype="int32"),
            keras.layers.Embedding(12, 4, mask_zero=True),
            keras.layers.Bidirectional(keras.layers.GRU(5, return_sequences=True)),
        ]
    )
    return xg.Program(model, [i32([[3, 7, 1, 11, 0, 0], [5, 0, 2, 9, 4, 8]])], weights="generated")


@xg.case(tags=["text"])
def stacked_cells():
    """Three kinds of cell in one loop body, behind a mask that the data decides."""
    cells = [keras.layers.SimpleRNNCell(4), keras.layers.GRUCell(3), keras.layers.LSTMCell(3)]
    model = keras.Sequential(
        [
            keras.Input((5, 3)),
            keras.layers.Masking(),
            keras.layers.RNN(cells, return_sequences=True),
            keras.layers.SimpleRNN(4, go_backwards=True, return_sequences=True),
        ]
    )
    return xg.Program(model, [xg.normal((2, 5, 3))], weights="generated")


@xg.case(tags=["vision"])
def conv_lstm():
    """Convolutions inside a loop, whose state is an image."""
    layer = keras.layers.ConvLSTM2D(2, 2, padding="same", return_state=True)
    return xg.Program(layer, [xg.normal((1, 3, 4, 3, 2))], weights="generated")


@xg.case(tags=["text"])
def wavenet():
    """Causal convolutions with doubling dilation, which lower through space-to-batch."""
    x = signal = keras.Input((13, 4))
    for rate in (1, 2, 4):
        y = keras.layers.Conv1D(8, 2, padding="causal", dilation_rate=rate)(x)
        x = x + keras.ops.tanh(y[..., :4]) * keras.ops.sigmoid(y[..., 4:])
    return xg.Program(keras.Model(signal, x), [xg.normal((1, 13, 4))], weights="generated")
