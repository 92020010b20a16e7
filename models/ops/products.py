"""Dots and convolutions, in the layouts that a compiler treats differently."""

import _partitioner as partitioner
import tensorflow as tf
from _dtypes import FLOATS, HALF, any_values
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(tags=["ops"], params=[*FLOATS, "complex64", "int32"], known=HALF)
def matmuls(dtype):
    """Transposed, adjoint, batched and broadcast operands, and a vector."""

    def run(a, b):
        return {
            "MatMul": raw.MatMul(a=a[0], b=b[1]),
            "MatMul.transposed": raw.MatMul(a=b[0], b=a[1], transpose_a=True, transpose_b=True),
            "MatMul.vector": raw.MatMul(a=a[0], b=b[0, :, :1]),
            "BatchMatMul": raw.BatchMatMul(x=a, y=b),
            "BatchMatMulV2": raw.BatchMatMulV2(x=a, y=a[:1], adj_y=True),
            "BatchMatMulV3": raw.BatchMatMulV3(x=b, y=b, Tout=b.dtype, adj_x=True),
            "Einsum": tf.einsum("bij,bjk->ik", a, b),
        }

    return xg.Program(run, [any_values((2, 3, 5), dtype), any_values((2, 5, 4), dtype)])


@xg.case(tags=["ops"])
def tiled_matmul():
    """Sizes past the kernels' tiles and not multiples of them, so that every remainder runs."""
    return xg.Program(tf.matmul, [xg.normal((37, 131)), xg.normal((131, 67))])


@xg.case(tags=["ops"])
def small_products():
    """Products that have ops of their own, and einsums with no plain dot in them."""

    def run(a, b):
        return {
            "Cross": tf.linalg.cross(a, b),
            "SparseMatMul": raw.SparseMatMul(a=a, b=b, transpose_b=True),
            "BiasAdd": tf.nn.bias_add(a, b[0]),
            "BiasAddV1": raw.BiasAddV1(value=a, bias=b[1]),
            "BiasAddGrad": raw.BiasAddGrad(out_backprop=a),
            "outer": tf.einsum("ij,kl->ikjl", a, b),
            "diagonal": tf.einsum("ii,ij->j", a[:3], b[:3]),
        }

    return xg.Program(run, [xg.normal((4, 3)), xg.normal((4, 3))])


@xg.case(tags=["ops"], params=FLOATS, known=HALF)
def convolutions(dtype):
    """Strides, dilation, explicit padding and a depth multiplier."""

    def run(x, kernel):
        return {
            "strided": tf.nn.conv2d(x, kernel, (2, 1), "SAME"),
            "dilated": tf.nn.conv2d(x, kernel, 1, "VALID", dilations=2),
            "explicit": tf.nn.conv2d(x, kernel, 2, [[0, 0], [2, 0], [0, 1], [0, 0]]),
            "depthwise": tf.nn.depthwise_conv2d(x, kernel, (1, 2, 2, 1), "SAME"),
        }

    return xg.Program(run, [xg.normal((1, 6, 5, 2), dtype), xg.normal((3, 2, 2, 3), dtype)])


@xg.case(tags=["ops"], known=partitioner.only(partitioner.DOUBLED, "Conv"))
def other_convolutions():
    """Groups, the op for any rank, and patches, which are a convolution with an identity."""

    def run(x, kernel):
        window = {"sizes": (1, 2, 3, 1), "strides": (1, 2, 1, 1), "rates": (1, 1, 1, 1)}
        return {
            "grouped": tf.nn.conv2d(x, kernel[:, :, :2], 1, "SAME"),
            "Conv": raw.Conv(input=x, filter=kernel, strides=[1, 1, 2, 1], padding="VALID"),
            "ExtractImagePatches": tf.image.extract_patches(x, padding="SAME", **window),
        }

    return xg.Program(run, [xg.normal((2, 4, 5, 4)), xg.normal((2, 2, 4, 6))])


@xg.case(
    tags=["ops"],
    params={
        "2d": (tf.nn.conv2d, (2, 5, 6, 2), (3, 2, 2, 3)),
        "3d": (tf.nn.conv3d, (1, 4, 3, 5, 2), (2, 2, 3, 2, 2)),
        "depthwise": (tf.nn.depthwise_conv2d, (2, 5, 6, 3), (3, 2, 3, 2)),
    },
    known={"3d": partitioner.DOUBLED, "depthwise": partitioner.GROUPS},
)
def convolution_gradients(variant):
    """A stride becomes a dilated input in one gradient, and a dilated kernel in the other."""
    convolve, image, kernel = variant

    def run(x, w):
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = convolve(x, w, [1, *[2] * (len(image) - 2), 1], "SAME")
        dx, dw = tape.gradient(y, [x, w], y)
        return {"result": y, "input": dx, "kernel": dw}

    return xg.Program(run, [xg.normal(image), xg.normal(kernel)])
