"""Forty ordinary Keras models: nine sizes each of four families, and four published networks."""

from typing import Any

import keras
from keras import layers

_PUBLISHED = ("MobileNet", "MobileNetV2", "MobileNetV3Small", "ResNet50")
NAMES = [
    *(f"{family}{depth}" for family in ("mlp", "cnn", "rnn", "text") for depth in range(1, 10)),
    *_PUBLISHED,
]


def build(name: str) -> tuple[Any, tuple[int, ...]]:
    """The model, and the shape of its input."""
    if name in _PUBLISHED:
        architecture = getattr(keras.applications, name)
        model = architecture(
            input_shape=(32, 32, 3), weights=None, classes=10, classifier_activation=None
        )
        return model, (1, 32, 32, 3)
    shape, block = {
        "mlp": ((8, 32), _dense),
        "cnn": ((2, 16, 16, 16), _residual),
        "rnn": ((2, 10, 16), _recurrent),
        "text": ((2, 12, 32), _transformer),
    }[name[:-1]]
    x = start = keras.Input(shape[1:])
    for index in range(int(name[-1])):
        x = block(x, index)
    return keras.Model(start, layers.Dense(10)(x)), shape


def _dense(x: Any, index: int) -> Any:
    return layers.LayerNormalization()(layers.Dense(48 + 8 * index, "relu")(x))


def _residual(x: Any, _: int) -> Any:
    y = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(x)))
    return x + layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(y))


def _recurrent(x: Any, index: int) -> Any:
    return (layers.LSTM, layers.GRU)[index % 2](24, return_sequences=True)(x)


def _transformer(x: Any, _: int) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "gelu")(x)))
