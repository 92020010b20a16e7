"""Special functions, which lower to series and continued fractions."""

import tensorflow as tf
from _dtypes import WIDE
from tensorflow import raw_ops as raw

import xla_golden as xg


@xg.case(tags=["ops"], params=WIDE)
def gamma(dtype):
    """Lanczos sums, and the reflection formula for negative arguments."""

    def run(x, negative):
        return {
            "Lgamma": raw.Lgamma(x=x),
            "Digamma": raw.Digamma(x=x),
            "Lgamma.reflected": raw.Lgamma(x=negative),
            "Digamma.reflected": raw.Digamma(x=negative),
        }

    return xg.Program(run, [xg.uniform(23, 0.2, 9, dtype), xg.uniform(11, -1.9, -1.1, dtype)])


@xg.case(tags=["ops"])
def incomplete_gamma():
    """Loops that run until every element has converged."""

    def run(a, x):
        return {
            "Igamma": raw.Igamma(a=a, x=x),
            "Igammac": raw.Igammac(a=a, x=x),
            "IgammaGradA": raw.IgammaGradA(a=a, x=x),
            "RandomGammaGrad": raw.RandomGammaGrad(alpha=a, sample=x),
        }

    return xg.Program(run, [xg.uniform(9, 0.5, 4), xg.uniform(9, 0.3, 5)])


@xg.case(tags=["ops"])
def zeta_and_beta():
    """Euler-Maclaurin sums, and a continued fraction."""

    def run(order, a, b, p):
        return {
            "Zeta": raw.Zeta(x=a + 1, q=b),
            "Polygamma": raw.Polygamma(a=order, x=b),
            "Betainc": raw.Betainc(a=a, b=b, x=p),
        }

    inputs = [xg.uniform(9, 0.5, 3), xg.uniform(9, 0.5, 3), xg.uniform(9, 0.1, 0.9)]
    return xg.Program(run, [xg.integers(9, 1, 4, "float32"), *inputs])


@xg.case(tags=["ops"])
def bessel():
    """Chebyshev series, on both sides of the switch at 8."""

    def run(x):
        return {"BesselI0e": raw.BesselI0e(x=x), "BesselI1e": raw.BesselI1e(x=x)}

    return xg.Program(run, [xg.uniform(31, -12, 12)])


@xg.case(tags=["ops"])
def complex_expm1():
    """XLA's evaluator lacks it, so the reference uses a formula of its own."""
    return xg.Program(tf.math.expm1, [xg.normal(12, "complex64")])
