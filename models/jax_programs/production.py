"""Programs that are too large to run. They are only compiled, and their costs are guarded."""

from _decoder import Size, decoding, training, with_data

import xla_golden as xg

DENSE = Size(80, 8192, 64, 28672, 128256, batch=64, length=4096, mesh=(32, 8))
SMALL = Size(2, 16, 2, 32, 24, batch=2, length=8, mesh=(2, 2), dtype="float32")


@xg.case(tags=["jax", "partitioned"], capacity="80 GB")
def training_79b():
    """A step of 79 billion parameters on 256 devices, with scanned and rematerialized blocks."""
    return xg.Program(*training(DENSE))


@xg.case(tags="jax")
def training_small():
    """The same step, at a size that runs."""
    step, shapes = training(SMALL)
    return xg.Program(step, with_data(shapes, SMALL))


@xg.case(tags="jax")
def mixture_of_experts():
    """A training step whose 16 experts are spread over eight devices."""
    size = Size(32, 4096, 32, 14336, 32000, batch=16, length=2048, mesh=(8, 8), experts=16)
    return xg.Program(*training(size))


@xg.case(tags="jax")
def decoding_step():
    """One token for 32 requests. The cache is donated, and XLA chooses its new sharding."""
    return xg.Program(*decoding(DENSE._replace(batch=32, length=8192, mesh=(4, 8))))
