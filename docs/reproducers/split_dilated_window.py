"""A dilated window with a split result of odd length aborts the compiler.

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
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (1,), (1,), "VALID", (2,))


inputs = [np.float32([1, 2, 3, 4])]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(lambda x: split(compute(split(x)), "x"), out_shardings=whole)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
