"""A convolution comes out doubled when its image is split along a window over half of the mesh.

Needs only JAX, and fails while the fault is there. Seen with jaxlib 0.10.2 on a CPU.
"""

import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ["x", "y"])


def split(array, *axes):
    return jax.lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P(*axes)))


def compute(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (1,), "VALID")


inputs = [np.ones((1, 1, 4), np.float32), np.ones((1, 1, 2), np.float32)]
expected = jax.jit(compute)(*inputs)
print("One device gives", expected, flush=True)
whole = jax.NamedSharding(mesh, jax.P())
got = jax.jit(
    lambda x, kernel: compute(split(x, None, None, "x"), split(kernel, None, None, "x")),
    out_shardings=whole,
)(*inputs)
np.testing.assert_allclose(got, expected, atol=1e-4)
