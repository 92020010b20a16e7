"""Models that are large enough to be worth timing."""

import keras
import tensorflow as tf
from _layers import transformer_block
from keras import layers

import xla_golden as xg

case = xg.case(tags=["bench"])


@case
def mlp():
    """Large dots and little else, where a compiler has nothing to fuse."""
    hidden = [layers.Dense(512, "relu") for _ in range(3)]
    model = keras.Sequential([keras.Input((256,)), *hidden, layers.Dense(10)])
    return xg.Program(model, [xg.normal((128, 256))], weights="generated")


@case
def convnet():
    """Residual 3x3 convolutions with batch norms."""
    image = keras.Input((32, 32, 3))
    x = image
    for width in (16, 32, 64):
        x = layers.Conv2D(width, 3, 1 if width == 16 else 2, "same", activation="relu")(x)
        y = layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x))
        x = layers.ReLU()(x + y)
    model = keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))
    return xg.Program(model, [xg.normal((4, 32, 32, 3))], weights="generated")


@case
def transformer():
    """Two encoder blocks over 128 tokens: dots between softmaxes and layer norms."""
    tokens = keras.Input((128, 128))
    x = transformer_block(transformer_block(tokens, "first", 4), "second", 4)
    model = keras.Model(tokens, layers.Dense(8)(x))
    return xg.Program(model, [xg.normal((1, 128, 128))], weights="generated")


@case
def lstm():
    """A loop of 64 small steps, where the cost of starting an op dominates."""
    model = keras.Sequential([keras.Input((64, 32), batch_size=8), layers.LSTM(64)])
    return xg.Program(model, [xg.normal((8, 64, 32))], weights="generated")


@case
def elementwise():
    """A chain of cheap ops over a megabyte, which fusion keeps out of memory."""

    def run(x, scale):
        y = x * scale + 0.5
        y = y * tf.sigmoid(y) + tf.square(x)
        return tf.reduce_max(tf.abs(y - tf.tanh(x)) * scale, axis=1)

    return xg.Program(run, [xg.normal((512, 512)), xg.uniform(512, 0.5, 1.5)])


@case
def training_step():
    """Forward, backward and a momentum update, with the weights donated."""
    model = keras.Sequential([keras.Input((64,)), layers.Dense(128, "tanh"), layers.Dense(16)])
    optimizer = keras.optimizers.SGD(0.01, momentum=0.9)
    optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    return xg.Program(step, [xg.normal((512, 64)), xg.normal((512, 16))], weights="generated")
