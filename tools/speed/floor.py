"""The least that any check of the forty models could do, as the floor under `xla-golden check`.

Two workers are forked after the import. They build, trace, compile once and run, and no more.
"""

import multiprocessing

import numpy as np
import ordinary
import tensorflow as tf


def run(name: str) -> None:
    model, shape = ordinary.build(name)
    x = tf.constant(np.random.normal(size=shape), tf.float32)
    tf.function(model, jit_compile=True)(x).numpy()


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map(run, reversed(ordinary.NAMES), chunksize=1)  # the largest first
