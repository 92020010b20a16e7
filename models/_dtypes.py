"""The groups of dtypes that op families are repeated over."""

import numpy as np

import xla_golden as xg

WIDE = ["float32", "float64"]
FLOATS = ["float16", "bfloat16", *WIDE]
COMPLEX = ["complex64", "complex128"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
#: reported/float16_without_f16c is its smallest case. Any program with float16 meets it.
NO_F16C = [
    xg.Known(
        kind,
        "without F16C instructions, float16 conversions call functions that the JIT cannot find",
        "https://github.com/openxla/xla/issues/6787",
        match=match,
        configs="sse4",
        architectures="x86_64",
        versions=versions,
    )
    for kind, match, versions in (
        ("compile-error", "materialize symbols", ["tensorflow>=2.21", "jaxlib"]),
        ("crash", "SIGABRT while compiling", "tensorflow<2.21"),
    )
]
#: Not strict, since it has not been run: another libtpu may compile these cases.
NO_COMPLEX128 = xg.Known(
    "crash",
    "the TPU has no complex128, and its compiler aborts",
    "https://github.com/jax-ml/jax/issues/19769",
    match="while compiling",
    platforms="offline-tpu-v5e",
    strict=False,
)
HALF = {"float16": NO_F16C}


def any_values(shape, dtype):
    """Generated data of any dtype, small enough that sums of a few stay in range."""
    if dtype == "bool":
        return xg.integers(shape, 0, 2, dtype)
    if dtype in INTEGERS:
        return xg.integers(shape, 0 if dtype.startswith("u") else -9, 10, dtype)
    return xg.normal(shape, dtype)


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)
