"""Models at their real sizes, where XLA picks other kernels and tilings than for small ones."""

import keras

import xla_golden as xg


def encoder(tokens, vocabulary, width, heads, blocks, dropout=0.0):
    """BERT's layout: learned positions, normalization after each sum, and an epsilon of 1e-12."""
    layers = keras.layers

    def normalized(x):
        return layers.LayerNormalization(epsilon=1e-12)(x)

    ids = keras.Input((tokens,), dtype="int32")
    positions = keras.Input((tokens,), dtype="int32")
    x = layers.Embedding(vocabulary, width)(ids) + layers.Embedding(tokens, width)(positions)
    x = layers.Dropout(dropout)(normalized(x))
    for _ in range(blocks):
        attended = layers.MultiHeadAttention(heads, width // heads, dropout=dropout)(x, x)
        x = normalized(x + layers.Dropout(dropout)(attended))
        mixed = layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
        x = normalized(x + layers.Dropout(dropout)(mixed))
    return keras.Model([ids, positions], x)


def text(batch, tokens, vocabulary):
    return [xg.integers((batch, tokens), vocabulary), xg.integers((batch, tokens), tokens)]


@xg.case(tags=["large", "vision"], params=["ResNet50", "MobileNetV2"])
def at_224(name):
    """The two most used image networks, on an image of the size that they were made for."""
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    return xg.Program(model, [xg.normal((1, 224, 224, 3))], weights="generated")


@xg.case(tags=["large", "text"])
def bert_base():
    """An encoder of BERT-base's size, on 128 tokens."""
    return xg.Program(encoder(128, 30522, 768, 12, 12), [text(1, 128, 30522)], weights="generated")


@xg.case(tags=["large", "training"])
def mobilenet_training():
    """Two steps of Adam with batch norm and dropout: 10 million numbers, stored as sketches."""
    body = keras.applications.MobileNetV2(
        (96, 96, 3), include_top=False, weights=None, pooling="avg"
    )
    model = keras.Model(body.input, keras.layers.Dense(10)(keras.layers.Dropout(0.2)(body.output)))
    model.compile(keras.optimizers.Adam(1e-3), keras.losses.SparseCategoricalCrossentropy(True))
    images, labels = xg.normal((4, 96, 96, 3)), xg.integers(4, 10)
    return xg.training(model, images, labels, steps=2, weights="generated")


@xg.case(tags=["large", "training", "text"])
def transformer_training():
    """Two steps of Adam on a small transformer, whose key biases get gradients of pure noise."""
    body = encoder(32, 1000, 128, 4, 2, dropout=0.1)
    model = keras.Model(body.inputs, keras.layers.Dense(1000)(body.output))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-3), loss, metrics=["accuracy"])
    return xg.training(
        model, text(8, 32, 1000), xg.integers((8, 32), 1000), steps=2, weights="generated"
    )


@xg.case(tags="text")
def encoder_3b():
    """An encoder of 3 billion parameters. It is only compiled, and no weight is allocated."""
    model = encoder(512, 128000, width=4096, heads=32, blocks=12)
    return xg.Program(model, [[keras.KerasTensor((8, 512), "int32")] * 2])
