"""The classifier as a functional model, with a layer for each activation."""

import keras
from keras import layers

import xla_golden as xg


@xg.case
def forward():
    given = keras.Input((16, 4))
    x = layers.ZeroPadding1D((2, 0))(given)
    x = layers.Conv1D(8, 3, name="first")(x)
    x = layers.ELU()(x)
    x = layers.LayerNormalization(epsilon=1e-5, name="norm")(x)
    x = layers.AveragePooling1D(2)(x)
    x = layers.Dense(12, name="second")(x)
    x = layers.LeakyReLU(0.2)(x)
    x = layers.GlobalAveragePooling1D()(x)
    x = layers.Softmax()(layers.Dense(5, name="head")(x))
    model = keras.Model(given, x, name="classifier")
    return xg.Program(model, [xg.normal((4, 16, 4))], weights="generated")
