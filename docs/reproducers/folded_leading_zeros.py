"""Constant folding gives a negative number -32 leading zeros.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")

numbers = np.int32([-90, 5])
expected = jax.jit(jax.lax.clz)(numbers)
print("As an argument, it gives", expected, flush=True)
np.testing.assert_array_equal(jax.jit(lambda: jax.lax.clz(numbers))(), expected)
