"""Faults that `--config mesh-4` shows. Each has a script that shows it with only JAX."""

import dataclasses

import xla_golden as xg


def _fault(kind, reason, script, **limits):
    link = f"docs/reproducers/{script}.py"
    return xg.Known(kind, reason, link, platforms="pjrt-cpu", configs="mesh-4", **limits)


def only(known, *outputs):
    return dataclasses.replace(known, outputs=outputs)


POOL_GRADIENT = _fault("outputs", "a padded max pool's gradient is wrong", "max_pool_gradient")
PAD_VALUE = _fault(
    "outputs", "a pad or a window gets the padding value of another", "pad_value", outputs="PadV2"
)
DOUBLED = _fault("outputs", "a convolution comes out doubled", "convolution_doubled")
UNEVEN_SCATTER = _fault("outputs", "a scatter also scatters its padding", "uneven_scatter")
MAXIMUM_OF_NAN = _fault("outputs", "a maximum across devices loses a NaN", "maximum_of_nan")
INTEGER_OR = _fault(
    "compile-error", "integers have no `or` across devices", "integer_or", match="Unsupported red"
)
GROUPS = _fault(
    "compile-error",
    "a grouped convolution is partitioned into an invalid one",
    "grouped_convolution",
    match="Expected LHS feature dimension",
)
GATHER = _fault(
    "compile-error",
    "a gather is partitioned into an invalid slice",
    "gather_invalid_slice",
    match="hlo verifier.*slice",
)
FFT = _fault(
    "compile-error", "an FFT gets a layout that it refuses", "fft_layout", match="fft_thunk"
)
NEGATIVE_PAD = _fault(
    "crash", "negative and interior padding aborts", "negative_interior_pad", match="compiling the"
)
INT64_SCATTER = _fault(
    "crash", "a scatter with 64-bit indices aborts", "scatter_int64_indices", match="compiling the"
)
NARROW_INDICES = _fault(
    "crash",
    "a gather with indices of 8 bits aborts",
    "gather_int8_indices",
    match="compiling the",
    versions="jaxlib<0.11",
)
HEAP = _fault(
    "crash",
    "partitioning corrupts the heap",
    "heap_corruption",
    match="the mixed split",
    strict=False,
)
ENDLESS = _fault("timeout", "a long chain of ops never ends", "endless_chain", match="running the")
