"""Convolutional networks."""

import keras

import xla_golden as xg


@xg.case(tags=["vision", "smoke"])
def small_cnn():
    """Padding, strides, batch norm and both kinds of pooling."""
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            keras.layers.Conv2D(8, 3, padding="same"),
            keras.layers.BatchNormalization(),
            keras.layers.ReLU(),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(10),
        ]
    )
    return xg.Program(model, [xg.normal((2, 16, 16, 3))], weights="generated")


@xg.case(tags=["vision"])
def mobilenet_v2():
    """Depthwise convolutions and inverted residuals, 53 layers deep."""
    model = keras.applications.MobileNetV2(
        (32, 32, 3), alpha=0.35, weights=None, classes=100, classifier_activation=None
    )
    return xg.Program(model, [xg.normal((1, 32, 32, 3))], weights="generated")
