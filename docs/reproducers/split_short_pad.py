"""A pad whose operand is shorter than a device's part of its result gets an invalid slice.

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
    return jax.lax.pad(x, 0.0, [(0, 3, 3)])


inputs = [np.float32([7])]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(lambda x: split(compute(x), "x"), out_shardings=whole)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
