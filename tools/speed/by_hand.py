"""The suite that a user would write by hand, as the peer of `xla-golden check`.

Usage: by_hand.py FOLDER. The first run stores expected values there, and later ones compare.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import ordinary
import tensorflow as tf

for name in ordinary.NAMES:
    keras.utils.set_random_seed(0)
    model, shape = ordinary.build(name)
    x = tf.constant(np.random.normal(size=shape), tf.float32)
    function = tf.function(model, jit_compile=True)
    for stage in ("hlo", "optimized_hlo"):
        assert "ENTRY" in function.experimental_get_compiler_ir(x)(stage=stage)
    got, stored = function(x).numpy(), Path(sys.argv[1], f"{name}.npy")
    if not stored.exists():
        np.save(stored, got)
    np.testing.assert_allclose(got, np.load(stored), rtol=1e-3, atol=1e-3)
