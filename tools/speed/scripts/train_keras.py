"""Trains a small CNN with Keras' `fit`, on new random data each time. capture.py measures it."""

import keras
import numpy as np
from keras import layers

model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Conv2D(16, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.AveragePooling2D(2),
        layers.Flatten(),
        layers.Dropout(0.1),
        layers.Dense(10),
    ]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"], jit_compile=True)
rng = np.random.default_rng()
x, y = rng.random((3200, 28, 28, 1), "f"), rng.integers(0, 10, 3200)
model.fit(x, y, epochs=10, verbose=0)
model.evaluate(x, y, verbose=0)
model.predict(x, verbose=0)
