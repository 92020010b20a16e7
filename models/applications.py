"""Published architectures from `keras.applications`, at the smallest inputs that they take."""

import _partitioner as partitioner
import keras
import tensorflow as tf
from keras import applications

import xla_golden as xg

case = xg.case(tags=["vision", "application"])
doubled_on_a_mesh = xg.case(tags=["vision", "application"], known=partitioner.DOUBLED)


def _tapped(architecture, size=32, pixels=False, gain=1.3, **options):
    """The logits, and a few channels from four depths, where rounding has not yet piled up."""
    model = architecture(
        input_shape=(size, size, 3), weights=None, classes=10, classifier_activation=None, **options
    )
    images = [
        layer.output
        for layer in model.layers
        if layer.weights and len(layer.output.shape) == 4 and layer.output.shape[-1] >= 16
    ]
    taps = {f"depth{i}": images[len(images) * i // 5] for i in range(1, 5)}
    tapped = keras.Model(model.input, {"logits": model.output, **taps})

    def run(image):
        return {
            name: values if name == "logits" else values[:, -3:, -3:, :48]
            for name, values in tapped(image).items()
        }

    shape = (1, size, size, 3)
    return xg.Program(
        tf.autograph.experimental.do_not_convert(run),
        [xg.uniform(shape, 0, 255) if pixels else xg.normal(shape)],
        weights=xg.GeneratedWeights(gain=gain),
    )


@doubled_on_a_mesh
def resnet50():
    """Bottleneck blocks: strided 1x1 convolutions, and batch norms that feed residual adds."""
    return _tapped(applications.ResNet50, gain=1.0)


@doubled_on_a_mesh
def resnet50_v2():
    """Pre-activation blocks, whose shortcuts are strided 1x1 max pools."""
    return _tapped(applications.ResNet50V2, gain=1.0)


@doubled_on_a_mesh
def mobilenet():
    """A plain chain of depthwise and pointwise convolutions, with lopsided padding."""
    return _tapped(applications.MobileNet, alpha=0.25)


@doubled_on_a_mesh
def mobilenet_v3():
    """Hard swish, squeeze-and-excite gates and 5x5 depthwise kernels."""
    return _tapped(applications.MobileNetV3Small, pixels=True, alpha=0.75)


@case
def efficientnet():
    """Swish, and sigmoid gates that are broadcast over the image."""
    return _tapped(applications.EfficientNetB0, pixels=True)


@case
def densenet():
    """Each layer reads the concatenation of all before it, so buffers live long."""
    return _tapped(applications.DenseNet121)


@doubled_on_a_mesh
def convnext():
    """Grouped 7x7 convolutions larger than their image, layer norms and GELU."""
    return _tapped(applications.ConvNeXtTiny, pixels=True, gain=1.0)


@case
def inception():
    """Parallel branches of 1x7 and 7x1 kernels, and average pools that leave out their padding."""
    return _tapped(applications.InceptionV3, size=75)


@doubled_on_a_mesh
def xception():
    """Separable convolutions over odd sizes, with padded max pools."""
    return _tapped(applications.Xception, size=71, gain=1.0)


@case
def vgg16():
    """Wide 3x3 convolutions and 4096-term dots, with no norm to hide an error of scale."""
    return _tapped(applications.VGG16)
