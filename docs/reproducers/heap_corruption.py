"""Partitioning a small depthwise convolution over half of the mesh corrupts the heap.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x, kernel):
    padded = jnp.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)])
    numbers = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        padded, kernel, (2, 2), "VALID", dimension_numbers=numbers, feature_group_count=4
    )


inputs = [np.ones((1, 2, 2, 4), np.float32), np.ones((3, 3, 1, 4), np.float32)]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(
    lambda x, kernel: compute(split(x, None, None, None, "x"), kernel), out_shardings=whole
)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
