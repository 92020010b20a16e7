"""Faults from public bug reports, each in the smallest program that shows it.

Those that are mended stay, declared for the versions that have them.
"""

import _partitioner as partitioner
import keras
import numpy as np
import tensorflow as tf
from _dtypes import NO_F16C, f32, i32

import xla_golden as xg

TENSORFLOW = "https://github.com/tensorflow/tensorflow/issues/"
XLA = "https://github.com/openxla/xla/issues/"
CPUS = ("cpu", "pjrt-cpu", "aot-cpu")
OLD = "tensorflow<2.22"
OLD_JAXLIB = "jaxlib<0.11"
#: A death before this would be the case's own.
IN_XLA = "while (?!building|tracing)"


def _fault(kind, reason, link, also=(), **limits):
    return xg.case(tags=["known"], known=[xg.Known(kind, reason, link, **limits), *also])


def _corruption(reason, link, **limits):
    """A damaged heap mostly ends in a signal, and about one time in forty in a deadlock."""
    known = [
        xg.Known(kind, reason, link, match=IN_XLA, strict=False, **limits)
        for kind in ("crash", "timeout")
    ]
    return xg.case(tags=["known"], known=known, timeout=20)


@_fault(
    "outputs",
    "a loop whose first stride passes its bound is removed, though it runs once",
    f"{TENSORFLOW}123067",
    platforms=CPUS,
)
def while_stride_skipped():
    """The trip count of `for (i = 0; i < 1; i += 7)`."""

    def run(offset):
        return offset - tf.while_loop(lambda i: i < 1, lambda i: [i + 7], [0])[0]

    return xg.Program(run, [i32([40, -3])])


@_fault(
    "outputs",
    "the CPU's fast maximum skips a NaN",
    f"{TENSORFLOW}119990",
    platforms="cpu",
    configs="!strict-min-max",
    match="in 1 of 2 elements",
    also=[partitioner.MAXIMUM_OF_NAN],
)
def reduce_max_nan():
    """A row with a NaN beside a row without."""
    rows = f32([[0.5, np.nan, 7, 3], [4, -1, 2.5, 0]])
    return xg.Program(lambda x: tf.reduce_max(x, 1), [rows])


@_fault(
    "outputs",
    "complex sine overflows in an intermediate exponential",
    f"{TENSORFLOW}116944",
    platforms=CPUS,
    match="in 1 of 2 elements",
)
def complex_sin_overflow():
    """exp(89) is beyond float32, and half of it is not."""
    return xg.Program(tf.sin, [np.array([0.8 + 89j, 1 - 2j], np.complex64)])


@_fault("lowering", "argmax picks a NaN, which eager passes over", f"{TENSORFLOW}118177")
def argmax_nan():
    """A NaN after the largest number."""
    return xg.Program(lambda x: tf.argmax(x, 1), [f32([[2, 9, 4, np.nan], [1, 0, 5, 3]])])


@_fault(
    "lowering",
    "XLA saturates NaN and large floats, and eager gives x86's lowest integer",
    f"{TENSORFLOW}126212",
    architectures="x86_64",
)
def cast_nan_to_int():
    """Floats that no int32 can hold."""
    return xg.Program(lambda x: tf.cast(x, tf.int32), [f32([7.9, 1e10, np.nan])])


@_fault(
    "lowering",
    "an index past the end is clamped, where eager raises",
    f"{TENSORFLOW}115254",
    match="raises",
)
def gather_out_of_range():
    """The clamped answer is still compared with the compiled one."""
    return xg.Program(tf.gather, [xg.normal(5), i32([0, 5, 3])])


@_fault(
    "lowering", "check_numerics is dropped, so NaN passes", f"{TENSORFLOW}118075", match="raises"
)
def check_numerics_ignored():
    """Eager TensorFlow raises here."""
    return xg.Program(lambda x: tf.debugging.check_numerics(x, "x") * 2, [f32([0.3, np.nan])])


@_fault("lowering", "a growable TensorArray keeps its first size", f"{TENSORFLOW}127528")
def growing_tensor_array():
    """Four writes to an array that starts with no room."""

    def run(x):
        squares = tf.TensorArray(x.dtype, 0, dynamic_size=True)
        for i in tf.range(4):
            squares = squares.write(i, x[i] * x[i])
        return squares.stack()

    return xg.Program(run, [xg.normal(4)])


@_fault("compile-error", "bicubic resizing has no kernel", f"{TENSORFLOW}108660", match="Bicubic")
def resize_bicubic():
    """The other common methods compile."""
    return xg.Program(lambda x: tf.image.resize(x, (5, 4), "bicubic"), [xg.normal((1, 3, 3, 1))])


