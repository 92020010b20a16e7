"""Runs an eager op that adds up many terms, without the drift of its running sum."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from xla_golden.frontends.tensorflow import private
from xla_golden.frontends.tensorflow.private import OpCall
from xla_golden.frontends.tensorflow.tensors import to_array, to_tensor
from xla_golden.numerics import compare

#: Ops that only add elements of their first input.
_PLAIN_SUMS = frozenset(
    "AvgPool AvgPool3D BiasAddGrad Cumsum Mean SegmentMean SegmentSum SegmentSumV2 Sum "
    "UnsortedSegmentSum".split()
)
OP_TYPES = _PLAIN_SUMS | frozenset(
    "AddN BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv2DBackpropFilter Conv2DBackpropInput "
    "Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 DepthwiseConv2dNative "
    "DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput Einsum EuclideanNorm "
    "L2Loss LogSoftmax MatMul ScatterNd Softmax TensorScatterAdd".split()
)
_WIDER = {
    tf.float16: tf.float32,
    tf.bfloat16: tf.float32,
    tf.float32: tf.float64,
    tf.complex64: tf.complex128,
}


def precisely(op: OpCall, results: list[Any]) -> list[Any]:
    """Computes the op's `results` again in a higher precision. An overflow in them stays."""
    dtype = results[0].dtype
    try:
        if dtype in _WIDER:
            better = _in_a_wider_type(op, dtype)
        elif dtype in (tf.float64, tf.complex128) and op.type in _PLAIN_SUMS:
            better = _in_two_parts(op)
        else:
            return results
    except tf.errors.OpError:  # the wider type has no such kernel
        return results
    plain = to_array(results[0])
    with np.errstate(all="ignore"):
        rounded = better.astype(plain.dtype)
        return [
            to_tensor(np.where(np.isfinite(plain) & np.isfinite(rounded), rounded, plain), dtype)
        ]


def _in_a_wider_type(op: OpCall, dtype: Any) -> Any:
    wide = _WIDER[dtype]
    inputs = [
        to_tensor(to_array(each).astype(wide.as_numpy_dtype), wide) if each.dtype == dtype else each
        for each in op.inputs
    ]
    attributes = {
        name: wide.as_datatype_enum if name.startswith("T") and value == dtype else value
        for name, value in op.attributes.items()
    }
    return to_array(private.run_kernel(replace(op, inputs=inputs, attributes=attributes))[0])


def _in_two_parts(op: OpCall) -> Any:
    """Float64 has no wider type. The values' high halves add up exactly, and the rest is tiny."""
    values, *others = op.inputs
    array = to_array(values)
    grid = 2.0 ** (np.frexp(compare.magnitude(array).max(initial=0))[1] - 26)
    with np.errstate(all="ignore"):
        high = np.round(array / grid) * grid
        parts = (to_tensor(part, values.dtype) for part in (high, array - high))
        return sum(to_array(private.run_kernel(replace(op, inputs=[e, *others]))[0]) for e in parts)
