"""Elementwise functions of two arguments, which broadcast against each other."""

import numpy as np
import tensorflow as tf
from _dtypes import FLOATS, HALF, INTEGERS, WIDE, any_values
from tensorflow import raw_ops as raw

import xla_golden as xg


def _each(names, x, y):
    return {name: getattr(raw, name)(x=x, y=y) for name in names.split()}


@xg.case(tags=["ops"], params=[*FLOATS, "complex64"], known=HALF)
def arithmetic(dtype):
    """A row against a column, so that both operands are broadcast."""

    def run(x, y):
        return {
            **_each("Add AddV2 Sub Mul Div RealDiv SquaredDifference", x, y),
            "Pow": raw.Pow(x=y, y=x),
            "AddN": raw.AddN(inputs=[x, x * x, x]),
        }

    return xg.Program(run, [xg.normal((5, 1), dtype), xg.uniform(7, 0.5, 3, dtype)])


@xg.case(tags=["ops"], params=WIDE)
def guarded(dtype):
    """Ops that must give zero where the plain formula gives NaN."""

    def run(x, y):
        return _each("DivNoNan MulNoNan", y, x) | _each("Xdivy Xlogy Xlog1py", x, y)

    x = np.array([0, 0, 0, 1.7, -2.3, 0.3, 4.1], dtype)
    y = np.array([0, -1, np.inf, 0.7, 3.1, 2.9, 0.1], dtype)
    return xg.Program(run, [x, y])


@xg.case(tags=["ops"], params=WIDE)
def quadrants(dtype):
    """Results that depend on the signs of both operands."""

    def run(x, y):
        return {
            **_each("Atan2 FloorDiv FloorMod Mod TruncateMod Maximum Minimum", x, y),
            "NextAfter": raw.NextAfter(x1=x, x2=y),
            "ApproximateEqual": raw.ApproximateEqual(x=x, y=y, tolerance=2.0),
            "ClipByValue": raw.ClipByValue(t=x, clip_value_min=-abs(y), clip_value_max=abs(y)),
        }

    return xg.Program(run, [xg.normal(29, dtype, stddev=4), xg.normal(29, dtype)])


@xg.case(tags=["ops"], params=INTEGERS)
def integers(dtype):
    """Wrapping arithmetic, division and bit operations over each type's whole range."""
    limits = np.iinfo(dtype)

    def run(x, y, small):
        divisor = tf.where(y > x, small + 1, y // 2 + 1 if limits.min == 0 else -small - 2)
        return {
            **_each("AddV2 Sub Mul Maximum Minimum BitwiseAnd BitwiseOr BitwiseXor Less", x, y),
            **_each("FloorDiv FloorMod TruncateDiv", x, divisor),
            **_each("LeftShift RightShift", x, small),
            "Invert": raw.Invert(x=x),
            "PopulationCount": raw.PopulationCount(x=x),
        }

    whole = xg.integers(23, limits.min, limits.max, dtype)
    return xg.Program(run, [whole, whole, xg.integers(23, 0, limits.bits, dtype)])


@xg.case(tags=["ops"], params=["bfloat16", "float32", "int64"])
def comparisons(dtype):
    """Few distinct values, so that equal pairs tell `<` from `<=`."""

    def run(x, y, mask):
        return {
            **_each("Equal NotEqual Less LessEqual Greater GreaterEqual", x, y),
            **_each("LogicalAnd LogicalOr", x > y, mask),
            "LogicalNot": raw.LogicalNot(x=mask),
            "Select": raw.Select(condition=mask[:, 0], x=x, y=y),
            "SelectV2": raw.SelectV2(condition=mask[0], t=x, e=y),
        }

    values = xg.integers((6, 7), -2, 3, dtype)
    return xg.Program(run, [values, values, any_values((6, 7), "bool")])
