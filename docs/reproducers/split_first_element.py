"""A split array that is made whole gets the value of its first element's slice.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 and 0.12.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x):
    x = split(x, "y")
    return split(x[:1]), x


x = np.float32([2.5, 7])
print("One device gives", x, flush=True)
_, got = jax.jit(compute, out_shardings=jax.NamedSharding(mesh, jax.P()))(x)
np.testing.assert_array_equal(got, x)
