"""Pooling and normalization ops, with their derivatives."""

import _partitioner as partitioner
import tensorflow as tf
from tensorflow import raw_ops as raw

import xla_golden as xg

WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
CUBE = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}


@xg.case(
    tags=["ops"],
    params=["float32", "float64"],
    known={"float32": partitioner.only(partitioner.POOL_GRADIENT, "MaxPoolGrad*")},
)
def pooling(dtype):
    """Windows that overlap and hang over the edge; the gradient is a select-and-scatter."""

    def run(x, dy):
        pooled = raw.MaxPool(input=x, **WINDOW)
        seen = {"orig_input": x, "orig_output": pooled, **WINDOW}
        return {
            "MaxPool": pooled,
            "MaxPoolV2": raw.MaxPoolV2(input=-x, **WINDOW),
            "AvgPool": raw.AvgPool(value=x, **WINDOW),
            "MaxPoolGrad": raw.MaxPoolGrad(grad=dy, **seen),
            "MaxPoolGradV2": raw.MaxPoolGradV2(grad=pooled, **seen),
            "AvgPoolGrad": raw.AvgPoolGrad(orig_input_shape=x.shape, grad=dy, **WINDOW),
        }

    return xg.Program(run, [xg.normal((1, 5, 4, 2), dtype), xg.normal((1, 3, 4, 2), dtype)])


@xg.case(tags=["ops"], known=partitioner.only(partitioner.POOL_GRADIENT, "MaxPool3DGrad"))
def pooling_3d():
    """The same over volumes."""

    def run(x, dy):
        pooled = raw.MaxPool3D(input=x, **CUBE)
        return {
            "MaxPool3D": pooled,
            "AvgPool3D": raw.AvgPool3D(input=x, **CUBE),
            "MaxPool3DGrad": raw.MaxPool3DGrad(orig_input=x, orig_output=pooled, grad=dy, **CUBE),
            "AvgPool3DGrad": raw.AvgPool3DGrad(orig_input_shape=x.shape, grad=dy, **CUBE),
        }

    return xg.Program(run, [xg.normal((1, 3, 4, 3, 2)), xg.normal((1, 3, 2, 2, 2))])


@xg.case(tags=["ops"])
def pooling_second_derivatives():
    """The lowering packs 16 bits of each value beside its gradient; whole numbers fit in those."""

    def run(x, ddx):
        image, volume = tf.reshape(x, (1, 6, 4, 2)), tf.reshape(x, (1, 3, 4, 2, 2))
        flat = {"orig_input": image, "orig_output": raw.MaxPool(input=image, **WINDOW), **WINDOW}
        deep = {"orig_input": volume, "orig_output": raw.MaxPool3D(input=volume, **CUBE), **CUBE}
        return {
            "2d": raw.MaxPoolGradGrad(grad=tf.reshape(ddx, image.shape), **flat),
            "V2": raw.MaxPoolGradGradV2(grad=tf.reshape(-ddx, image.shape), **flat),
            "3d": raw.MaxPool3DGradGrad(grad=tf.reshape(ddx, volume.shape), **deep),
        }

    distinct = tf.constant([(i * 29) % 48 - 20.0 for i in range(48)])
    return xg.Program(run, [distinct, xg.normal(48)])


@xg.case(tags=["ops"], params={"training": True, "inference": False})
def batch_norm(training):
    """All three versions of the fused op and of its gradient."""

    def run(x, dy, scale, offset, variance):
        results, mode = {}, {"x": x, "scale": scale, "is_training": training, "epsilon": 0.01}
        for version in ("", "V2", "V3"):
            y, mean, spread, *saved = getattr(raw, f"FusedBatchNorm{version}")(
                offset=offset, mean=-offset, variance=variance, **mode
            )
            spaces = {f"reserve_space_{i}": each for i, each in enumerate(saved, 1)}
            if not training:
                spaces |= {"reserve_space_1": -offset, "reserve_space_2": variance}
            backward = getattr(raw, f"FusedBatchNormGrad{version}")(y_backprop=dy, **spaces, **mode)
            results[f"forward{version}"] = (y, mean, spread)
            results[f"backward{version}"] = backward[:3]
        return results

    images, positive = xg.normal((2, 3, 2, 4), mean=0.5), xg.uniform(4, 0.5, 2)
    return xg.Program(run, [images, images, positive, xg.normal(4), positive])


@xg.case(tags=["ops"])
def local_response():
    """A window that slides over channels."""

    def run(x, dy):
        options = {"depth_radius": 2, "bias": 1.5, "alpha": 0.7, "beta": 0.6}
        y = raw.LRN(input=x, **options)
        dx = raw.LRNGrad(input_grads=dy, input_image=x, output_image=y, **options)
        return {"LRN": y, "LRNGrad": dx}

    return xg.Program(run, [xg.normal((1, 2, 3, 7)), xg.normal((1, 2, 3, 7))])
