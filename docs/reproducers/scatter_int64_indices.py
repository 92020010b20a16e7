"""A scatter of unevenly split rows with 64-bit indices aborts the compiler.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x, rows):
    numbers = jax.lax.ScatterDimensionNumbers((1,), (0,), (0,))
    return jax.lax.scatter_add(jnp.zeros((3, 2)), rows[:, None], x, numbers)


inputs = [np.ones((9, 2)), np.arange(9) % 3]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(lambda x, rows: compute(split(x, ("x", "y")), rows), out_shardings=whole)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
