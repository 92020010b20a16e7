"""Elementwise functions of one argument.

No argument of log1p, on which atanh and erfinv are built, lies between -0.42 and -0.29:
reported/log1p_inaccurate holds the fault there, so that it cannot hide another in these.
"""

import numpy as np
import tensorflow as tf
from _dtypes import COMPLEX, FLOATS, HALF, NO_COMPLEX128, WIDE
from tensorflow import raw_ops as raw

import xla_golden as xg


def _each(names, x):
    return {name: getattr(raw, name)(x=x) for name in names.split()}


@xg.case(tags=["ops"], params=[*FLOATS, *COMPLEX], known={**HALF, "complex128": NO_COMPLEX128})
def exponentials(dtype):
    """The functions that each backend approximates in its own way."""
    near_zero = "" if dtype in COMPLEX else "Expm1 Log1p"  # see found/complex_expm1

    def run(x, positive):
        return {
            **_each("Exp Sigmoid Tanh Square Neg", x),
            **_each("Log Sqrt Rsqrt Reciprocal Inv", positive),
            **_each(near_zero, positive / 4 - 0.6),
        }

    return xg.Program(run, [xg.uniform(19, -1.2, 1.2, dtype), xg.uniform(19, 1.5, 9, dtype)])


@xg.case(tags=["ops"], params=[*FLOATS, "complex64"], known=HALF)
def trigonometry(dtype):
    """Circular and hyperbolic functions, most of which expand into longer formulas."""
    real = dtype not in COMPLEX

    def run(x, unit, large):
        return {
            **_each("Sin Cos Sinh Cosh Asinh", x),
            **_each("Tan Asin Acos Atan", unit),
            **_each("Atanh", tf.concat([unit / 4, 0.45 + x * x / 18], 0) if real else unit),
            **_each("Acosh", large),
        }

    ranges = [(-3, 3), (-0.9, 0.9), (1.2, 9)]
    return xg.Program(run, [xg.uniform(19, low, high, dtype) for low, high in ranges])


@xg.case(tags=["ops"], params=FLOATS, known=HALF)
def rounding(dtype):
    """Quarters, so that ties occur, and must go to the even neighbour."""

    def run(quarters):
        return _each("Ceil Floor Rint Round Sign Abs", quarters / 4)

    return xg.Program(run, [xg.integers(37, -14, 15, dtype)])


@xg.case(tags=["ops"], params=FLOATS, known=HALF)
def activations(dtype):
    """The activations that are ops of their own, on both sides of each kink."""

    def run(x):
        names = "Relu Relu6 Elu Selu Softplus Softsign LeakyRelu".split()
        return {name: getattr(raw, name)(features=x) for name in names}

    return xg.Program(run, [xg.uniform(37, -4, 8, dtype)])


@xg.case(tags=["ops"], params=["bfloat16", *WIDE])
def derivatives(dtype):
    """The fused derivative ops that gradients are built from."""

    def run(x, y, dy):
        by_result = "ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad".split()
        by_input = "ReluGrad Relu6Grad LeakyReluGrad SoftplusGrad SoftsignGrad".split()
        return {
            **{name: getattr(raw, name)(y=y, dy=dy) for name in by_result},
            **{name: getattr(raw, name)(gradients=dy, features=x) for name in by_input},
            "EluGrad": raw.EluGrad(gradients=dy, outputs=y - 0.5),
            "SeluGrad": raw.SeluGrad(gradients=dy, outputs=y - 0.5),
        }

    inputs = [xg.uniform(19, -3, 8, dtype), xg.uniform(19, 0.1, 0.8, dtype), xg.normal(19, dtype)]
    return xg.Program(run, inputs)


@xg.case(tags=["ops"], params=WIDE)
def error_functions(dtype):
    """Piecewise polynomials, with inputs in every piece."""

    def run(x, p):
        return {**_each("Erf Erfc", x), **_each("Erfinv Ndtri", p)}

    p = np.array([1e-9, 1e-4, 0.02, 0.11, 0.3, 0.47, 0.52, 0.68, 0.74, 0.87, 0.96, 0.9995], dtype)
    return xg.Program(run, [xg.uniform(61, -3, 3, dtype), p])


@xg.case(tags=["ops"], params=COMPLEX, known=NO_COMPLEX128)
def complex_parts(dtype):
    """Into and out of complex numbers."""
    real = tf.as_dtype(dtype).real_dtype

    def run(z):
        parts = {n: getattr(raw, n)(input=z, Tout=real) for n in ("Real", "Imag", "Angle")}
        return {
            **parts,
            "ComplexAbs": tf.abs(z),
            "Complex": tf.complex(parts["Imag"], parts["Real"]),
            "Conj": tf.math.conj(z),
            "ConjugateTranspose": raw.ConjugateTranspose(x=z, perm=[1, 0]),
            "Sign": tf.sign(z),
        }

    return xg.Program(run, [xg.normal((3, 5), dtype)])
