"""Seeds the global random generators of the frameworks that have been imported."""

import random
import sys

import numpy as np

from xla_golden.numerics.generate import seed_of


def seed_globals(name: str) -> None:
    """Seeds Python, NumPy, Keras and TensorFlow. JAX has no global generator."""
    seed = seed_of(name)
    random.seed(seed)
    np.random.seed(seed)
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(seed)
    if tf := sys.modules.get("tensorflow"):
        tf.random.set_seed(seed)
        tf.random.set_global_generator(tf.random.Generator.from_seed(seed))
