"""Convolutional networks."""

import _partitioner as partitioner
import keras
from _layers import transformer_block
from keras import layers

import xla_golden as xg


@xg.case(tags=["vision", "smoke", "accelerator"])
def small_cnn():
    """Padding, strides, batch norm and both kinds of pooling."""
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3, padding="same"),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, strides=2, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10),
        ]
    )
    return xg.Program(model, [xg.normal((2, 16, 16, 3))], weights="generated")


@xg.case(tags=["vision"], known=partitioner.HEAP)
def mobilenet_v2():
    """Depthwise convolutions and inverted residuals, 53 layers deep."""
    model = keras.applications.MobileNetV2(
        (32, 32, 3), alpha=0.35, weights=None, classes=100, classifier_activation=None
    )
    return xg.Program(model, [xg.normal((1, 32, 32, 3))], weights="generated")


@xg.case(tags=["vision"])
def vision_transformer():
    """Patches from a convolution whose stride is its size, and attention over them."""
    image, positions = keras.Input((12, 8, 3)), keras.Input((6, 16))
    tokens = layers.Reshape((6, 16))(layers.Conv2D(16, 4, strides=4)(image)) + positions
    tokens = transformer_block(tokens, "block", heads=4)
    logits = layers.Dense(5)(layers.GlobalAveragePooling1D()(tokens))
    model = keras.Model([image, positions], {"tokens": tokens, "logits": logits})
    inputs = [xg.normal((1, 12, 8, 3)), xg.normal((1, 6, 16))]
    return xg.Program(model, [inputs], weights="generated")


@xg.case(tags=["vision", "accelerator"])
def unet():
    """Skip connections that outlive two levels, and both ways of doubling an image."""
    image = keras.Input((8, 12, 2))
    fine = layers.Conv2D(4, 3, padding="same", activation="relu")(image)
    middle = layers.Conv2D(6, 3, padding="same", activation="relu")(layers.MaxPooling2D()(fine))
    coarse = layers.Conv2D(8, 3, padding="same", activation="elu")(
        layers.AveragePooling2D(2)(middle)
    )
    x = layers.Concatenate()([layers.Conv2DTranspose(4, 3, 2, "same")(coarse), middle])
    x = layers.Concatenate()([layers.UpSampling2D()(layers.Conv2D(4, 1)(x)), fine])
    model = keras.Model(image, layers.Conv2D(2, 3, padding="same")(x))
    return xg.Program(model, [xg.normal((1, 8, 12, 2))], weights="generated")
