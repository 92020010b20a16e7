"""Seeded weights, which a model has before and after its rewrite."""

import numpy as np


def weights(seed, **shapes):
    """Matrices keep their input's size. Vectors are near 1 if they are a gain, and else near 0."""
    rng, made = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        scale = 0.1 if len(shape) == 1 else np.prod(shape[:-1]) ** -0.5
        made[name] = (name.startswith("gain") + scale * rng.normal(size=shape)).astype(np.float32)
    return made