@_fault(
    "compile-error",
    "a dynamically sized tensor cannot change its element width",
    f"{XLA}45967",
    match="bitcast-convert",
)
def bitcast_dynamic():
    """Splitting the elements of a tensor whose length is known only at run time."""
    return xg.Program(lambda x: tf.bitcast(tf.where(x < 1), tf.uint32), [f32([3, 0, -2, 4, 0.5])])


@_fault(
    "outputs",
    "abs of a square is dropped, though int8 wraps",
    f"{TENSORFLOW}117142",
    configs="!no-algsimp",
    versions=[OLD, OLD_JAXLIB],
    whole_outputs=True,
)
def int8_square_abs():
    """12 * 12 is -112."""
    return xg.Program(lambda x: tf.abs(x * x), [np.array([12, -5, -13], np.int8)])


@_fault(
    "outputs",
    "log(exp(x)) becomes x, which hides an overflow",
    f"{XLA}42732",
    configs="!no-algsimp",
    versions=[OLD, OLD_JAXLIB],
    whole_outputs=True,
)
def log_of_exp():
    """The right answer for 100 is infinity."""
    return xg.Program(lambda x: tf.math.log(tf.exp(x)), [f32([100, 1.5, -3])])


@_fault(
    "outputs",
    "bilinear upsampling gives wrong pixels",
    f"{TENSORFLOW}118344",
    versions=OLD,
    whole_outputs=True,
)
def keras_bilinear_upsampling():
    """A factor of three, whose sampling positions are not exact in binary."""
    layer = keras.layers.UpSampling2D(3, interpolation="bilinear")
    return xg.Program(layer, [xg.normal((1, 16, 16, 1))])


@_fault(
    "crash",
    "a running sum of a rotated image kills the process",
    f"{XLA}44942",
    match=IN_XLA,
    versions=OLD,
)
def rot90_cumsum():
    """The rotation leaves dynamic sizes behind for the reduce-window."""

    def run(image):
        return tf.cumsum(tf.reshape(tf.image.rot90(image), [-1]))

    return xg.Program(run, [xg.normal((8, 4, 3), "float64")])


@_corruption("where over a matrix made from unique corrupts the heap", f"{XLA}44941", versions=OLD)
def unique_diag_where():
    """Two dynamic sizes, one derived from the other."""

    def run(x):
        distinct, positions = tf.unique(x)
        pairs = tf.stack([distinct, tf.cast(positions, x.dtype)])
        return tf.where(tf.experimental.numpy.diagflat(pairs))

    return xg.Program(run, [f32([5, 0, 7])])


@_fault(
    "compile-error",
    "the determinant has no kernel",
    f"{TENSORFLOW}125536",
    match="MatrixDeterminant",
    versions=OLD,
)
def determinant():
    """Eager TensorFlow has always had one."""
    return xg.Program(tf.linalg.det, [f32([[2.1, -1, 0.3], [0.7, 3, 1], [1, 0.2, -1.9]])])


@xg.case(tags=["known"])
def times_negative_zero():
    """Reported under autoclustering. The reference keeps the sign only if it is never text."""
    return xg.Program(lambda x: x * tf.constant(f32(-0.0)), [f32([4, -9, 0.5])])


@_fault(
    "lowering",
    "erf of a float64 infinity is NaN in eager TensorFlow",
    f"{TENSORFLOW}108483",
    versions=">=2.20",
)
def erf_of_infinity():
    """Here XLA is the one that is right."""
    return xg.Program(tf.math.erf, [np.array([np.inf, 0.4, -np.inf, -1.1])])


@_corruption("dynamic sizes that do not broadcast corrupt the heap", f"{XLA}44937")
def where_mismatched_broadcast():
    """Shapes that turn out not to broadcast, which eager TensorFlow rejects."""

    def run(x):
        indices = tf.where(x > 0)
        products = tf.tensordot(indices, indices, [[1], [1]])
        return tf.math.logical_xor(indices > 0, products > 0)

    return xg.Program(run, [xg.uniform((4, 4, 4), 1, 2)])


@_fault(
    "outputs",
    "float64 log1p is off by over 100 ulps near -0.41",
    "https://github.com/jax-ml/jax/issues/39707",
    platforms=CPUS,
    versions=[OLD, OLD_JAXLIB],
    whole_outputs=True,
)
def log1p_inaccurate():
    """The error is largest just before the switch to log(1 + x), at 1 - sqrt(2)."""
    return xg.Program(tf.math.log1p, [np.array([-0.414, -0.412, -0.41, -0.4])])


@xg.case(tags=["known"], known=NO_F16C)
def float16_without_f16c():
    """One conversion, which needs a library call where the instruction set is capped."""
    return xg.Program(lambda x: tf.cast(x, tf.float32), [xg.normal(3, "float16")])
