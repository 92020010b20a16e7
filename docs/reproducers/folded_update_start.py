"""Constant folding takes a start of 2**63 or more for a negative one.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 and 0.12.2 on a CPU.
"""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def compute(start):
    table, update = jnp.float32([1, 2, 3]), jnp.float32([9])
    return jax.lax.dynamic_update_slice(table, update, [start], allow_negative_indices=False)


start = np.uint64(2**63)
expected = jax.jit(compute)(start)
print("As an argument, it gives", expected, flush=True)
np.testing.assert_array_equal(jax.jit(lambda: compute(start))(), expected)
