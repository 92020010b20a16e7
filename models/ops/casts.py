"""Conversions between dtypes, and quantization."""

import ml_dtypes
import numpy as np
import tensorflow as tf
from _dtypes import COMPLEX, FLOATS, INTEGERS, NO_COMPLEX128, NO_F16C, f32
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(
    tags=["ops"],
    params=["bfloat16", "float64", "int64", "uint8"],
    known={
        **{name: [*NO_F16C, NO_COMPLEX128] for name in ("bfloat16", "int64", "uint8")},
        "float64": NO_COMPLEX128,
    },
)
def to_every_type(dtype):
    """One source against every target, with values that all of them can hold."""

    def run(x):
        return {name: tf.cast(x, name) for name in [*FLOATS, *COMPLEX, *INTEGERS, "bool"]}

    values = np.array([0, 1, 2.5, 3.7, 17.01, 99.99, 126.3, 0.4])
    return xg.Program(run, [values.astype(tf.as_dtype(dtype).as_numpy_dtype)])


@xg.case(tags=["ops"], params={"e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2"})
def float8(dtype):
    """Eight-bit floats as inputs and outputs."""

    def run(narrow, wide):
        return {"widened": tf.cast(narrow, tf.float32), "narrowed": tf.cast(wide, narrow.dtype)}

    narrow = f32([1.5, -0.25, 3, -0.0, 48, 0.125]).astype(getattr(ml_dtypes, dtype))
    return xg.Program(run, [narrow, xg.normal(19, stddev=8)])


@xg.case(tags=["ops"])
def bitcasts():
    """Reinterpreting bits, at the same width and as more or fewer elements."""

    def run(x, octets):
        return {
            "same": tf.bitcast(x, tf.int32),
            "split": tf.bitcast(x, tf.uint16),
            "transposed": tf.bitcast(tf.transpose(x), tf.uint8),
            "joined": tf.bitcast(octets, tf.int64),
            "exponent": tf.bitwise.right_shift(tf.bitcast(x, tf.uint32), 23),
        }

    return xg.Program(run, [xg.normal((3, 5), stddev=50), xg.integers((3, 8), 0, 256, "uint8")])


@xg.case(tags=["ops"])
def fake_quantization():
    """Quantization-aware training: snapping to a grid, and gradients that stop at its ends."""

    def run(x, dy, low, high):
        fixed, whole = {"min": -1.1, "max": 1.3}, {"min": low[0], "max": high[0]}
        channels = {"min": low, "max": high}
        back = {"gradients": dy, "inputs": x}
        return {
            "Args": raw.FakeQuantWithMinMaxArgs(inputs=x, num_bits=4, **fixed),
            "Vars": raw.FakeQuantWithMinMaxVars(inputs=x, narrow_range=True, **whole),
            "PerChannel": raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x, **channels),
            "ArgsGradient": raw.FakeQuantWithMinMaxArgsGradient(**back, **fixed),
            "VarsGradient": raw.FakeQuantWithMinMaxVarsGradient(**back, **whole),
            "PerChannelGradient": raw.FakeQuantWithMinMaxVarsPerChannelGradient(**back, **channels),
        }

    ends = [xg.uniform(3, -1, -0.5), xg.uniform(3, 0.5, 1)]
    return xg.Program(run, [xg.normal((9, 3)), xg.normal((9, 3)), *ends])


@xg.case(tags=["ops"])
def quantize_and_dequantize():
    """Round trips through eight or fewer bits, with a given range and with the data's own."""

    def run(x, octets):
        ends = {"input": x, "input_min": -1.5, "input_max": 1.5}
        return {
            "V2": raw.QuantizeAndDequantizeV2(**ends, range_given=True, round_mode="HALF_UP"),
            "V3": raw.QuantizeAndDequantizeV3(**ends, num_bits=5),
            "V4": raw.QuantizeAndDequantizeV4(**ends, range_given=False),
            "Dequantize": raw.Dequantize(
                input=tf.bitcast(octets, tf.quint8), min_range=-1.0, max_range=3.0
            ),
        }

    return xg.Program(run, [xg.normal(23), xg.integers(23, 0, 256, "uint8")])


@xg.case(tags=["ops"])
def uniform_quantization():
    """Eight-bit arithmetic as a converted model does it: a dot in int32, then a new scale."""

    def grid(prefix, bits):
        ends = {"min": -(2 ** (bits - 1)), "max": 2 ** (bits - 1) - 1}
        return {f"{prefix}quantization_{end}_val": value for end, value in ends.items()}

    def scaled(prefix, scale, zero, bits=8):
        return {f"{prefix}scales": scale, f"{prefix}zero_points": zero, **grid(prefix, bits)}

    def run(x, w):
        lhs = raw.UniformQuantize(input=x, Tout=tf.qint8, **scaled("", 1 / 32, 5))
        rhs = raw.UniformQuantize(input=w, Tout=tf.qint8, **scaled("", 1 / 16, 0))
        operands = scaled("lhs_", 1 / 32, 5) | scaled("rhs_", 1 / 16, 0)
        wide = raw.UniformQuantizedDot(
            lhs=lhs, rhs=rhs, Tout=tf.qint32, **operands, **scaled("output_", 1 / 512, 0, 32)
        )
        grids = scaled("input_", 1 / 512, 0, 32) | scaled("output_", 0.13, -3)
        narrow = raw.UniformRequantize(input=wide, Tout=tf.qint8, **grids)
        return {
            "wide": raw.UniformDequantize(input=wide, Tout=x.dtype, **scaled("", 1 / 512, 0, 32)),
            "narrow": raw.UniformDequantize(input=narrow, Tout=x.dtype, **scaled("", 0.13, -3)),
        }

    return xg.Program(run, [xg.normal((3, 5)), xg.normal((5, 4))])


@xg.case(tags=["ops"])
def float8_without_negative_zero():
    """The formats that spend the code of -0 on NaN."""
    kinds = ("float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz")
    inputs = {kind: f32([1.5, -0.25, 3, 0, 12]).astype(getattr(ml_dtypes, kind)) for kind in kinds}
    return xg.Program(lambda given: {kind: x[::-1] for kind, x in given.items()}, [inputs])
