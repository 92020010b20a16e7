"""A Keras classifier whose layers have their activations inside."""

import keras
from keras import layers

import xla_golden as xg


@xg.case
def forward():
    model = keras.Sequential([keras.Input((16, 4))], name="classifier")
    model.add(layers.Conv1D(8, 3, padding="causal", activation="elu", name="first"))
    model.add(layers.LayerNormalization(epsilon=1e-5, name="norm"))
    model.add(layers.AveragePooling1D(2))
    model.add(layers.Dense(12, activation="leaky_relu", name="second"))
    model.add(layers.GlobalAveragePooling1D())
    model.add(layers.Dense(5, activation="softmax", name="head"))
    return xg.Program(model, [xg.normal((4, 16, 4))], weights="generated")
