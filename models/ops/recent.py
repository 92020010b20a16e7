"""Ops whose kernels are recent. They stand alone, so that their families run on every version."""

import tensorflow as tf
from _dtypes import f32
from tensorflow import raw_ops as raw

import xla_golden as xg


def _since(version, op):
    known = xg.Known(
        "compile-error", f"{op} has no kernel", match=op, versions=f"tensorflow<{version}"
    )
    return xg.case(tags=["ops"], known=known)


@_since("2.22", "BesselI0")
def unscaled_bessel():
    """The scaled functions, times an exponential."""

    def run(x):
        return {"BesselI0": raw.BesselI0(x=x), "BesselI1": raw.BesselI1(x=x)}

    return xg.Program(run, [xg.uniform(31, -12, 12)])


@_since("2.22", "EuclideanNorm")
def euclidean_norm():
    """A reduction with a step before it and one after."""
    return xg.Program(lambda x: raw.EuclideanNorm(input=x, axis=1), [xg.normal((4, 6))])


@_since("2.22", "LogMatrixDeterminant")
def log_determinant():
    """The sign as well as the logarithm, for a batch with both signs."""

    def run(a, signs):
        sign, logarithm = tf.linalg.slogdet((a + 4 * tf.eye(3)) * signs)
        return {"logarithm": logarithm, "signed": sign * logarithm}

    return xg.Program(run, [xg.uniform((2, 3, 3), -1, 1), f32([[[1]], [[-1]]])])


@_since("2.22", "UnravelIndex")
def unravel_index():
    """Divisions and remainders by running products of the sizes."""
    return xg.Program(lambda flat: tf.unravel_index(flat, (3, 2, 4)), [xg.integers(9, 0, 24)])
