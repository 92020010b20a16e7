"""A scatter whose indices are split unevenly also scatters their padding, into row 0.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x, rows):
    return jax.ops.segment_max(x, rows, 2)


inputs = [np.float32([-1, -2, -3]), np.int32([0, 1, 1])]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(lambda x, rows: compute(x, split(rows, "x")), out_shardings=whole)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
