"""The Keras layers that no model of the zoo uses, side by side on one input."""

import _partitioner as partitioner
import tensorflow as tf
from keras import layers

import xla_golden as xg


def _side_by_side(table, *inputs, **options):
    def run(*tensors):
        return {type(layer).__name__: layer(*tensors, **options) for layer in table}

    return xg.Program(tf.autograph.experimental.do_not_convert(run), inputs, weights="generated")


@xg.case(
    tags=["layers"],
    params={"1d": 1, "2d": 2, "3d": 3},
    known={"3d": partitioner.only(partitioner.DOUBLED, "Conv3D")},
)
def spatial(rank):
    """The layers that come in three ranks."""
    arguments = {
        "Conv{}D": (2, 2),
        "Conv{}DTranspose": (2, 2, 2),
        "MaxPooling{}D": (2,),
        "AveragePooling{}D": (2, 1, "same"),
        "GlobalMaxPooling{}D": (),
        "GlobalAveragePooling{}D": (),
        "AdaptiveMaxPooling{}D": (2,),
        "AdaptiveAveragePooling{}D": (2,),
        "Cropping{}D": (1,),
        "ZeroPadding{}D": (1,),
        "UpSampling{}D": (2,),
    }
    if rank < 3:
        arguments |= {"DepthwiseConv{}D": (2,), "SeparableConv{}D": (3, 2)}
    table = [getattr(layers, name.format(rank))(*given) for name, given in arguments.items()]
    return _side_by_side(table, xg.normal((1, *(5, 3, 4)[:rank], 2)))


@xg.case(tags=["layers"])
def merging():
    """Layers that join two tensors, the older kinds of attention among them."""
    names = "Add Subtract Multiply Average Maximum Minimum Attention AdditiveAttention".split()
    table = [*(getattr(layers, name)() for name in names), layers.Dot(2, normalize=True)]
    return _side_by_side(table, [xg.normal((2, 3, 4)), xg.normal((2, 3, 4))])


@xg.case(tags=["layers"])
def pointwise():
    """Activations, norms and reshapes."""
    normalization = layers.Normalization(mean=[1, 0, -1, 2], variance=[4, 1, 0.25, 9])
    normalization.build((2, 3, 4))  # it cannot be built while tracing
    table = [
        layers.PReLU(),
        layers.LeakyReLU(0.1),
        layers.ELU(0.7),
        layers.Softmax(1),
        layers.UnitNormalization(),
        layers.Rescaling(0.3, -1),
        normalization,
        layers.Discretization([-1.0, 0.0, 0.5]),
        layers.Permute((2, 1)),
        layers.Flatten(),
        layers.Lambda(lambda x: x * x - x),
        layers.TimeDistributed(layers.Dense(2)),
    ]
    return _side_by_side(table, xg.normal((2, 3, 4)))


@xg.case(tags=["layers", "text"])
def grouped_query_attention():
    """Keras' own version, across sequences of different lengths."""
    table = [layers.GroupQueryAttention(4, num_query_heads=4, num_key_value_heads=2)]
    return _side_by_side(table, xg.normal((1, 3, 8)), xg.normal((1, 5, 8)))


@xg.case(tags=["layers"])
def categories():
    """Integer features, counted and repeated."""
    table = [layers.CategoryEncoding(6, "count"), layers.RepeatVector(2)]
    return _side_by_side(table, xg.integers((3, 7), 0, 6))


@xg.case(
    tags=["layers", "vision"],
    known=xg.Known(
        "outputs",
        "bilinear resizing gives wrong pixels",
        "https://github.com/tensorflow/tensorflow/issues/118344",
        outputs="Resizing",
        versions="tensorflow<2.22",
        whole_outputs=True,
    ),
)
def image_preprocessing():
    """Layers that ship inside models to prepare their images."""
    table = [
        layers.Resizing(4, 9),
        layers.CenterCrop(3, 4),
        layers.AutoContrast(),
    ]
    return _side_by_side(table, xg.uniform((1, 6, 5, 3), 0, 255), training=True)


@xg.case(tags=["layers", "random"])
def noise():
    """Regularizers in training mode; each advances a seed that is an output too."""
    kinds = (layers.AlphaDropout, layers.GaussianDropout, layers.GaussianNoise)
    table = [kind(0.3) for kind in (*kinds, layers.SpatialDropout1D)]
    return _side_by_side(table, xg.normal((2, 3, 8)), training=True)
